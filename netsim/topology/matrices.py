"""Graphs given as matrices: an adjacency matrix, or the mixing matrix W itself."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from netsim.arrays import Array
from netsim.errors import ScenarioError, name_some
from netsim.text.files import check_file_size
from netsim.text.rows import read_rows, skipped_note
from netsim.text.square import Square, square_matrix
from netsim.topology.naming import in_agent_order
from netsim.topology.shape import Shape, check_size

#: Loose enough for single precision, or six decimal places.
_TOLERANCE = 1e-5
#: Smaller entries of W are left over from arithmetic, and are not links.
_ROUNDING = 1e-14


def read_matrix(path: Path) -> Square:
    """From text, or from a file of NumPy, SciPy or Matrix Market. The values may be sparse."""
    suffix = path.suffix.lower()
    if suffix not in (".npy", ".npz", ".mtx"):
        return square_matrix(read_rows(path))
    check_file_size(path)
    try:
        if suffix == ".mtx":
            from scipy.io import mmread

            values = mmread(path)
        elif suffix == ".npy":
            values = np.load(path)
        else:
            with np.load(path) as arrays:
                values = arrays[arrays.files[0]] if len(arrays) == 1 else sparse.load_npz(path)
    except Exception as error:  # Each reader has its own ways to fail on a damaged file.
        raise ScenarioError(f"cannot read one matrix from it: {error}") from None
    return Square(values, None, [])


def write_matrix(matrix: Any, path: Path) -> None:
    sparse.save_npz(path, _as_sparse(matrix))


def _as_sparse(matrix: Any) -> Any:
    """A square CSR copy with sorted entries and no stored zeros."""
    try:
        if not sparse.issparse(matrix):
            matrix = np.asarray(matrix)
            matrix = matrix.astype(float, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        raise ScenarioError("the matrix must be rows of real numbers, all of one length") from None
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
        raise ScenarioError(f"the matrix has shape {matrix.shape}, but must be square and not empty")
    size = matrix.shape[0]
    check_size(size, (matrix.nnz if sparse.issparse(matrix) else int(np.count_nonzero(matrix))) - size)
    result = sparse.csr_array(matrix, dtype=float, copy=True)
    result.sum_duplicates()
    result.eliminate_zeros()
    return result


def _refuse_entries(entries: Any, wrong: Array, problem: str) -> None:
    if wrong.any():
        i = int(np.argmax(wrong))
        raise ScenarioError(f"entry [{entries.row[i]}, {entries.col[i]}] is {entries.data[i]:g}, {problem}")


def from_adjacency(square: Square, directed: bool | None) -> Shape:
    """An entry at [i, j] that is neither zero nor empty is an edge from i to j."""
    entries = _as_sparse(square.values).tocoo()
    _refuse_entries(
        entries, entries.data < 0, "but an adjacency matrix has none below 0. Write 0 for no edge"
    )
    edge = np.isfinite(entries.data)
    source, target, size = (
        entries.row[edge].astype(np.int64),
        entries.col[edge].astype(np.int64),
        entries.shape[0],
    )
    notes = skipped_note(square.skipped)
    if (entries.data[edge] != 1).any():
        notes.append("Entries only mark edges, and W comes from `weights`. To use them as W, give `matrix`.")
    if not directed:
        answered = np.isin(target * size + source, source * size + target)
        triangular = (source <= target).all() or (source >= target).all()
        if directed is None and not triangular and not answered.all():
            i, j = source[~answered][0], target[~answered][0]
            raise ScenarioError(
                f"the matrix has an edge at [{i}, {j}] but none at [{j}, {i}]. Set directed = true to keep "
                "it one way, or directed = false to have it both ways"
            )
        once = (source <= target) | ~answered
        source, target = source[once], target[once]
    shape = Shape(size, source, target, "adjacency matrix", bool(directed), notes=notes)
    return in_agent_order(shape, square.names) if square.names else shape


def mixing_matrix(matrix: Any) -> tuple[Shape, Array]:
    """The tidied graph of a symmetric, stochastic, connected W, and the weight of each link."""
    square = read_matrix(Path(matrix)) if isinstance(matrix, str) else Square(matrix, None, [])
    w = _as_sparse(square.values)
    w.data[abs(w.data) < _ROUNDING] = 0
    entries = w.tocoo()
    _refuse_entries(
        entries, ~np.isfinite(entries.data), "but every weight must be a number. Write 0 for no link"
    )
    _refuse_entries(entries, entries.data < 0, "but no weight may be negative")
    difference = (w - w.T).tocoo()
    if difference.nnz and difference.data.max() > _TOLERANCE:
        i, j = difference.row[difference.data.argmax()], difference.col[difference.data.argmax()]
        raise ScenarioError(
            f"W must be symmetric, but W[{i}, {j}] = {w[i, j]:g} and W[{j}, {i}] = {w[j, i]:g}. For one-way "
            "links give `edges` with directed = true"
        )
    sums = w.sum(axis=1)
    worst = int(np.argmax(abs(sums - 1)))
    if abs(sums[worst] - 1) > _TOLERANCE:
        raise ScenarioError(
            f"every row of W must sum to 1, but row {worst} sums to {sums[worst]:.8g}. Give more digits, or "
            "give an adjacency matrix as `file`"
        )
    w = (w + w.T) / 2
    size = w.shape[0]
    notes = skipped_note(square.skipped)
    source, target = w.nonzero()
    shape = Shape(size, source, target, f"mixing matrix of {size}", names=square.names, notes=notes).tidied()
    if not shape.is_connected():
        labels = shape.components()
        apart = name_some(np.flatnonzero(labels != labels[0]).tolist())
        raise ScenarioError(f"W is not connected: nothing joins agent 0 to {apart}. Add a link between them")
    return shape, w[shape.target, shape.source] if size > 1 else np.zeros(0)
