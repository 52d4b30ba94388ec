"""Reads a data file of any supported kind."""

from pathlib import Path

from netsim.data.cache import cached, digest
from netsim.data.dataset import Dataset, Reading
from netsim.data.libsvm import looks_like_libsvm, parse_libsvm
from netsim.data.npz import read_npz
from netsim.data.text import open_text
from netsim.errors import ScenarioError

_CACHE_FROM_BYTES = 500_000


def read_file(path: Path, reading: Reading) -> Dataset:
    """NumPy files are known by their suffix; LIBSVM and tables by their content."""
    try:
        if path.suffix.lower() in (".npz", ".npy"):
            return read_npz(path)
        if path.stat().st_size < _CACHE_FROM_BYTES or reading != Reading():
            return _parse(path, reading)
        return cached(str(path), digest(path), lambda: _parse(path, reading))
    except OSError as error:
        raise ScenarioError(f"{path} cannot be read: {error.strerror}.") from error


def _parse(path: Path, reading: Reading) -> Dataset:
    with open_text(path, str(path)) as file:
        text = file.read()
    if looks_like_libsvm(text):
        return parse_libsvm(str(path), text).checked()
    from netsim.data.tables import parse_table

    return parse_table(str(path), text, reading).checked()
