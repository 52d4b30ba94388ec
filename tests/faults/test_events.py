"""What each event does to messages in flight, to time and to the result."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from support import AVERAGING, averaging, run, scenario

import netsim

VIRTUAL = ("array", "discrete")
TEN_MS = {"latency": "10ms"}
SLOTS = {"deadline": "20ms"}


def pair(*events, iterations=5, network=TEN_MS, **tables):
    """Two agents. Without a deadline they send at 0, 10, 20 ms and so on; with SLOTS, every 20 ms."""
    summary = averaging(2, iterations, network=network, events=list(events), **tables)
    counts = {name: count for name, count in summary["messages"].items() if count}
    return round(summary["network_seconds"] * 1000, 6), counts


@pytest.mark.parametrize("engine", VIRTUAL)
@pytest.mark.parametrize("outage", [{"partition": [[0]]}, {"down": [[0, 1]]}, {"down": "all"}])
class TestOutages:
    def test_destroy_messages_in_flight(self, engine, outage):
        event = outage | {"at": "24ms", "until": "25ms"}
        assert pair(event, sync=SLOTS, engine=engine) == (100, {"sent": 10, "delivered": 8, "cut": 2})

    def test_spare_messages_that_have_arrived(self, engine, outage):
        event = outage | {"at": "31ms", "until": "40ms"}
        assert pair(event, sync=SLOTS, engine=engine) == (100, {"sent": 10, "delivered": 10})

    def test_are_outlasted_by_retransmission(self, engine, outage):
        # Attempts leave at 10, 30 and 50 ms; the one at 70 ms gets through.
        event = outage | {"at": "15ms", "until": "65ms"}
        assert pair(event, engine=engine) == (110, {"sent": 16, "resent": 6, "delivered": 10, "cut": 6})

    def test_can_go_by_iteration(self, engine, outage):
        event = outage | {"at_iteration": 1, "until_iteration": 4}
        assert pair(event, sync=SLOTS, engine=engine) == (100, {"sent": 10, "delivered": 4, "cut": 6})
        assert pair(outage | {"at_iteration": 1, "lasts": "55ms"}, engine=engine)[0] == 110


@pytest.mark.parametrize("engine", VIRTUAL)
def test_a_hold_parks_messages_in_flight_until_it_ends(engine):
    event = {"hold": "all", "at": "15ms", "until": "65ms"}
    assert pair(event, engine=engine) == (95, {"sent": 10, "delivered": 10})
    assert pair(event, sync=SLOTS, engine=engine) == (100, {"sent": 10, "delivered": 6, "late": 4})


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ({"partition": [[0]]}, {"heal": True}),
        ({"down": [[0, 1]]}, {"up": [[1, 0]]}),
        ({"hold": "all"}, {"release": "all"}),
        ({"crash": [1]}, {"restart": [1]}),
    ],
)
def test_a_paired_verb_ends_an_event_as_until_does(start, end):
    whole = pair(start | {"at": "15ms", "until": "65ms"})
    assert pair(end | {"at": "65ms"}, start | {"at": "15ms"}) == whole
    assert whole[0] > 50


def test_a_one_way_outage_spares_the_other_direction():
    event = {"down": [[0, 1]], "one_way": True, "until": "1s"}
    assert pair(event, sync=SLOTS)[1] == {"sent": 10, "delivered": 5, "cut": 5}


@pytest.mark.parametrize("engine", VIRTUAL)
def test_new_conditions_apply_to_messages_sent_while_they_hold(engine):
    assert pair({"network": {"latency": "30ms"}, "at": "15ms", "until": "55ms"}, engine=engine)[0] == 90
    event = {"network": {"loss": 1}, "at_iteration": 2, "until_iteration": 3}
    assert pair(event, sync=SLOTS, engine=engine)[1] == {"sent": 10, "delivered": 8, "lost": 2}
    assert pair({"network": {"loss": 1}, "at": "15ms", "until": "65ms"}, engine=engine)[0] == 110


@pytest.mark.parametrize("engine", VIRTUAL)
def test_a_message_exactly_at_the_deadline_is_in_time(engine):
    assert pair(sync={"deadline": "10ms"}, engine=engine)[1] == {"sent": 10, "delivered": 10}
    assert pair(sync={"deadline": "9.999999ms"}, engine=engine)[1] == {"sent": 10, "late": 10}


@pytest.mark.parametrize("engine", VIRTUAL)
def test_a_slow_agent_holds_the_others_up(engine):
    event = {"slow": [0], "factor": 6, "at_iteration": 2, "until_iteration": 5}
    source = scenario(3, 10, compute={"gradient": "1ms"}, events=[event])
    assert run(source, engine=engine).summary["network_seconds"] == pytest.approx(0.001 * (11 + 3 * 5))


def test_after_a_pause_an_agent_is_back_in_step_with_its_neighbours():
    event = {"slow": [0], "factor": 100, "at_iteration": 4, "until_iteration": 5}
    source = scenario(4, 60, network=TEN_MS, sync=SLOTS, compute={"gradient": "1ms"}, events=[event])
    result = run(source)
    assert result.summary["network_seconds"] == pytest.approx(0.001 + 60 * 0.021)
    late_by_20 = run(source, set={"stop.iterations": 20}).summary["messages"]["late"]
    assert 0 < late_by_20 == result.summary["messages"]["late"]


@pytest.mark.parametrize("engine", VIRTUAL)
def test_graphs_take_turns(engine):
    x0 = np.array([[0.0], [4.0], [8.0], [20.0]])
    source = scenario(iterations=2, method=AVERAGING["method"], topology={"kind": "ring", "agents": 4})
    source["problem"] = {"objective": "average", "data": x0, "split": "contiguous"}
    source["events"] = [{"graphs": [[[0, 1], [2, 3]], [[1, 2]]]}]
    result = run(source, engine=engine)
    # Each link has a weight of a quarter: first [1, 3, 11, 17], and then the middle two mix.
    np.testing.assert_allclose(result.x.ravel(), [1, 5, 9, 17])
    assert result.summary["messages"]["sent"] == 6


def test_a_random_graph_each_round_uses_its_share_of_the_links_and_keeps_the_average():
    summary = averaging(8, 300, "complete", events=[{"link_share": "30%"}])
    assert summary["messages"]["sent"] / (300 * 56) == pytest.approx(0.3, rel=0.05)
    assert summary["distance"] < 1e-12


def test_without_a_deadline_a_crash_costs_only_time():
    crash = {"crash": [2], "at": "35ms", "until": "500ms"}
    crashed, calm = run(scenario(network=TEN_MS, events=[crash])), run(scenario(network=TEN_MS))
    np.testing.assert_array_equal(crashed.x, calm.x)
    assert crashed.summary["network_seconds"] == pytest.approx(0.5 + 16 * 0.01)


def test_with_a_deadline_messages_for_a_crashed_agent_are_discarded_and_it_skips_ahead():
    milliseconds, counts = pair({"crash": [1], "at": "35ms", "until": "115ms"}, iterations=10, sync=SLOTS)
    assert milliseconds == 200
    assert counts["discarded"] == 4
    assert counts["sent"] < 20


def recovering(method, *events, sync=SLOTS, **tables):
    network = TEN_MS | {"loss": "5%"}
    source = scenario(method={"name": method}, network=network, sync=sync, events=list(events), **tables)
    source["problem"] |= {"split": "by-label"}
    return source | {"stop": {"iterations": 5000, "suboptimality": 1e-10}}


@pytest.mark.parametrize("method", ["mudag", "diging", "atc-tracking"])
@pytest.mark.parametrize("state", ["kept", "lost"])
@pytest.mark.parametrize("sync", [SLOTS, {}])
def test_the_optimum_is_reached_after_a_crash_and_restart(method, state, sync):
    summary = run(
        recovering(method, {"crash": [2], "at": "205ms", "until": "900ms", "state": state}, sync=sync)
    ).summary
    assert summary["status"] == "converged"
    assert summary["network_seconds"] > 0.9


@pytest.mark.parametrize("state", ["kept", "lost"])
def test_the_optimum_is_reached_after_a_crash_in_real_time(state):
    source = recovering("mudag", {"crash": [2], "at": "50ms", "until": "200ms", "state": state})
    source |= {"network": {"latency": "1ms"}, "sync": {"deadline": "4ms"}}
    summary = run(source, engine="zmq", workers=2).summary
    assert summary["status"] == "converged"
    assert summary["messages"]["discarded"] > 0


def test_lost_state_without_reconcile_is_a_wrong_answer_that_is_explained():
    source = recovering("diging", {"crash": [2], "at_iteration": 30, "lasts": "1ms", "state": "lost"})
    summary = run(source | {"sync": {"on_missing": "self"}}, set={"stop.iterations": 1500}).summary
    assert summary["suboptimality"] > 1e-5
    assert "since iteration 40" in summary["diagnosis"][0]
    assert "lost its state" in summary["diagnosis"][0]


@pytest.mark.parametrize(
    ("event", "sync"),
    [
        ({"churn": {"uptime": "400ms", "downtime": "60ms"}, "until": "2s", "state": "lost"}, SLOTS),
        ({"crash": [1, 2], "at_iteration": 3, "until_iteration": 9}, SLOTS),
        ({"join": [0], "at": "300ms"}, SLOTS),
        ({"join": [0, 1], "at_iteration": 7}, SLOTS),
        ({"join": [0, 1], "at_iteration": 7}, {"barrier": "global"}),
        ({"down": [[0, 1]], "at": "105ms"}, SLOTS),
        ({"link_share": "70%"}, {}),
        ({"crash": [4], "at": "100ms", "until": "400ms"}, SLOTS | {"barrier": "global"}),
    ],
)
def test_the_optimum_is_reached_whatever_comes_and_goes(event, sync):
    calm, result = run(recovering("diging", sync=sync)), run(recovering("diging", event, sync=sync))
    assert result.summary["status"] == "converged"
    assert result.metrics["objective"][1:4].tolist() != calm.metrics["objective"][1:4].tolist()


@pytest.mark.parametrize("method", ["mudag", "diging"])
@pytest.mark.parametrize(
    ("event", "sync"),
    [
        ({"crash": [0], "at": "205ms"}, SLOTS),
        ({"leave": [0], "at": "205ms"}, SLOTS),
        ({"leave": [0], "at": "205ms"}, {}),
        ({"leave": [0], "at_iteration": 4}, {"barrier": "global"}),
    ],
)
def test_survivors_reach_their_own_optimum(method, event, sync):
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(60, 3)), rng.normal(size=60)
    source = recovering(method, event, sync=sync, kind="complete")
    source["problem"] = {"objective": "least-squares", "data": (features, labels), "split": "contiguous"}
    result = run(source, set={"stop.suboptimality": 1e-14})
    assert result.summary["status"] == "converged"
    assert result.summary["survivors"]["gone"] == [0]
    assert result.summary["suboptimality"] > 1e-6
    np.testing.assert_allclose(result.x[1:], [np.linalg.lstsq(features[10:], labels[10:])[0]] * 5, atol=1e-5)


@pytest.mark.parametrize("engine", ["array", "discrete", "zmq"])
def test_a_partition_that_never_heals_stalls_and_names_the_agents(engine):
    source = scenario(4, 100, network={"latency": "1ms"}, events=[{"partition": [[0]], "at_iteration": 12}])
    summary = run(source, engine=engine, workers=2).summary
    assert (summary["status"], summary["iterations"]) == ("stalled", 10)
    assert "agent 0 waits for agents 1, 3 in iteration 13" in summary["message"]
    assert "agent 1 waits for agent 0 in iteration 13" in summary["message"]
    assert "A partition never ends" in summary["diagnosis"][0]


@pytest.mark.parametrize(
    ("tables", "said"),
    [
        ({"events": [{"crash": [2], "at": "15ms"}]}, "agent 2 is down"),
        ({"events": [{"hold": [[0, 1]], "at": "15ms"}]}, "A hold never ends"),
        ({"network": {"loss": "100%"}}, "lose every message"),
        (
            {"events": [{"crash": list(range(6)), "at": "15ms"}], "method": {"name": "asy-sonata"}},
            "Every agent",
        ),
    ],
)
def test_other_stalls_say_why(tables, said):
    summary = run(scenario(**({"network": TEN_MS} | tables))).summary
    assert summary["status"] == "stalled"
    assert said in " ".join([summary["message"], *summary["diagnosis"]])


def test_with_a_deadline_a_partition_that_never_heals_is_diagnosed():
    summary = run(
        recovering("diging", {"partition": [[0, 1, 2]], "at": "1s"}), set={"stop.iterations": 1500}
    ).summary
    assert summary["status"] == "finished"
    assert "ends in 2 parts" in summary["diagnosis"][-1]


@dataclass
class Counter(netsim.Method):
    """Sends its iteration, and keeps the most by which a neighbour's value has been behind."""

    async def iterate(self, agent):
        behind = -2 * await agent.flow(k=np.array([[float(agent.iteration)]]))
        self.x = np.maximum(self.x, behind)


