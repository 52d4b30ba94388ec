"""Each impairment against its closed form or its trace."""

import json
import math

import numpy as np
import pytest
from scipy import stats
from support import AVERAGING, averaging, data_file, run, scenario

import netsim
from netsim.api import prepare
from netsim.network.links import Links
from netsim.network.outages import GONE
from netsim.network.profiles import PROFILES
from netsim.network.tally import HEADER_BYTES, Tally
from netsim.units import MILLISECOND, SECOND, parse_duration

SLOTS = {"deadline": "1h"}


def links_of(network, agents=2, kind="complete", **tables):
    setup = prepare(scenario(agents, kind=kind, network=network, **(AVERAGING | tables)), {}).setup
    tally = Tally()
    return Links(setup, slice(0, len(setup.source)), tally, {}), tally


def delays(network, count=1000, gap=SECOND, size=100, agents=8, **tables):
    """In milliseconds, a row for each message and a column for each link; NaN if it does not arrive."""
    links, tally = links_of(network, agents, **tables)
    found = np.array([links.send(k * gap, 1, size - HEADER_BYTES) for k in range(count)])
    return np.where(found == GONE, np.nan, found / MILLISECOND), tally


PARETO_SHAPE = 1 + math.sqrt(1 + (20 / 4) ** 2)
LOG_VARIANCE = math.log(1 + (4 / 20) ** 2)


@pytest.mark.parametrize(
    ("name", "law"),
    [
        ("uniform", stats.uniform(16, 8)),
        ("normal", stats.norm(20, 4)),
        ("exponential", stats.expon(16, 4)),
        ("log-normal", stats.lognorm(LOG_VARIANCE**0.5, scale=20 * math.exp(-LOG_VARIANCE / 2))),
        ("pareto", stats.pareto(PARETO_SHAPE, scale=20 * (1 - 1 / PARETO_SHAPE))),
    ],
)
def test_a_delay_follows_its_law(name, law):
    assert law.mean() == pytest.approx(20)
    assert name == "uniform" or law.std() == pytest.approx(4)
    found, _ = delays({"latency": "20ms", "jitter": "4ms", "distribution": name})
    assert stats.kstest(found.ravel(), law.cdf).pvalue > 1e-3
    assert abs(np.corrcoef(found[:-1].ravel(), found[1:].ravel())[0, 1]) < 0.02
    assert abs(np.corrcoef(found[:, :-1].ravel(), found[:, 1:].ravel())[0, 1]) < 0.02


def test_a_constant_delay_is_exact_and_a_bare_exponential_has_the_latency_as_its_mean():
    assert (delays({"latency": "20ms", "jitter": "4ms", "distribution": "constant"}, 5)[0] == 20).all()
    found, _ = delays({"latency": "20ms", "distribution": "exponential"})
    assert stats.kstest(found.ravel(), stats.expon(0, 20).cdf).pvalue > 1e-3


def test_independent_loss_matches_its_rate():
    found, tally = delays({"loss": "20%"}, sync=SLOTS)
    lost = np.isnan(found)
    assert tally.lost == lost.sum()
    assert stats.binomtest(tally.lost, tally.sent, 0.2).pvalue > 1e-3
    assert lost[1:][lost[:-1]].mean() == pytest.approx(0.2, abs=0.015)


def test_attempt_n_leaves_n_retries_later():
    found, tally = delays({"latency": "10ms", "loss": "30%"})
    retries = (found.ravel() - 10) / 20
    assert retries.sum() == tally.resent == tally.lost
    np.testing.assert_allclose(
        np.bincount(retries.astype(int))[:4] / len(retries), 0.7 * 0.3 ** np.arange(4), atol=0.006
    )
    assert set(np.unique(delays({"loss": "30%"}, 9)[0])) >= {0, 1, 2}
    assert set(np.unique(delays({"loss": "30%"}, 9, sync={"retry": "7ms"})[0])) >= {0, 7, 14}


