"""msgpack for the plain data that crosses a socket or is saved: arrays and a fixed list of records."""

import dataclasses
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
_RECORDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (Constants, ComputeCost, Setup, Shards, *vars(timeline).values())
    if dataclasses.is_dataclass(kind) and isinstance(kind, type)
}


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return msgpack.ExtType(_ARRAY, pack([value.dtype.str, value.shape, value.tobytes()]))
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
        return np.frombuffer(raw, dtype).reshape(shape).copy()
    if code == _SPARSE:
        from scipy.sparse import csr_array

        return csr_array(tuple(parts[:3]), shape=parts[3])
    return _RECORDS[parts[0]](**parts[1])


def pack(value: Any) -> bytes:
    return bytes(msgpack.packb(value, default=_encode))


def unpack(data: bytes, depth: int = 0) -> Any:
    return msgpack.unpackb(data, ext_hook=partial(_decode, depth + 1), strict_map_key=False)


def packer() -> Any:
    """A reusable `pack`, for one thread."""
    return msgpack.Packer(default=_encode).pack