@pytest.mark.parametrize("staleness", [0, 1, 4])
def test_the_stale_barrier_bounds_how_old_a_value_is_and_hides_latency(staleness):
    sync = {"barrier": "stale", "staleness": staleness, "on_missing": "last"}
    network = {"latency": "10ms", "jitter": "1ms"}
    result = run(scenario(2, 200, method={"name": Counter}, network=network, sync=sync))
    assert result.x.max() == pytest.approx(staleness)
    assert result.summary["network_seconds"] == pytest.approx(2 / (1 + staleness), rel=0.1)


@pytest.mark.parametrize("method", ["diging", "mudag"])
def test_under_the_stale_barrier_reconcile_is_exact(method):
    assert run(recovering(method, sync={"barrier": "stale", "staleness": 2})).summary["status"] == "converged"


@pytest.mark.parametrize(
    ("start", "end", "event"),
    [
        (lambda run: run.partition([0]), lambda run: run.heal(), {"partition": [[0]]}),
        (lambda run: run.down([[0, 1]]), lambda run: run.up(), {"down": "all"}),
        (lambda run: run.hold(), lambda run: run.release(), {"hold": "all"}),
        (lambda run: run.crash(1), lambda run: run.restart(1), {"crash": [1]}),
    ],
)
@pytest.mark.parametrize("sync", [SLOTS, {}])
def test_a_script_does_to_messages_in_flight_what_the_timeline_does(start, end, event, sync):
    async def script(run):
        await run.sleep("25ms")
        start(run)
        await run.sleep("40ms")
        end(run)

    assert pair(script=script, sync=sync, iterations=8) == pair(
        event | {"at": "25ms", "until": "65ms"}, sync=sync, iterations=8
    )


