"""The arrays inside a letter: packing them, and taking weighted sums of them."""

from collections.abc import Mapping, Sequence
from functools import cache
from operator import itemgetter
from typing import Any

import numpy as np

from netsim.arrays import Array

MOST_MESSAGE_BYTES = 2**30
#: Past this many bytes, copying payloads into one matrix costs more than the single product saves.
_STACK_BYTES = 2**18
#: Longer payloads are summed in pieces of this many bytes, which stay in the cache between two terms.
_PIECE_BYTES = 2**18


class Layout:
    """The names, lengths and type of the arrays that travel together. `text` is its form on the wire."""

    def __init__(self, text: str) -> None:
        kind, *parts = text.split(" ")
        self.text = text
        self.dtype = np.dtype({"f4": np.float32, "f8": np.float64}[kind])
        self.names = tuple(part.rpartition(":")[0] for part in parts)
        ends = np.cumsum([int(part.rpartition(":")[2]) for part in parts]).tolist()
        self._columns = [slice(start, end) for start, end in zip([0, *ends], ends)]
        self._cut = itemgetter(*[(slice(None), columns) for columns in self._columns]) if parts[1:] else None
        self.width: int = ends[-1]
        self.nbytes = self.width * self.dtype.itemsize

    def pack(self, arrays: Mapping[str, Array]) -> bytes:
        """A copy, so that the method may change its arrays while the letter is under way."""
        dtype = self.dtype
        if self.nbytes <= _STACK_BYTES:
            payload = b"".join([np.asarray(array, dtype).tobytes() for array in arrays.values()])
        else:
            payload = b"".join([np.ascontiguousarray(array, dtype).data for array in arrays.values()])
        if len(payload) != self.nbytes:
            raise ValueError(f"the arrays sent as {', '.join(self.names)} changed size between rounds")
        return payload

    def pack_rows(self, arrays: Mapping[str, Array], count: int) -> list[bytes]:
        """A payload for each row. An array of one row goes into them all."""
        rows = np.empty((count, self.width), self.dtype)
        for columns, array in zip(self._columns, arrays.values()):
            rows[:, columns] = array
        return [row.tobytes() for row in rows]

    def unpack(self, payload: bytes) -> dict[str, Array]:
        row: Array = np.ndarray((1, self.width), self.dtype, payload)
        return dict(zip(self.names, self._cut(row) if self._cut else [row]))

    def stack(self, payloads: Sequence[bytes]) -> Array:
        return np.ndarray((len(payloads), self.width), self.dtype, b"".join(payloads))

    def combine(self, weights: Array, payloads: Sequence[bytes]) -> Array:
        """`weights`, of shape (1, n), times the payloads."""
        if self.nbytes * len(payloads) <= _STACK_BYTES:
            return weights.dot(self.stack(payloads))  # type: ignore[no-any-return]
        from scipy.linalg.blas import get_blas_funcs

        axpy, step = get_blas_funcs("axpy", dtype=self.dtype), _PIECE_BYTES // self.dtype.itemsize
        total, rows = np.empty(self.width, self.dtype), [np.frombuffer(each, self.dtype) for each in payloads]
        for start in range(0, self.width, step):
            piece = slice(start, start + step)
            summed = np.multiply(rows[0][piece], weights[0, 0], total[piece])
            for weight, row in zip(weights[0, 1:], rows[1:]):
                axpy(row[piece], summed, a=weight)
        return total[None]

    def split(self, rows: Array) -> Any:
        """One array for one name, and a list of them for several."""
        return [*self._cut(rows)] if self._cut else rows


@cache
def layout_named(text: str) -> Layout:
    return Layout(text)


def layout_of(arrays: Mapping[str, Array], rows: Sequence[int]) -> Layout:
    """Checks what a method wants to send. Each array must have one of these numbers of rows."""
    if not arrays:
        raise ValueError("there is nothing to send. Name each array, as in agent.mix(x=self.x)")
    for name, array in arrays.items():
        shape = np.shape(array)
        if len(shape) != 2 or shape[0] not in rows or not shape[1] or " " in name:
            raise ValueError(f"{name!r} has shape {shape}, but arrays must have shape (agents held, n)")
    single = all(array.dtype == np.float32 for array in arrays.values())
    parts = (f"{name}:{array.shape[1]}" for name, array in arrays.items())
    layout = layout_named(" ".join(["f4" if single else "f8", *parts]))
    if layout.nbytes > MOST_MESSAGE_BYTES:
        raise ValueError(f"a message of {layout.nbytes:,} bytes is past the limit of 1 GiB")
    return layout
