"""What `problem.data` may be: a name, a file, data in memory, or one of those an agent."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from netsim.data.dataset import Dataset, Reading, join
from netsim.data.files import read_file
from netsim.data.memory import from_memory
from netsim.data.named import DATASETS
from netsim.errors import ScenarioError


def is_in_memory(source: Any) -> bool:
    """Whether a scenario file could not name it."""
    parts = source if isinstance(source, list) else [source]
    return source is not None and not all(isinstance(part, str) for part in parts)


def load(source: Any, reading: Reading, key: str) -> Dataset:
    """The data, checked. `key` names data in memory in messages."""
    if isinstance(source, str):
        if source in DATASETS:
            return replace(DATASETS[source].read(), name=source).checked()
        if not Path(source).is_dir():
            return read_file(Path(source), reading).checked()
        key, source = source, _files_in(Path(source))
    if isinstance(source, list):
        if not source:
            raise ScenarioError(f"{key} is empty. Give one file or table an agent.")
        return join(key, [_load_part(part, reading, f"{key}[{k}]") for k, part in enumerate(source)])
    return from_memory(key, source, reading).checked()


def _load_part(part: Any, reading: Reading, key: str) -> Dataset:
    # An agent's number, or flat list of numbers, is its one row.
    if isinstance(part, int | float) or (isinstance(part, list) and part) or getattr(part, "ndim", 2) < 2:
        part = np.atleast_2d(np.asarray(part, dtype=object))
    return load(part, reading, key)


def _files_in(folder: Path) -> list[str]:
    """Its visible files, with agent2 before agent10."""

    def natural(path: Path) -> list[Any]:
        return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)]

    files = (path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    return [str(path) for path in sorted(files, key=natural)]
