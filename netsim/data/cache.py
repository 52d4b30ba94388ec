"""Parsed data, kept between runs: parsing it again can take longer than all the rest of a run's set-up."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from netsim.data.dataset import Dataset
from netsim.data.npz import read_npz, write_npz
from netsim.errors import ScenarioError

#: Raise it whenever a cached reader's result changes.
_READERS_VERSION = 3
_MOST_BYTES = 4 * 2**30


def cache_folder() -> Path:
    """Where downloads and parsed files are kept."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("NETSIM_CACHE") or user_cache_path("netsim"))


def digest(path: Path, *choices: object) -> str:
    """A key for a file's content, and for the choices made in reading it."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha256(repr(choices).encode())).hexdigest()


def cached(name: str, key: str, read: Callable[[], Dataset]) -> Dataset:
    """`read()`, or what it gave for the same key before. A damaged or read-only cache costs only time."""
    entry = cache_folder() / "parsed" / f"{_READERS_VERSION}-{key}.npz"
    with suppress(OSError, ScenarioError):
        return replace(read_npz(entry), name=name)
    data = read()
    if data.notes:  # they are not stored, and must be shown on every run
        return data
    with suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=entry.parent) as scratch:
            write_npz(Path(scratch) / entry.name, data)
            (Path(scratch) / entry.name).replace(entry)
        _drop_oldest(entry.parent)
    return data


def _drop_oldest(folder: Path) -> None:
    total = 0
    for entry in sorted(folder.glob("*.npz"), key=lambda path: -path.stat().st_mtime):
        total += entry.stat().st_size
        if total > _MOST_BYTES:
            entry.unlink()
