"""NumPy archives: users' own, a run folder's copy of data that was in memory, and the cache."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from netsim.data.dataset import Dataset
from netsim.data.memory import from_arrays
from netsim.errors import ScenarioError

_FORMAT = 1
_FEATURES = ("features", "x", "a", "data", "x_train", "arr_0")
_LABELS = ("labels", "y", "b", "target", "y_train", "arr_1")


def write_npz(path: Path, data: Dataset) -> None:
    """Save without pickle."""
    matrix = data.features
    arrays: dict[str, Any] = {"features": matrix}
    if data.is_sparse:
        arrays = {key: getattr(matrix, key) for key in ("data", "indices", "indptr", "shape")}
    optional: dict[str, Any] = {
        "labels": data.labels,
        "offsets": data.offsets,
        "columns": data.columns,
        "base": data.base,
    }
    np.savez(path, netsim_format=_FORMAT, **arrays, **{k: v for k, v in optional.items() if v is not None})


def read_npz(path: Path) -> Dataset:
    """An archive of features and labels, under any of their usual names; or one .npy array of features."""
    try:
        with path.open("rb") as file:
            loaded = np.load(file)
            named = {"features": loaded} if isinstance(loaded, np.ndarray) else loaded
            arrays = {key.lower(): named[key] for key in named}
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ScenarioError(
            f"{path} is damaged, or holds Python objects. Save numbers or text with numpy.savez."
        ) from error
    if arrays.get("netsim_format", _FORMAT) != _FORMAT:
        raise ScenarioError(f"{path} was written by a newer netsim. Upgrade to read it.")
    features = next((arrays[key] for key in _FEATURES if key in arrays), None)
    if features is None:
        raise ScenarioError(
            f"{path} holds {', '.join(arrays) or 'nothing'}. Name the arrays features and labels, or X and y."
        )
    if "indptr" in arrays:
        features = _sparse(path, arrays)
    data = from_arrays(str(path), features, next((arrays[key] for key in _LABELS if key in arrays), None))
    if (offsets := arrays.get("offsets")) is not None:
        whole = offsets.dtype.kind in "iu" and offsets.ndim == 1 and len(offsets) > 1
        if not whole or offsets[0] != 0 or offsets[-1] != len(data) or (offsets[1:] <= offsets[:-1]).any():
            raise ScenarioError(f"{path}: offsets must be whole numbers that rise from 0 to {len(data)}.")
        data.offsets = offsets.astype(np.intp)
    data.columns = arrays["columns"].tolist() if "columns" in arrays else None
    data.base = int(arrays["base"]) if "base" in arrays else None
    return data


def _sparse(path: Path, arrays: dict[str, Any]) -> Any:
    from scipy.sparse import csr_array

    try:
        if arrays.get("format", b"csr") != b"csr":
            raise ValueError("it has another layout")
        matrix = csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), tuple(arrays["shape"]))
        matrix.check_format()
    except (KeyError, ValueError) as error:
        raise ScenarioError(
            f"{path} is not a CSR matrix ({error}). Save data, indices, indptr and shape of one."
        ) from error
    return matrix