def test_bursts_have_their_rate_and_mean_length():
    lost = np.isnan(delays({"loss": "10%", "burst": 10}, 4000, sync=SLOTS)[0])
    assert lost.mean() == pytest.approx(0.1, rel=0.08)
    assert lost.sum() / (lost[1:] & ~lost[:-1]).sum() == pytest.approx(10, rel=0.08)


@pytest.mark.parametrize("sync", [SLOTS, {}])
def test_gilbert_elliott_has_its_long_run_loss_with_or_without_retransmission(sync):
    chain = {"to_bad": 0.05, "to_good": 0.2, "loss_bad": 0.7, "loss_good": 0.02}
    _, tally = delays({"gilbert_elliott": chain}, 2000, sync=sync)
    assert tally.lost / tally.sent == pytest.approx((0.05 * 0.7 + 0.2 * 0.02) / 0.25, rel=0.04)


@pytest.mark.parametrize("engine", ["array", "discrete", "zmq"])
def test_corrupt_and_duplicate_messages_are_counted_and_change_nothing(engine):
    network = {"corrupt": "10%", "duplicate": "20%"}
    source = scenario(8, 100, "complete", network=network, sync={"retry": "10us"})
    impaired = run(source, engine=engine)
    messages = impaired.summary["messages"]
    assert messages["delivered"] == 5600
    assert messages["corrupted"] == messages["resent"] == pytest.approx(5600 / 9, rel=0.12)
    assert messages["duplicates"] == pytest.approx(5600 * 0.2, rel=0.1)
    np.testing.assert_allclose(impaired.x, run(scenario(8, 100, "complete"), engine="array").x, atol=1e-12)


def test_it_is_the_checksum_that_catches_corruption(monkeypatch):
    source = scenario(network={"corrupt": "20%"})
    sound = run(source)
    monkeypatch.setattr("netsim.rounds.letter.Letter.is_intact", lambda letter: True)
    assert not np.array_equal(netsim.run(source, out=False).x, sound.x)


def test_a_reordered_message_skips_the_delay_unless_the_link_is_ordered():
    network = {"latency": "20ms", "reorder": "25%"}
    found, _ = delays(network, gap=MILLISECOND)
    assert set(np.unique(found)) == {0, 20}
    assert (found == 0).mean() == pytest.approx(0.25, abs=0.01)
    sent = np.arange(1000)[:, None]
    ordered, _ = delays(network | {"ordered": True}, gap=MILLISECOND)
    np.testing.assert_array_equal(sent + ordered, np.maximum.accumulate(sent + found))


def test_messages_queue_for_bandwidth_but_not_for_propagation():
    network = {"latency": "500ms", "bandwidth": "100kB/s", "queue": 3}
    assert (delays(network, 50, gap=MILLISECOND, sync=SLOTS)[0] == 501).all()
    found, tally = delays(network, 6, gap=0, agents=2, sync=SLOTS)
    np.testing.assert_array_equal(found[:, 0], [501, 502, 503, 504, np.nan, np.nan])
    assert tally.dropped == 4


