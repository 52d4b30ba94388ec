"""msgpack for the plain data that crosses a socket or is saved: arrays and a fixed list of records."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import msgpack
import numpy as np

from netsim.method import Constants
from netsim.network import timeline
from netsim.objective import Shards
from netsim.setup import ComputeCost, Setup

_ARRAY, _SPARSE, _RECORD = range(3)
#: Each array or record within another takes C stack, which would run out before Python's recursion limit.
_DEEPEST = 8
#: The kinds of dtype that an array may have.
_NUMBERS = "biuf"
_LARGE_BYTES = 2**18
_RECORDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (Constants, ComputeCost, Setup, Shards, *vars(timeline).values())
    if dataclasses.is_dataclass(kind) and isinstance(kind, type)
}


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and value.dtype.kind in _NUMBERS:
        raw = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
        return msgpack.ExtType(_ARRAY, pack([value.dtype.str, value.shape, raw]))
    if getattr(value, "format", None) == "csr":
        return msgpack.ExtType(_SPARSE, pack([value.data, value.indices, value.indptr, value.shape]))
    if _RECORDS.get(type(value).__name__) is type(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return msgpack.ExtType(_RECORD, pack([type(value).__name__, fields]))
    raise TypeError(f"a {type(value).__name__} is neither an array of numbers nor a plain value")


def _decode(depth: int, code: int, data: bytes) -> Any:
    if depth > _DEEPEST:
        raise ValueError(f"records are nested more than {_DEEPEST} deep")
    parts = unpack(data, depth)
    if code == _ARRAY:
        dtype, shape, raw = parts
        if np.dtype(dtype).kind not in _NUMBERS:
            raise ValueError(f"an array of {dtype} is not one of numbers")
        return np.frombuffer(raw, dtype).reshape(shape).copy()
    if code == _SPARSE:
        from scipy.sparse import csr_array

        matrix = csr_array(tuple(parts[:3]), shape=parts[3])
        # SciPy's products trust the indices, and its constructor does not look at them.
        matrix.check_format(full_check=True)
        return matrix
    return _RECORDS[parts[0]](**parts[1])


_HOOKS = [partial(_decode, depth + 1) for depth in range(_DEEPEST + 1)]


def pack(value: Any) -> bytes:
    return bytes(msgpack.packb(value, default=_encode))


def unpack(data: bytes | memoryview, depth: int = 0) -> Any:
    return msgpack.unpackb(data, ext_hook=_HOOKS[depth], strict_map_key=False)


def packer() -> Callable[[Any], bytes]:
    """A quicker `pack` for repeated use, in one thread."""
    reused, was_large = msgpack.Packer(default=_encode), False

    def pack_again(value: Any) -> bytes:
        nonlocal reused, was_large
        packed: bytes = reused.pack(value)
        large = len(packed) > _LARGE_BYTES
        if large and not was_large:
            # A Packer's buffer never shrinks, so one job would keep a copy of its data for the whole run.
            reused = msgpack.Packer(default=_encode)
        was_large = large
        return packed

    return pack_again