@pytest.mark.parametrize("sync", [{"deadline": "1s"}, {}])
@pytest.mark.parametrize("later", [[], [{"network": {"latency": "1ms"}, "at": "1h"}]])
def test_a_script_cuts_a_message_that_an_earlier_event_slowed(sync, later):
    async def script(run):
        await run.sleep("25ms")
        run.down(lasts="40ms")

    slower = {"network": {"latency": "500ms"}}
    scripted = pair(slower, *later, script=script, sync=sync)
    assert scripted == pair(slower, {"down": "all", "at": "25ms", "until": "65ms"}, sync=sync)
    assert scripted[1]["cut"] == 2


def test_what_a_script_cuts_counts_in_the_iteration_it_was_sent_in():
    async def script(run):
        await run.sleep("115ms")
        run.down([[0, 1]], lasts="1ms")

    # Agent 1 is slow, so 0's second message is on its way while 1 is still in its first iteration.
    tables = {"compute": {"gradient": "1ms", "slowdown": [1, 100]}, "measure": {"every": 1}}
    source = scenario(2, 4, network=TEN_MS, **tables)
    event = {"down": [[0, 1]], "at": "115ms", "lasts": "1ms"}
    scripted, planned = run(source, script=script), run(source | {"events": [event]})
    assert scripted.summary["messages"]["cut"] == 1
    np.testing.assert_array_equal(scripted.metrics["messages"], planned.metrics["messages"])


