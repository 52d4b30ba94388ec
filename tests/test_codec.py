import msgpack
import numpy as np
import pytest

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
