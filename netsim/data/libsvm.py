"""LIBSVM files: `label index:value ...` on each line."""

import re
from array import array
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from netsim.data.dataset import Dataset
from netsim.errors import ScenarioError
from netsim.text.files import read_lines
from netsim.text.numbers import is_float

_PAIRS = re.compile(r"[ \t]*[^\s#]*[ \t]+(qid:\d+[ \t]+)?-?\d+:[^\s:,;]+(\s|$)")
_PAIR = np.dtype([("index", np.int32), ("value", np.float64)])


def looks_like_libsvm(path: Path) -> bool:
    # Rows may have no features, so the first pair may be a long way down.
    return any(":" in line and _PAIRS.match(line) for line in islice(read_lines(path, any_size=True), 1000))


def read_libsvm(path: Path) -> Dataset:
    """Columns are counted from 0 if there is a column 0, and otherwise from 1.

    NumPy reads the pairs: importing scikit-learn's reader takes longer than reading most files.
    """
    from scipy.sparse import csr_array

    labels, starts = array("d"), array("q", [0])

    def pairs_by_row() -> Iterator[list[str]]:
        for _, label, pairs in _rows(path):
            labels.append(float(label))
            starts.append(starts[-1] + len(pairs))
            yield pairs

    try:
        pairs = np.loadtxt(chain.from_iterable(pairs_by_row()), _PAIR, comments=None, delimiter=":", ndmin=1)
    except ValueError:
        raise _first_fault(path) from None
    base = int(pairs["index"].min() > 0)
    index = np.int32 if len(pairs) < 2**31 else np.int64
    parts = pairs["value"].copy(), pairs["index"] - base, np.array(starts, index)
    matrix = csr_array(parts, (len(labels), max(int(pairs["index"].max()), 0) + 1 - base))
    if matrix.indices.min() < 0 or not matrix.has_canonical_format:
        raise _first_fault(path)
    return Dataset(str(path), matrix, np.array(labels), base=base)


def _rows(path: Path) -> Iterator[tuple[int, str, list[str]]]:
    """Each row's line, label and pairs."""
    for line, text in enumerate(read_lines(path, any_size=True), 1):
        if cells := text.partition("#")[0].split():
            yield line, cells[0], cells[2:] if cells[1:] and cells[1].startswith("qid:") else cells[1:]


def _first_fault(path: Path) -> ScenarioError:
    for line, label, pairs in _rows(path):
        if fault := _fault(label, pairs):
            return ScenarioError(f"line {line}: {fault}")
    return ScenarioError("a row is not of the form `label index:value ...`")


def _fault(label: str, pairs: list[str]) -> str | None:
    if "," in label:
        return f"{label!r} is several labels, and multi-label data is not supported. Keep one label a row."
    if not is_float(label):
        return f"the label {label[:40]!r} is not a number. Start each row with one, and each comment with #."
    previous = -1
    for pair in pairs:
        index, _, value = pair.partition(":")
        if not (index.isdecimal() and is_float(value) and pair.isascii() and "_" not in pair):
            return f"{pair[:40]!r} is not index:value. Write pairs such as 3:0.5, with spaces between."
        if len(index) > 10 or int(index) >= 2**31:
            return f"index {index[:40]} is past the limit on dimension. Renumber or hash the features."
        if int(index) <= previous:
            return f"index {index} follows {previous}. Sort each row's indices in rising order, each once."
        previous = int(index)
    return None
