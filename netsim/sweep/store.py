"""A sweep's folder. Each run has a folder of its own in it, named for what decides the run."""

import json
import os
from pathlib import Path

from netsim.errors import ScenarioError
from netsim.output import folder as files
from netsim.sweep.task import Record, Task, without_result

FORMAT = 1
#: Runs that ended so say nothing about the method, and are tried again.
TROUBLE = ("failed", "refused", "interrupted", "unfinished")


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = Path(os.path.expanduser(folder)).absolute()
        marker = self.folder / "sweep.json"
        try:
            if marker.exists():
                if json.loads(marker.read_text("utf-8-sig"))["format"] > FORMAT:
                    raise ScenarioError(f"{folder} was written by a newer netsim. Upgrade, or name another.")
            elif self.folder.is_dir() and any(self.folder.iterdir()):
                raise ScenarioError(
                    f"{folder} holds files that are not a sweep's. Name an empty or new folder."
                )
            self.folder.mkdir(parents=True, exist_ok=True)
            files.write_text(marker, json.dumps({"format": FORMAT}) + "\n")
        except OSError as error:
            cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
            raise ScenarioError(f"Cannot write to {folder}: {cause}. Name another folder.") from None
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
            raise ScenarioError(f"{marker} is not what netsim wrote. Name another folder.") from None

    def place(self, task: Task) -> Path:
        return self.folder / "runs" / task.key

    def save(self, task: Task, record: Record) -> None:
        place = self.place(task)
        place.mkdir(parents=True, exist_ok=True)
        for name in ("summary.json", "metrics.csv"):
            (place / name).unlink(missing_ok=True)
        metrics = files.Metrics(place)
        for row in record.metrics.tolist():
            metrics.add(dict(zip(record.metrics.dtype.names or (), row)))
        metrics.close()
        if record.scenario:
            files.write_text(place / "scenario.toml", record.scenario)
        # Last, so that a folder with a summary is complete.
        summary = files.strict_json({"format": files.FORMAT, **record.summary})
        files.write_text(place / "summary.json", json.dumps(summary, indent=2, default=str) + "\n")

    def load(self, task: Task) -> Record:
        """The run's record. One that is missing or damaged is unfinished."""
        try:
            run = files.read_run(self.place(task))
        except ScenarioError:
            return without_result("unfinished", "")
        return Record(run.summary, run.metrics, run.scenario)

    def is_done(self, task: Task) -> bool:
        return self.load(task).summary["status"] not in TROUBLE
