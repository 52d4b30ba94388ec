"""The run folder: claiming one, writing its files, and reading them back."""

import fcntl
import itertools
import json
import math
import os
import platform
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import BadZipFile

import numpy as np

import netsim
from netsim.arrays import Array
from netsim.errors import ScenarioError
from netsim.output.atomic import replacing, write_text
from netsim.output.metrics import no_metrics, read_metrics

FORMAT = 1
RUN_FILES = (
    "metrics.csv",
    "scenario.toml",
    "summary.json",
    "x.npy",
    "details.npz",
    "report.html",
    "trace.json",
    "checkpoint.msgpack",
)


def refuse_if_taken(folder: Path, names: Iterable[str] = RUN_FILES) -> None:
    for name in names:
        if os.path.lexists(folder / name):
            raise ScenarioError(
                f"{folder} already holds {name}, and a run never overwrites a file. Name a new folder."
            )


def fresh_folder(name: str) -> Path:
    """A new folder under ./runs. Making it is the claim, so runs that start together get one each."""
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    Path("runs").mkdir(exist_ok=True)
    folders = (Path("runs", stem + (f"-{n}" if n > 1 else "")) for n in itertools.count(1))
    while True:
        try:
            (folder := next(folders)).mkdir()
            return folder
        except FileExistsError:
            continue


def make(folder: Path | None, name: str) -> Path:
    """The given folder, made if need be, or else a fresh one."""
    try:
        folder = folder or fresh_folder(name)
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(folder or Path("runs"), error) from None
    return folder.absolute()


def claim(folder: Path | None, name: str) -> Path:
    """A folder that is this run's alone: whoever creates its metrics.csv owns it."""
    folder = make(folder, name)
    try:
        (folder / "metrics.csv").touch(exist_ok=False)
    except OSError as error:
        refuse_if_taken(folder)
        raise _unwritable(folder, error) from None
    return folder


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Keeps a second process from resuming a run that is still going. A kill releases it too."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ScenarioError(f"The run in {folder} is still going. Wait for it, or end it.") from None
        yield
    finally:
        os.close(descriptor)


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A place for a claimed folder's first files. They move in together, or the claim is given up."""
    try:
        with TemporaryDirectory(prefix=".", dir=folder) as scratch:
            yield Path(scratch)
            names = os.listdir(scratch)
            refuse_if_taken(folder, names)
            for name in names:
                Path(scratch, name).rename(folder / name)
    except BaseException:
        (folder / "metrics.csv").unlink()
        raise


def _unwritable(folder: Path, error: OSError) -> ScenarioError:
    cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
    return ScenarioError(f"Cannot write to {folder}: {cause}. Name another folder with --out.")


def strict_json(value: Any) -> Any:
    """Plain Python values, with None for the NaN and infinity that JSON lacks."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: strict_json(held) for key, held in value.items()}
    if isinstance(value, list | tuple):
        return [strict_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def versions() -> dict[str, str]:
    """Of netsim, Python, and the libraries loaded so far that can affect a result."""
    libraries = ("numpy", "scipy", "networkx", "sklearn", "zmq", "torch")
    loaded = {name: getattr(sys.modules.get(name), "__version__", None) for name in libraries}
    return {"netsim": netsim.__version__, "python": platform.python_version()} | {
        name: str(version) for name, version in loaded.items() if version
    }


def write_results(folder: Path, summary: dict[str, Any], x: Array, details: dict[str, Any]) -> None:
    with replacing(folder / "x.npy") as partial:
        np.save(partial, x, allow_pickle=False)
    with replacing(folder / "details.npz") as partial:
        np.savez(partial, **details)
    write_summary(folder, summary)


def write_summary(folder: Path, summary: dict[str, Any]) -> None:
    """Call it last, so that a folder with a summary is complete."""
    write_text(folder / "summary.json", json.dumps(summary, indent=2, allow_nan=False) + "\n")


@dataclass
class StoredRun:
    folder: Path
    summary: dict[str, Any]
    metrics: Array
    details: dict[str, Array]
    #: The text of scenario.toml.
    scenario: str


def read_run(folder: Path) -> StoredRun:
    """What a run left. One that is still going, or was killed, has the status "unfinished"."""
    if not (folder / "metrics.csv").is_file():
        raise ScenarioError(f"{folder} is not a run's folder: it has no metrics.csv. Look under runs/.")
    run = StoredRun(folder, {"status": "unfinished"}, no_metrics(), {}, "")
    try:
        if (file := folder / "summary.json").exists():
            run.summary |= json.loads(file.read_text("utf-8-sig"))
            if run.summary.get("format", FORMAT) > FORMAT:
                raise ValueError(f"it is in format {run.summary['format']}, so it needs a newer netsim")
        run.metrics = read_metrics(file := folder / "metrics.csv")
        if (file := folder / "details.npz").exists():
            with np.load(file) as arrays:
                run.details = dict(arrays)
        if (file := folder / "scenario.toml").exists():
            run.scenario = file.read_text("utf-8-sig")
    except (OSError, ValueError, TypeError, EOFError, BadZipFile) as error:
        raise ScenarioError(f"{file} cannot be read: {str(error).rstrip('.')}.") from None
    return run
