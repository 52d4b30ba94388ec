"""That a run ends when it should, and that what it says of itself is true."""

import time
from dataclasses import dataclass

import numpy as np
import pytest
from support import run, scenario

import netsim

TEN_MS = {"latency": "10ms"}
SLOTS = {"network": TEN_MS, "sync": {"deadline": "20ms"}}
TARGET = {"iterations": 300, "suboptimality": 1e-10}


def said(source, **options):
    summary = run(source, **options).summary
    return summary["status"], " ".join([summary["message"], *summary["diagnosis"], *summary["warnings"]])


@pytest.mark.parametrize("step", [30, 1e3])
def test_a_diverging_run_stops_early_whether_it_explodes_or_only_swings(step):
    result = run(scenario(iterations=10**5, method={"name": "dgd", "step": step}))
    assert result.summary["status"] == "diverged"
    assert result.summary["iterations"] < 400
    assert "method.step" in result.summary["diagnosis"][0]


@pytest.mark.parametrize("fault", [{"down": "all"}, {"latency": "30ms"}, {"loss": "100%"}])
def test_a_run_that_strays_during_a_fault_is_not_called_diverged(fault):
    source = scenario(
        method={"name": "mudag", "mix_rounds": 6}, events=[fault | {"at": "40ms", "until": "60s"}], **SLOTS
    )
    source["problem"] |= {"split": "by-label", "l2": 1e-4, "rows_per_agent": 6}
    result = run(source | {"stop": {"suboptimality": 1e-8}}, engine="array")
    assert result.metrics["consensus_error"].max() > 3
    assert result.summary["status"] == "converged"


@pytest.mark.parametrize("method", ["diging", "dgd"])
def test_a_slow_run_is_told_that_it_is_slow_and_not_that_it_is_wrong(method):
    _, words = said(scenario(method={"name": method, "step": 1e-3}, stop=TARGET))
    assert "still falling" in words
    assert "longer method.step" in words


def test_a_methods_own_bias_is_not_put_down_to_the_network():
    assert "does that on any network" in said(scenario(method={"name": "dgd"}, stop=TARGET))[1]


@pytest.mark.parametrize("loss", ["95%", "100%"])
def test_a_short_spell_of_heavy_loss_does_not_set_the_mixing_rounds(loss):
    def rounds(*events):
        source = scenario(iterations=1, method={"name": "mudag"}, events=list(events), **SLOTS)
        return run(source, set={"network.loss": "30%"}).summary["rounds"]

    assert rounds({"at": "1s", "lasts": "40ms", "loss": loss}) == rounds()


@pytest.mark.parametrize("engine", ["array", "discrete"])
def test_a_later_loss_replaces_a_total_one(engine):
    def seconds(*events, **network):
        source = scenario(network=TEN_MS | network, events=list(events))
        return run(source, engine=engine).summary["network_seconds"]

    restore = {"at": "0.5s", "loss": 0}
    assert seconds({"at": "0.105s", "loss": "100%"}, restore) == pytest.approx(0.6)
    assert seconds(restore, loss="100%") == pytest.approx(0.7)


@pytest.mark.parametrize("engine", ["array", "discrete", "zmq"])
def test_a_time_budget_holds_while_a_fault_blocks_the_agents(engine):
    event = {"partition": [0, 1], "at_iteration": 12, "lasts": "1h"}
    summary = run(
        scenario(network={"latency": "1ms"}, stop={"time": "0.4s"}, events=[event]), engine=engine
    ).summary
    assert (summary["status"], summary["iterations"]) == ("finished", 10)


@pytest.mark.parametrize("engine", ["discrete", "zmq"])
def test_a_stall_is_not_put_off_by_a_later_event_or_budget_that_cannot_end_it(engine):
    events = [{"partition": [0], "at_iteration": 3}, {"crash": 3, "at": "10min", "lasts": "1s"}]
    assert said(scenario(stop={"time": "1h"}, events=events), engine=engine)[0] == "stalled"


@dataclass
class Stuck(netsim.Method):
    async def iterate(self, agent):
        time.sleep(3600)


def test_the_wall_clock_ends_a_method_that_never_returns():
    status, words = said(scenario(method={"name": Stuck}, stop={"wall_time": "0.2s"}), engine="zmq")
    assert status == "finished"
    assert "did not close in order" in words


@dataclass
class Poller(netsim.Method):
    uses_rounds = False

    async def iterate(self, agent):
        while not agent.receive():
            await agent.sleep(0)


def test_a_method_that_polls_for_ever_is_stopped():
    status, words = said(scenario(2, method={"name": Poller}))
    assert status == "failed"
    assert "Return from `iterate`" in words


def test_an_event_that_never_began_is_warned_of_and_not_blamed():
    _, words = said(scenario(method={"name": "dgd"}, stop=TARGET, events=[{"at": "2s", "partition": [0, 1]}]))
    assert "ended before these events began: partition of 0, 1. Nothing in the scenario takes time" in words
    assert "Heal" not in words


@pytest.mark.parametrize(
    ("tables", "warning"),
    [
        ({"sync": {"every": 5}}, "sync.every has no effect"),
        ({"sync": {"on_missing": "self"}}, "sync.on_missing has no effect"),
        ({"network": {"burst": 4}}, "network.burst has no effect"),
        (SLOTS | {"network": {"latency": "30ms"}}, "About 100% of messages"),
        (SLOTS | {"network": {"agent_bandwidth": "20kbit"}}, "100% of the messages missed"),
    ],
)
def test_a_scenario_that_will_not_do_what_it_seems_to_is_warned_of(tables, warning):
    assert warning in said(scenario(**tables))[1]
    assert run(scenario(**SLOTS)).summary["warnings"] == []


@dataclass
class LocalSteps(netsim.Method):
    rowwise = True

    async def iterate(self, agent):
        self.x = self.x - 0.01 * agent.gradient(self.x)
        if agent.iteration % 200 == 0:
            self.x = await agent.mix(x=self.x)


def test_agents_far_apart_are_still_measured_at_the_same_iteration():
    source = scenario(4, 210, method={"name": LocalSteps}, measure={"every": 1})
    source["compute"] = {"gradient": "0.1ms", "slowdown": [1, 10]}
    array, discrete = (run(source, engine=engine).metrics["objective"] for engine in ("array", "discrete"))
    np.testing.assert_allclose(array, discrete, atol=1e-12)


@pytest.mark.parametrize("window", [{"at": "20ms", "until": "100ms"}, {"at_iteration": 4, "lasts": "60ms"}])
@pytest.mark.parametrize("seed", range(4))
def test_the_engines_agree_after_a_spell_of_bursts(seed, window):
    source = scenario(6, 40, network={"latency": "2ms", "jitter": "2ms", "loss": "10%"}, seed=seed)
    source |= {"events": [window | {"loss": "30%", "burst": 3}], "sync": {"barrier": "global", "every": 5}}
    array, discrete = (run(source, engine=engine).summary for engine in ("array", "discrete"))
    assert array["status"] == "finished"
    assert (array["messages"], array["network_seconds"]) == (
        discrete["messages"],
        discrete["network_seconds"],
    )
