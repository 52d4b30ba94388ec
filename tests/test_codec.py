import tracemalloc

import msgpack
import numpy as np
import pytest
from scipy.sparse import csr_array

from netsim import codec
from netsim.api import prepare


def test_the_deepest_real_records_come_back_unchanged():
    setup = prepare("quickstart", {"set": {"events": [{"at": "1s", "lasts": "1s", "down": "all"}]}}).setup
    (outage,) = codec.unpack(codec.pack(setup)).timeline.outages
    assert outage.window == setup.timeline.outages[0].window
    np.testing.assert_array_equal(outage.links, setup.timeline.outages[0].links)


def test_deeply_nested_records_are_refused_before_the_stack_overflows():
    nested = b"\x01"
    for _ in range(3000):
        nested = msgpack.packb(msgpack.ExtType(2, nested))
    with pytest.raises(ValueError, match="nested"):
        codec.unpack(nested)


def test_only_arrays_of_numbers_with_sound_indices_are_read():
    with pytest.raises(ValueError, match="not one of numbers"):
        codec.unpack(msgpack.packb(msgpack.ExtType(0, msgpack.packb(["<U1", [1], b"a\0\0\0"]))))
    matrix = csr_array(np.eye(3))
    np.testing.assert_array_equal(codec.unpack(codec.pack(matrix)).toarray(), np.eye(3))
    matrix.indices[1] = 10**6
    with pytest.raises(ValueError, match="must be < 3"):
        codec.unpack(codec.pack(matrix))


def test_a_packer_keeps_no_copy_of_one_large_value():
    pack, value = codec.packer(), bytes(2**23)
    tracemalloc.start()
    try:
        assert codec.unpack(pack(value)) == value
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < len(value) / 4
