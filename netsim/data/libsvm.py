"""LIBSVM files: `label index:value ...` on each line."""

import io
import re
from typing import Any

import numpy as np

from netsim.data.dataset import Dataset
from netsim.data.text import is_number
from netsim.errors import ScenarioError

_PAIRS = re.compile(r"^[^\s#]*[ \t]+(qid:\d+[ \t]+)?-?\d+:[^\s:,;]+([ \t]|$)", re.MULTILINE)


def looks_like_libsvm(text: str) -> bool:
    return bool(_PAIRS.search(text, 0, 100_000))


def parse_libsvm(name: str, text: str) -> Dataset:
    """Columns are counted from 0 if there is a column 0, and otherwise from 1."""
    from scipy.sparse import csr_array

    try:
        matrix, labels = _parse(text)
    except (ValueError, OverflowError):
        raise _first_bad_line(name, text.split("\n")) from None
    base = int(matrix.nnz > 0 and matrix.indices.min() > 0)
    index = np.int32 if matrix.nnz < 2**31 else np.int64
    parts = matrix.data, (matrix.indices - base).astype(index), matrix.indptr.astype(index)
    return Dataset(name, csr_array(parts, (len(labels), matrix.shape[1] - base)), labels, base=base)


def _parse(text: str) -> Any:
    from sklearn.datasets import load_svmlight_file

    return load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)


def _first_bad_line(name: str, lines: list[str]) -> ScenarioError:
    # The library names no line, so halve the range until one is left.
    low, high = 0, len(lines)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            _parse("\n".join(lines[low:middle]))
            low = middle
        except (ValueError, OverflowError):
            high = middle
    return ScenarioError(f"{name}, line {low + 1}: {_fault(lines[low])}")


def _fault(line: str) -> str:
    label, *pairs = line.partition("#")[0].split() or [""]
    if "," in label:
        return f"{label!r} is several labels, and multi-label data is not supported. Keep one label a row."
    if not is_number(label):
        return f"the label {label[:40]!r} is not a number. Start each row with one, and each comment with #."
    previous = -1
    for pair in pairs[1:] if pairs and pairs[0].startswith("qid:") else pairs:
        index, _, value = pair.partition(":")
        if not (index.isdecimal() and is_number(value)):
            return f"{pair[:40]!r} is not index:value. Write pairs such as 3:0.5, with spaces between."
        if len(index) > 10 or int(index) >= 2**31:
            return f"index {index[:40]} is past the limit on dimension. Renumber or hash the features."
        if int(index) <= previous:
            return f"index {index} follows {previous}. Sort each row's indices in rising order, each once."
        previous = int(index)
    return "this is not of the form `label index:value ...`. Mend or remove the line."
