"""Corners of the link model and of `reconcile` that whole runs seldom reach."""

from itertools import cycle

import numpy as np
import pytest
from support import AVERAGING, run, scenario

from netsim.api import prepare
from netsim.network.links import Links
from netsim.network.outages import GONE
from netsim.network.tally import HEADER_BYTES, Tally
from netsim.rounds.layout import layout_named
from netsim.rounds.letter import Letter
from netsim.rounds.reconcile import Reconcile
from netsim.units import MILLISECOND

SLOTS = {"deadline": "1h"}
#: A message takes 1 ms at this rate.
RATE = "100kB/s"


def delays(network, times, agents=2, sizes=(100,), **tables):
    """In milliseconds, as `times` are. A row for each message and a column for each link; NaN if lost."""
    setup = prepare(scenario(agents, kind="complete", network=network, **(AVERAGING | tables)), {}).setup
    links = Links(setup, slice(0, len(setup.source)), Tally(), {})
    sends = zip(times, cycle(sizes))
    found = np.array([links.send(time * MILLISECOND, 1, size - HEADER_BYTES) for time, size in sends])
    return np.where(found == GONE, np.nan, found / MILLISECOND)


def test_bursty_links_lose_their_share_from_the_first_message():
    first = delays({"loss": "30%", "burst": 50}, [0], agents=40, sync=SLOTS)
    assert np.isnan(first).mean() == pytest.approx(0.3, abs=0.04)


def test_loss_too_heavy_for_its_burst_length_keeps_its_rate():
    found = delays({"loss": "90%", "burst": 2}, range(200), agents=8, sync=SLOTS)
    assert np.isnan(found).mean() == pytest.approx(0.9, abs=0.02)


def test_a_delay_drawn_below_zero_is_zero():
    found = delays({"latency": "1ms", "jitter": "2ms", "distribution": "uniform"}, range(100), agents=8)
    assert (found == 0).mean() == pytest.approx(0.25, abs=0.03)


def test_a_message_that_a_full_queue_drops_waits_for_its_retry():
    found = delays({"bandwidth": RATE, "queue": 1}, [0, 0, 0], sync={"retry": "10ms"})
    assert found[:2, 0].tolist() == [1, 2]
    assert 10 <= found[2, 0] <= 11


def test_attempts_are_no_closer_together_than_the_bandwidth_allows():
    found = delays({"bandwidth": RATE, "loss": "50%"}, range(0, 10**4, 100), agents=8, sync={"retry": "1us"})
    # The number of attempts is geometric.
    assert found.mean() == pytest.approx(2, abs=0.08)


def test_each_message_takes_the_time_of_its_own_size():
    assert delays({"bandwidth": RATE}, [0, 10, 20, 30], sizes=(100, 300))[:, 0].tolist() == [1, 3, 1, 3]


def test_what_a_full_uplink_drops_takes_none_of_its_time():
    found = delays({"agent_bandwidth": RATE, "queue": 1}, [0, 2], agents=5, sync=SLOTS)
    np.testing.assert_array_equal(found[:, :4], [[1, 2, np.nan, np.nan]] * 2)


@pytest.fixture
def one_packet_every_ms(tmp_path):
    (tmp_path / "trace").write_text("1\n")
    return {"trace": str(tmp_path / "trace")}


def test_a_traces_queue_is_bounded(one_packet_every_ms):
    found = delays(one_packet_every_ms | {"queue": 2}, [0] * 5, sizes=(1500,), sync=SLOTS)
    np.testing.assert_array_equal(found[:, 0], [1, 2, 3, np.nan, np.nan])


def test_on_a_trace_retries_are_timed_from_the_first_attempt(one_packet_every_ms):
    network = one_packet_every_ms | {"loss": "50%"}
    found = delays(network, range(0, 10**5, 10**3), sizes=(1500,), sync={"retry": "10ms"})
    # After the first message, a chance comes just as each is sent.
    assert found.max() >= 30
    assert not (found[1:] % 10).any()


def test_on_an_ordered_link_nothing_waits_for_a_lost_message():
    network = {"latency": "20ms", "jitter": "15ms", "loss": "30%"}
    sent = np.arange(0, 1000, 5)[:, None]
    free, ordered = (
        delays(network | {"ordered": kept}, sent[:, 0].tolist(), sync=SLOTS) for kept in (False, True)
    )
    expected = np.fmax.accumulate(sent + free) + 0 * free
    np.testing.assert_allclose(sent + ordered, expected, rtol=1e-12)


