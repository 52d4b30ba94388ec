"""Data passed from Python: NumPy, SciPy or pandas."""

from typing import Any

import numpy as np

from netsim.arrays import Array
from netsim.data.dataset import Dataset, Reading, join
from netsim.errors import ScenarioError
from netsim.text.files import blaming
from netsim.text.numbers import is_float


def from_memory(name: str, value: Any, reading: Reading) -> Dataset:
    """(features, labels), each whole or listed by agent; a data frame with a label column; or features."""
    if isinstance(value, tuple) and len(value) == 2:
        if _by_agent(*value):
            parts = enumerate(zip(*value))
            return join(name, [from_arrays(f"{name}[{k}]", *part).checked() for k, part in parts])
        return from_arrays(name, *value)
    if hasattr(value, "columns") and reading.labelled:
        with blaming(name):
            place = reading.label_column([str(column) for column in value.columns])
        others = [number for number in range(value.shape[1]) if number != place]
        return from_arrays(name, value.iloc[:, others], value.iloc[:, place])
    return from_arrays(name, value, None)


def _by_agent(features: Any, labels: Any) -> bool:
    listed = isinstance(features, list) and isinstance(labels, list) and len(features) == len(labels) > 0
    return listed and getattr(features[0], "ndim", 0) > 1 and np.ndim(labels[0]) > 0


def from_arrays(name: str, features: Any, labels: Any) -> Dataset:
    """Anything that NumPy or SciPy takes for a matrix, and its labels."""
    columns = [str(column) for column in features.columns] if hasattr(features, "columns") else None
    matrix = _matrix(name, features, columns)
    return Dataset(name, matrix, None if labels is None else _labels(name, labels), columns=columns)


def _matrix(name: str, features: Any, columns: list[str] | None) -> Any:
    if hasattr(features, "tocsr"):
        from scipy.sparse import csr_array

        matrix = csr_array(features)
        if not matrix.has_canonical_format:  # Scaling takes each entry for a whole cell.
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return matrix
    try:
        array = np.asarray(features)
        if array.dtype.kind not in "biuf":
            array = _numbers(name, array, columns)
    except (TypeError, ValueError) as error:
        if isinstance(error, ScenarioError):
            raise
        array = np.empty(())
    if array.ndim == 0:
        raise ScenarioError(
            f"{name} is not a matrix of numbers with rows of one length. Give a name, a path, "
            "a tuple (features, labels), a data frame, or a list with one of those an agent."
        )
    if array.ndim > 2 and array.dtype == np.uint8:
        return array[:, None] if array.ndim == 3 else array
    return array.reshape(len(array), int(np.prod(array.shape[1:])))


def _numbers(name: str, cells: Array, columns: list[str] | None) -> Array:
    if cells.dtype.kind == "c":
        raise ScenarioError(f"{name} holds complex numbers. Give real and imaginary parts a column each.")
    try:
        return cells.astype(np.float64)
    except (TypeError, ValueError):
        row, column = next(place for place, cell in np.ndenumerate(cells) if not is_float(cell))
        raise ScenarioError(
            f"{name}, row {row + 1}: column {repr(columns[column]) if columns else column + 1} is "
            f"{str(cells[row, column])!r}, not a number. Encode that column as numbers, or leave it out."
        ) from None


def _labels(name: str, labels: Any) -> Array:
    array = np.asarray(labels)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.dtype.kind in "biuf":
        return array.astype(np.float64)
    for row, label in enumerate(array if array.dtype.kind == "O" else ()):
        if not isinstance(label, str) and str(label) in ("None", "nan", "<NA>"):
            raise ScenarioError(
                f"{name}, row {row + 1}: the label is missing. Fill it in, or remove the row."
            )
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError):
        return array.astype(str)