def test_a_run_without_rounds_keeps_to_its_budget_between_two_measurements():
    tables = AVERAGING | {"method": {"name": "push-sum"}, "measure": {"interval": "1000h"}}
    summary = run(scenario(3, 20, **tables)).summary
    assert (summary["status"], summary["iterations"]) == ("finished", 3 * 20)


@pytest.mark.parametrize("engine", ["discrete", "zmq"])
def test_a_script_can_cut_the_network_when_the_error_passes_a_bound(engine):
    async def script(run):
        await run.until(lambda metrics: metrics["suboptimality"] < 1e-4)
        run.partition([0, 1, 2])
        await run.sleep("300ms")
        run.heal()

    source = scenario(network={"latency": "1ms"}, stop={"suboptimality": 1e-12})
    result = run(source, engine=engine, workers=2, script=script)
    np.testing.assert_array_equal(result.x, run(source).x)
    (fault,) = result.summary["faults"]
    assert (
        fault["start_seconds"] >= result.metrics["network_seconds"][result.metrics["suboptimality"] < 1e-4][0]
    )
    assert result.summary["network_seconds"] > fault["end_seconds"] >= fault["start_seconds"] + 0.3 - 1e-9
    assert result.summary["messages"]["cut"] > 0


def test_zmq_follows_the_timeline_as_discrete_does():
    events = [
        {"partition": [[0, 1]], "at_iteration": 1, "until_iteration": 3},
        {"network": {"loss": "50%"}, "at_iteration": 3},
    ]
    source = scenario(4, 6, network={"latency": "1ms"}, sync={"deadline": "150ms"}, events=events)
    real, virtual = run(source, engine="zmq", workers=2), run(source)
    assert real.summary["messages"] == virtual.summary["messages"]
    np.testing.assert_array_equal(real.x, virtual.x)


