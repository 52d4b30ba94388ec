"""A message as it travels, and the arrays inside it."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias
from zlib import crc32

import numpy as np

from netsim.arrays import Array

#: (key, time sent, payload, layout, marks, checksum). One letter serves all of a sender's links, and is
#: a plain tuple because msgpack makes those fastest. A letter for an agent that is down has no payload.
Letter: TypeAlias = tuple[int, int, Any, str, Any, int | None]

MOST_MESSAGE_BYTES = 2**30
#: Past this many bytes, copying payloads into one matrix costs more than the single product saves.
_STACK_BYTES = 2**18


def damaged(letter: Letter) -> Letter:
    """The letter with one bit flipped."""
    key, sent, payload, layout, marks, checksum = letter
    flipped = bytearray(payload)
    flipped[key % len(flipped)] ^= 1 << key % 8
    return key, sent, bytes(flipped), layout, marks, checksum


def is_intact(letter: Letter) -> bool:
    return letter[2] is None or crc32(letter[2]) == letter[5]


class Layout:
    """The names, lengths and type of the arrays that travel together. `text` is its form on the wire."""

    def __init__(self, text: str) -> None:
        kind, *parts = text.split(" ")
        self.text = text
        self.dtype = np.dtype({"f4": np.float32, "f8": np.float64}[kind])
        self.names = tuple(part.rpartition(":")[0] for part in parts)
        ends = np.cumsum([int(part.rpartition(":")[2]) for part in parts]).tolist()
        self.columns = [slice(start, end) for start, end in zip([0, *ends], ends)]
        self._cuts = [(slice(None), columns) for columns in self.columns]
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

    def stack(self, payloads: Sequence[bytes]) -> Array:
        return np.frombuffer(b"".join(payloads), self.dtype).reshape(len(payloads), self.width)

    def combine(self, weights: Array, payloads: Sequence[bytes]) -> Array:
        """`weights`, of shape (1, n), times the payloads."""
        if self.nbytes * len(payloads) <= _STACK_BYTES:
            return weights.dot(self.stack(payloads))  # type: ignore[no-any-return]
        from scipy.linalg.blas import get_blas_funcs

        total = weights[0, 0] * np.frombuffer(payloads[0], self.dtype)
        axpy = get_blas_funcs("axpy", dtype=self.dtype)
        for weight, payload in zip(weights[0, 1:], payloads[1:]):
            total = axpy(np.frombuffer(payload, self.dtype).reshape(self.width), total, a=weight)
        return total[None]  # type: ignore[no-any-return]

    def split(self, rows: Array) -> Any:
        """One array for one name, and a list of them for several."""
        return rows if len(self._cuts) == 1 else [rows[cut] for cut in self._cuts]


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
