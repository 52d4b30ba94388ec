"""Reads a data file of any supported kind."""

from pathlib import Path

from netsim.data.cache import cached, digest
from netsim.data.dataset import Dataset, Reading
from netsim.data.libsvm import looks_like_libsvm, read_libsvm
from netsim.data.npz import read_npz
from netsim.data.tables import read_table
from netsim.errors import ScenarioError
from netsim.text.files import blaming

_CACHE_FROM_BYTES = 500_000


def read_file(path: Path, reading: Reading) -> Dataset:
    """NumPy files are known by their suffix; LIBSVM and tables by their content."""
    try:
        if path.suffix.lower() in (".npz", ".npy"):
            return read_npz(path)
        if path.stat().st_size < _CACHE_FROM_BYTES:
            return _parse(path, reading)
        return cached(str(path), digest(path, *reading), lambda: _parse(path, reading))
    except OSError as error:
        raise ScenarioError(f"{path} cannot be read: {error.strerror}.") from error


def _parse(path: Path, reading: Reading) -> Dataset:
    with blaming(str(path)):
        data = read_libsvm(path) if looks_like_libsvm(path) else read_table(path, reading)
    return data.checked()
