import math
from types import SimpleNamespace

import numpy as np
import pytest

import netsim
from netsim.network.tally import HEADER_BYTES
from netsim.randomness import Stream, address, uniform
from netsim.testing import assert_run
from netsim_agents.compressors import Quantize, RandomK, TopK

AGENT = SimpleNamespace(random=lambda size: np.random.default_rng(0).random((1, size)))
SHAPES = [(1, np.float64), (7, np.float32), (64, np.float64), (123, np.float32), (1025, np.float64)]


def pack(integers, bits):
    return np.packbits((np.asarray(integers)[:, None] >> np.arange(bits)) & 1).tobytes()


def unpack(data, count, bits):
    digits = np.unpackbits(np.frombuffer(data, np.uint8), count=count * bits).reshape(count, bits)
    return digits.astype(int) @ (1 << np.arange(bits))


@pytest.mark.parametrize("kind", [TopK, RandomK])
@pytest.mark.parametrize("share", [0.01, 0.1, 0.5, 1])
@pytest.mark.parametrize(("d", "dtype"), SHAPES)
def test_a_sparse_message_fits_in_the_bytes_counted(kind, share, d, dtype):
    k, width = math.ceil(share * d), math.ceil(math.log2(d))
    (sent,) = kind(k)(AGENT, np.random.default_rng(1).normal(size=(1, d)).astype(dtype))
    listed = k * width < d
    places = pack(np.flatnonzero(sent), width) if listed else pack(sent != 0, 1)
    wire = sent[sent != 0].tobytes() + places
    assert len(wire) == kind(k).size(d, sent.itemsize)

    received, rest = np.zeros(d, dtype), wire[k * sent.itemsize :]
    received[unpack(rest, k, width) if listed else unpack(rest, d, 1) == 1] = np.frombuffer(wire, dtype, k)
    np.testing.assert_array_equal(received, sent)


@pytest.mark.parametrize("bits", [2, 3, 8, 16])
@pytest.mark.parametrize("scale", [0, 1e-42, 1, 1e20])
@pytest.mark.parametrize(("d", "dtype"), SHAPES)
def test_a_quantized_message_fits_in_the_bytes_counted(bits, scale, d, dtype):
    x, levels = (scale * np.random.default_rng(1).normal(size=d)).astype(dtype), 2 ** (bits - 1) - 1
    unit = max(np.abs(x).max() / levels, np.finfo(dtype).tiny)
    wire = unit.tobytes() + pack(np.rint(x / unit).astype(int) + levels, bits)
    assert len(wire) == Quantize(bits).size(d, x.itemsize)

    received = (unpack(wire[x.itemsize :], d, bits) - levels).astype(dtype) * np.frombuffer(wire, dtype, 1)
    np.testing.assert_array_equal(received, Quantize(bits)(AGENT, x[None])[0])


@pytest.mark.parametrize("compressor", [TopK(3), RandomK(3), Quantize(2), Quantize(5)], ids=repr)
def test_compression_keeps_the_share_that_it_claims(compressor):
    x = np.random.default_rng(1).uniform(-1, 1, size=(2000, 20))
    everyone = SimpleNamespace(random=lambda size: np.random.default_rng(2).random(x.shape))
    lost = np.square(compressor(everyone, x) - x).sum() / np.square(x).sum()
    assert lost <= 1.01 * (1 - compressor.quality(20))


def test_top_k_keeps_exactly_k_of_entries_that_tie():
    x = np.array([[1.0, -1, 3, 1, 1], [0, 0, 0, 0, 2], [5, 4, -3, 2, 1]])
    assert TopK(3)(AGENT, x).tolist() == [[1, -1, 3, 0, 0], [0, 0, 0, 0, 2], [5, 4, -3, 0, 0]]


def scenario(**method):
    return {
        "engine": "sim",
        "topology": {"kind": "ring", "agents": 6},
        "problem": {"objective": "least-squares", "dimension": 40, "l2": 0.5},
        "method": {"name": "choco-sgd", **method},
        "stop": {"iterations": 20},
    }


@pytest.mark.parametrize("engine", ["array", "discrete"])
@pytest.mark.parametrize(
    ("method", "size"), [({"k": 2}, 2 * 8 + 2), ({"compressor": "quantize", "bits": 3}, 8 + 15)]
)
def test_bytes_and_time_on_the_link_are_those_of_the_compressed_message(engine, method, size):
    summary = assert_run(scenario(**method), engine=engine, set={"network.bandwidth": "8kbit"}).summary
    assert summary["bytes"] == 20 * 12 * (size + HEADER_BYTES)
    assert summary["network_seconds"] == pytest.approx(20 * (size + HEADER_BYTES) / 1000)


def test_a_methods_draws_follow_from_their_numbers_alone():
    drawn = []

    class Drawing(netsim.Method):
        rowwise = True

        async def iterate(self, agent):
            drawn.extend([agent.random(3), agent.random(200)])

    netsim.run(scenario(), set={"method": {"name": Drawing}, "seed": 4, "stop.iterations": 40}, out=False)
    assert len(drawn) == 80
    for number, values in enumerate(drawn, 1):
        keys = address(4, Stream.METHOD, np.arange(6), number)[:, None]
        np.testing.assert_array_equal(values, uniform(keys, np.arange(values.shape[1])))


@pytest.mark.parametrize("compressor", ["top-k", "random-k", "quantize"])
def test_a_falling_step_takes_every_agent_close_to_the_minimizer(compressor):
    changes = {"stop.iterations": 3000, "measure.every": 500}
    method = {"compressor": compressor, "schedule": "inverse", "period": 1000}
    result = assert_run(scenario(**method), {"drift": "< 1e-12"}, set=changes)
    assert result.summary["suboptimality"] < 2e-3 * result.metrics["suboptimality"][0]
    assert result.summary["distance"] < 0.1 * result.metrics["distance"][0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method.k": 41}, "method.k: 41 must be from 1 to 40"),
        ({"method.bits": 4}, "takes method.k"),
        ({"method.compressor": "quantize", "method.bits": 1}, "from 2 to 16"),
        ({"method.consensus_step": 1.5}, "method.consensus_step"),
        ({"sync.deadline": "5ms"}, "needs every message"),
    ],
)
def test_what_cannot_work_is_refused(changes, message):
    with pytest.raises(netsim.ScenarioError, match=message):
        netsim.run(scenario(), set=changes, out=False)
