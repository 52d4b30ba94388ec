"""A sweep's folder. Each run has a folder of its own in it, named for what decides the run."""

import json
import os
from pathlib import Path

from netsim.errors import ScenarioError
from netsim.output import folder as files
from netsim.output.atomic import write_text
from netsim.output.metrics import write_metrics
from netsim.sweep.task import Record, Task, without_result

FORMAT = 1
#: Runs that ended so say nothing about the method, and are tried again.
TROUBLE = ("failed", "refused", "interrupted", "unfinished")
#: The tables and figures go through the runs many times, so this much of them stays in memory.
_KEPT_BYTES = 200 * 10**6
_BYTES_OF_A_SUMMARY = 10_000


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = Path(os.path.expanduser(folder)).absolute()
        self._kept: dict[str, Record] = {}
        self._room = _KEPT_BYTES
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
            write_text(marker, json.dumps({"format": FORMAT}) + "\n")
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
        (place / "summary.json").unlink(missing_ok=True)
        write_metrics(place, record.metrics)
        if record.scenario:
            write_text(place / "scenario.toml", record.scenario)
        files.write_summary(place, {"format": files.FORMAT, **record.summary})
        self._keep(task, record)

    def load(self, task: Task) -> Record:
        """The run's summary and metrics. One that is missing or damaged is unfinished."""
        if task.key in self._kept:
            return self._kept[task.key]
        try:
            run = files.read_run(self.place(task))
        except ScenarioError:
            return without_result("unfinished", "")
        self._keep(task, record := Record(run.summary, run.metrics))
        return record

    def _keep(self, task: Task, record: Record) -> None:
        self._kept.pop(task.key, None)
        if (size := record.metrics.nbytes + _BYTES_OF_A_SUMMARY) <= self._room:
            self._room -= size
            self._kept[task.key] = record

    def is_done(self, task: Task) -> bool:
        return self.load(task).summary["status"] not in TROUBLE
