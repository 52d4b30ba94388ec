"""Going on with a run that was interrupted or killed, in its own folder."""

import threading
import time
from collections.abc import Mapping
from os.path import expanduser
from pathlib import Path
from typing import Any

from netsim.api import Result, prepare, run_plan
from netsim.blas import one_thread
from netsim.checkpoint import FILE, read_checkpoint
from netsim.errors import ScenarioError
from netsim.output import folder as files
from netsim.output.atomic import write_text
from netsim.scenario.store import stored_text


def resume(folder: str | Path, *, set: Mapping[str, Any] | None = None, progress: bool = False) -> Result:
    """Go on from the folder's checkpoint, or from the start if it has none.

    `set` may change the keys of `[stop]` and `workers`, for instance to give a finished run more iterations.
    """
    began, folder, changes = time.perf_counter(), Path(expanduser(folder)).absolute(), dict(set or {})
    run = files.read_run(folder)
    for key in changes:
        if not key.startswith("stop.") and key != "workers":
            raise ScenarioError(f"{key}: a resumed run can change only [stop] and workers. Start a new run.")
    if run.summary["status"] in ("converged", "finished", "diverged", "stalled") and not changes:
        raise ScenarioError(
            f"{folder} has ended as {run.summary['status']}. To go further, give --set stop.iterations=N."
        )
    with files.held(folder), one_thread():
        plan = prepare(folder / "scenario.toml", {"set": changes})
        checkpoint = plan.checkpoint = read_checkpoint(folder)
        if checkpoint and checkpoint.engine != plan.engine:
            raise ScenarioError(
                f"The checkpoint is of the {checkpoint.engine} engine. Set that in scenario.toml."
            )
        if checkpoint and checkpoint.iteration > plan.setup.iterations:
            raise ScenarioError(f"stop.iterations: the checkpoint is at {checkpoint.iteration}. Give more.")
        if not checkpoint:
            plan.notes.append("There was no checkpoint, so the run started again from its seed.")
        if changes:
            write_text(folder / "scenario.toml", stored_text(plan.scenario, folder))
        kept = run.metrics[run.metrics["iteration"] < checkpoint.iteration] if checkpoint else None
        for outdated in (folder / "summary.json", *folder.glob(f".*.{FILE}")):
            outdated.unlink(missing_ok=True)
        return run_plan(plan, folder, threading.Event(), began, progress, kept)