@pytest.mark.parametrize(
    ("event", "said"),
    [
        ({"crash": [9]}, "there is no agent 9"),
        ({"down": [[0, 3]]}, "no link joins 0 to 3"),
        ({"heal": True, "at": "1s"}, "this heal ends nothing"),
        ({"partition": [[0]], "at_iteration": 1, "until_iteration": 5}, "never reach the iteration"),
        ({"join": [0], "at": "1s"}, "Use at_iteration"),
        ({"slow": [0]}, "compute.gradient"),
        ({"crash": [0], "partition": [[1]]}, "one action"),
        ({"churn": {"uptime": "1us", "downtime": "1us"}, "until": "1h"}, "over 1,000,000 crashes"),
    ],
)
def test_an_event_that_cannot_work_is_refused(event, said):
    with pytest.raises(netsim.ScenarioError, match=said):
        run(scenario(events=[event]))


def test_the_trace_has_every_message_with_its_delay(tmp_path):
    source = scenario(4, 10, network=TEN_MS | {"loss": "20%"}, sync=SLOTS, measure={"trace": True})
    messages = run(source, engine="sim", out=tmp_path).summary["messages"]
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    begins, ends, losses, rounds = ([event for event in events if event["ph"] == kind] for kind in "beiX")
    assert (len(begins), len(losses), len(rounds)) == (messages["delivered"], messages["lost"], 40)
    assert {(end["ts"] - begin["ts"], end["id2"] == begin["id2"]) for begin, end in zip(begins, ends)} == {
        (1e4, True)
    }
