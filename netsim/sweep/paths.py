"""The files that a scenario's keys name."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from netsim.data.named import DATASETS
from netsim.scenario.keys import PATH_KEYS


def _file_in(key: str, value: Any) -> str | None:
    """The part of a value that may be a path."""
    if key.rpartition(".")[2] not in PATH_KEYS or not isinstance(value, str) or value in DATASETS:
        return None
    if ".py:" in value:
        return value.rpartition(":")[0]
    return None if key.endswith(("name", "objective")) else value


def anchored(value: Any, folder: Path, key: str = "") -> Any:
    """A copy with paths made absolute. A sweep joins keys from several files, each with its own folder."""
    if isinstance(value, dict):
        return {name: anchored(held, folder, name) for name, held in value.items()}
    if isinstance(value, list):
        return [anchored(item, folder, key) for item in value]
    if (file := _file_in(key, value)) and (os.path.exists(folder / file) or file.startswith(".")):
        return str(folder / value)
    return value


def files_in(value: Any, key: str = "") -> Iterator[Path]:
    if isinstance(value, dict | list):
        for name, held in value.items() if isinstance(value, dict) else ((key, item) for item in value):
            yield from files_in(held, name)
    elif file := _file_in(key, value):
        path = Path(os.path.expanduser(file))
        # A folder holds a file for each agent.
        yield from filter(os.path.isfile, sorted(path.glob("[!.]*")) if os.path.isdir(path) else [path])