def test_a_new_rate_starts_with_an_empty_queue():
    faster = {"network": {"bandwidth": RATE}, "at": "5ms"}
    assert delays({"bandwidth": "1kB/s"}, [0, 10], events=[faster])[:, 0].tolist() == [100, 1]


def test_a_message_that_one_outage_delays_meets_the_next():
    cut = {"down": "all", "at": "0ms", "until": "15ms"}
    held = {"hold": "all", "at": "25ms", "until": "70ms"}
    # The second attempt leaves at 20 ms and is due at 30, whichever event is listed first.
    for events in ([cut, held], [held, cut]):
        assert delays({"latency": "10ms"}, [0], events=events)[0, 0] == 70


class Path:
    """Three agents in a row, who average one number each."""

    NEIGHBOURS = ((1,), (0, 2), (1,))
    VALUES = (1.0, 10.0, 100.0)

    def __init__(self):
        self.x, self.key = list(self.VALUES), 0
        self.ends = [self._ledger(agent, 0) for agent in range(3)]

    def _ledger(self, agent, generation):
        places = [self.NEIGHBOURS[peer].index(agent) for peer in self.NEIGHBOURS[agent]]
        return Reconcile(layout_named("f8 x:1"), [0.25] * len(places), places, generation, keeps_flows=True)

    def lose_state(self, agent):
        self.x[agent], self.ends[agent] = self.VALUES[agent], self._ledger(agent, 1)

    def mix(self, rounds):
        for _ in range(rounds):
            self.key += 1
            sent = [
                Letter(self.key, 0, np.float64(x).tobytes(), "f8 x:1", end.marks())
                for x, end in zip(self.x, self.ends)
            ]
            self.x = [
                end.combine(1, self.key, mine.payload, [sent[peer] for peer in peers], ()).item()
                for end, mine, peers in zip(self.ends, sent, self.NEIGHBOURS)
            ]


def test_two_neighbours_that_lose_their_state_at_once_are_both_repaid():
    (path := Path()).mix(3)
    path.lose_state(0)
    path.lose_state(2)
    path.mix(100)
    assert path.x == pytest.approx([37] * 3)


def test_a_link_that_one_end_gave_up_comes_back_with_the_average_intact():
    (path := Path()).mix(3)
    path.ends[0].give_up(0)
    path.mix(100)
    assert path.x == pytest.approx([37] * 3)


def test_a_flow_is_taken_back_when_its_link_dies_one_way_after_the_other():
    dying = [
        {"down": [link], "one_way": True, "at_iteration": iteration}
        for iteration, link in ((1, [0, 1]), (2, [1, 0]))
    ]
    whole, cut = (
        run(scenario(4, 200, **AVERAGING, sync={"deadline": "1ms"}, events=events)).x
        for events in ([], dying)
    )
    np.testing.assert_allclose(cut, whole, atol=1e-10)


@pytest.mark.parametrize("sync", [{}, {"deadline": "50ms"}])
def test_an_agent_that_lags_takes_back_all_that_a_departed_neighbour_sent(sync):
    # Agent 1 hears of the departure while 0's last messages are still to be used.
    network = {
        "latency": "1ms",
        "links": [{"from": 0, "to": 1, "latency": "30ms"}, {"from": 2, "latency": "9ms"}],
    }
    for iteration in (1, 2, 3):
        events = [{"leave": [0], "at_iteration": iteration}]
        source = scenario(4, 150, **AVERAGING, network=network, sync=sync, events=events)
        values = prepare(source, {}).problem.x0
        np.testing.assert_allclose(run(source).x[1:], [values[1:].mean(axis=0)] * 3, atol=1e-10)


def test_without_a_deadline_delays_change_no_iterate_when_an_agent_leaves():
    # Agent 0 soon has no links, so it leaves while agent 1 is still iterations behind.
    lagging = {"latency": "1ms", "links": [{"from": 2, "to": 1, "latency": "30ms"}]}
    events = [{"graphs": [[[1, 2], [2, 3]]], "at_iteration": 1}, {"leave": [0], "at_iteration": 4}]
    prompt, late = (run(scenario(4, 6, **AVERAGING, network=each, events=events)).x for each in ({}, lagging))
    np.testing.assert_array_equal(late, prompt)


@pytest.mark.parametrize("engine", ["array", "discrete"])
def test_one_agent_is_untouched_by_any_network(engine):
    faults = {"network": {"agent_bandwidth": "1Mbit"}, "events": [{"link_share": 0.5}]}
    method = {"name": "diging", "step": 0.1}
    alone, troubled = (run(scenario(1, method=method, **tables), engine=engine).x for tables in ({}, faults))
    np.testing.assert_array_equal(troubled, alone)