def test_an_overloaded_link_delivers_at_its_rate():
    found, tally = delays({"bandwidth": "100kB/s", "queue": 5}, 2000, gap=MILLISECOND // 4, sync=SLOTS)
    assert 1 - tally.dropped / tally.sent == pytest.approx(0.25, abs=0.004)
    assert np.nanmax(found) <= 6


def test_a_dropped_message_is_sent_again_when_there_is_no_deadline():
    found, tally = delays({"bandwidth": "100kB/s", "queue": 1}, 4, gap=0, agents=2)
    assert found[:, 0].tolist() == [1, 2, 3, 4]
    assert tally.dropped == tally.resent == 2 * (1 + 2)


def test_an_agents_links_share_its_uplink():
    found, _ = delays({"agent_bandwidth": "100kB/s"}, 2, gap=0, agents=4)
    assert found.tolist() == [[1, 2, 3] * 4, [4, 5, 6] * 4]


def replayed(chances, sends, size):
    """A byte-by-byte replay of a looping trace."""
    timeline = (lap * chances[-1] + chance for lap in range(10**6) for chance in chances)
    time, room, finished = -1, 0, []
    for sent in sends:
        needed, room = size, room * (time >= sent)
        while needed > room:
            needed, time = needed - room, next(timeline)
            room = 1500 * (time >= sent)
        room -= needed
        finished.append(time - sent)
    return finished


@pytest.mark.parametrize(("size", "gap"), [(400, 1), (1500, 3), (4000, 7), (9000, 700)])
@pytest.mark.parametrize("real", [False, True])
def test_a_mahimahi_trace_is_replayed(tmp_path, real, size, gap):
    (tmp_path / "trace").write_text("0\n2\n2\n5\n9\n12\n")
    path = data_file("ATT-LTE-driving-2016.up") if real else tmp_path / "trace"
    found, _ = delays({"trace": str(path)}, 300, gap * MILLISECOND, size, agents=2)
    chances = [int(line) for line in path.read_text().split()]
    assert found[:, 0].tolist() == replayed(chances, range(0, 300 * gap, gap), size)


def test_overrides_apply_to_one_link_or_one_way():
    links = [{"between": [0, 1], "latency": "5ms"}, {"from": 2, "to": 0, "latency": "9ms"}]
    found, _ = delays({"latency": "1ms", "links": links}, 1, agents=3)
    assert found.tolist() == [[5, 1, 5, 1, 9, 1]]


@pytest.mark.parametrize("name", PROFILES)
def test_a_profile_has_its_stated_latency_and_loss(name):
    found, tally = delays({"profile": name, "bandwidth": "1000Gbit"}, 2000, sync=SLOTS)
    assert np.nanmean(found) == pytest.approx(parse_duration(PROFILES[name]["latency"]) / 1e6, rel=0.02)
    assert tally.lost / tally.sent == pytest.approx(
        float(str(PROFILES[name]["loss"]).rstrip("%")) / 100, rel=0.25
    )


def test_a_round_trip_matrix_sets_each_links_latency(tmp_path):
    (tmp_path / "rtt.csv").write_text("0,10,60\n12,0,30\n60,30,0\n")
    found, _ = delays({"round_trips": str(tmp_path / "rtt.csv")}, 1, agents=3)
    assert found.tolist() == [[5, 30, 6, 15, 30, 15]]


def test_measured_cloud_regions_set_the_pace():
    path = data_file("cloudping_aws_p50.json")
    summary = averaging(21, 1, "complete", network={"round_trips": str(path)})
    matrix = json.loads(path.read_text())
    longest = max(float(rtt) for row in matrix.get("data", matrix).values() for rtt in row.values())
    assert summary["network_seconds"] == pytest.approx(longest / 2000)


def test_a_topology_zoo_file_gives_delays_and_speeds():
    def seconds(name, dimension):
        tables = {"topology": {"file": str(data_file(name))}, "network": {"from_topology": True}}
        return averaging(iterations=1, problem={"objective": "average", "dimension": dimension}, **tables)[
            "network_seconds"
        ]

    # Abilene's longest link, Los Angeles to Houston, is about 2,200 km.
    assert seconds("Abilene.graphml", 1) == pytest.approx(2200 / 200_000, rel=0.03)
    assert seconds("Rnp.graphml", 50_000) > seconds("Rnp.graphml", 1) + 0.1


def test_a_stragglers_cost_follows_its_law():
    compute = {"gradient": "10ms", "distribution": "exponential"}
    source = scenario(4, 2000, compute=compute, sync={"barrier": "global"}, measure={"every": 2000})
    slowest_of_four = 0.010 * (1 + 1 / 2 + 1 / 3 + 1 / 4)
    assert run(source, engine="array").summary["network_seconds"] == pytest.approx(
        2000 * slowest_of_four, rel=0.04
    )
