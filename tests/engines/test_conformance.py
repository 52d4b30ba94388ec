"""One suite for all three engines."""

import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from random_scenarios import exact_on_array
from support import AVERAGING, averaging, run, scenario

import netsim

ENGINES = ("array", "discrete", "zmq")
VIRTUAL = ENGINES[:2]
LOSSY = {"latency": "200us", "jitter": "100us", "loss": "20%"}


@pytest.mark.parametrize("engine", ENGINES)
def test_gossip_is_a_power_of_the_mixing_matrix_whatever_is_lost(engine):
    x0 = np.random.default_rng(0).normal(size=(5, 3))
    problem = {"objective": "average", "data": x0, "split": "contiguous"}
    topology = {"kind": "ring", "agents": 5, "weights": "metropolis"}
    source = scenario(
        iterations=7, topology=topology, problem=problem, method=AVERAGING["method"], network=LOSSY
    )
    result = run(source, engine=engine)
    w = (np.eye(5) + np.roll(np.eye(5), 1, 0) + np.roll(np.eye(5), -1, 0)) / 3
    np.testing.assert_allclose(result.x, np.linalg.matrix_power(w, 7) @ x0, atol=1e-13)
    messages = result.summary["messages"]
    assert messages["delivered"] == 7 * 10
    assert messages["resent"] == messages["lost"] > 0
    assert result.summary["bytes"] == messages["sent"] * (3 * 8 + 32)
    assert result.metrics["iteration"].tolist() == [0, 7]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("agents", [1, 2])
def test_one_and_two_agents_reach_the_optimum(engine, agents):
    source = scenario(agents, method={"name": "mudag"}, stop={"suboptimality": 1e-12})
    assert run(source, engine=engine).summary["status"] == "converged"


@pytest.mark.parametrize("engine", ENGINES)
def test_figures_stop_at_the_first_measurement_that_meets_the_target(engine):
    result = run(scenario(stop={"suboptimality": 1e-6}, measure={"every": 3}), engine=engine)
    errors, iterations = result.metrics["suboptimality"], result.summary["iterations"]
    assert errors[-1] < 1e-6 <= errors[:-1].min()
    assert result.summary["messages"]["sent"] == 12 * iterations
    assert result.summary["gradients"] == iterations + 1


@dataclass
class Faulty(netsim.Method):
    rowwise = True

    async def iterate(self, agent):
        self.x = await agent.mix(x=self.x)
        if agent.iteration == 3 and 4 in agent.ids:
            raise KeyError("a slip")


@pytest.mark.parametrize("engine", ENGINES)
def test_an_exception_ends_the_run_with_the_users_traceback(engine):
    summary = run(scenario(method={"name": Faulty}), engine=engine).summary
    assert summary["status"] == "failed"
    assert "iteration 3" in summary["message"]
    assert 'raise KeyError("a slip")' in summary["message"]
    assert engine == "array" or "Agent 4" in summary["message"]


@dataclass
class Scribbler(netsim.Method):
    """Overwrites what it has sent, as soon as it can."""

    rowwise = True

    async def iterate(self, agent):
        mixed = await agent.mix(x=self.x)
        self.x[:] = np.nan
        self.x = mixed


@pytest.mark.parametrize("engine", ENGINES)
def test_a_large_array_may_be_changed_after_it_is_sent(engine):
    problem = {"objective": "average", "dimension": 40_000}
    options = {"engine": engine, "workers": 2}
    scribbled = run(scenario(4, 5, problem=problem, method={"name": Scribbler}, network=LOSSY), **options)
    plain = run(scenario(4, 5, problem=problem, method=AVERAGING["method"]), engine="array")
    np.testing.assert_allclose(scribbled.x, plain.x, atol=1e-12)


@pytest.mark.parametrize("seed", range(60))
def test_discrete_and_array_agree(seed):
    discrete, array = (run(exact_on_array(seed), engine=engine) for engine in ("discrete", "array"))
    for figure in ("status", "messages", "bytes", "rounds", "network_seconds"):
        assert discrete.summary[figure] == array.summary[figure], figure
    np.testing.assert_allclose(discrete.x, array.x, atol=1e-9, rtol=0)


@pytest.mark.parametrize("workers", [1, 3, "per-agent"])
def test_zmq_has_the_same_iterates_and_injected_faults_under_retransmission(workers):
    network = LOSSY | {"burst": 3, "corrupt": "5%", "duplicate": "5%", "reorder": "10%"}
    events = [{"link_share": 0.8, "at_iteration": 5}]
    source = scenario(network=network, sync={"barrier": "global", "every": 4}, events=events)
    real, virtual = run(source, engine="zmq", workers=workers), run(source)
    assert real.summary["messages"] == virtual.summary["messages"]
    assert min(real.summary["messages"][kind] for kind in ("lost", "corrupted", "duplicates")) > 0
    np.testing.assert_array_equal(real.x, virtual.x)


@pytest.mark.parametrize("engine", VIRTUAL)
@pytest.mark.parametrize(
    ("tables", "milliseconds"),
    [
        ({"network": {"latency": "20ms"}}, 10 * 20),
        ({"network": {"latency": "20ms"}, "compute": {"gradient": "3ms"}}, 3 + 10 * 23),
        ({"network": {"latency": "20ms"}, "compute": {"gradient": "3ms", "slowdown": [5]}}, 15 + 10 * 35),
        ({"network": {"latency": "20ms", "loss": "30%"}, "sync": {"deadline": "45ms"}}, 10 * 45),
        (
            {
                "network": {"latency": "1h"},
                "sync": {"barrier": "global", "every": 5, "barrier_latency": "7ms"},
            },
            36e6 + 14,
        ),
        # One agent of four takes 9 ms and the others 1 ms, and a global barrier makes all wait for it.
        (
            {"compute": {"gradient": "1ms", "slowdown": [9, 1, 1, 1]}, "sync": {"barrier": "global"}},
            9 + 10 * 9,
        ),
        # Two vectors of 4 and a header are 96 bytes.
        ({"network": {"latency": "2ms", "bandwidth": "96kB/s"}}, 10 * 3),
        ({"network": {"agent_bandwidth": "96kB/s"}}, 10 * 2),
    ],
)
def test_virtual_time_matches_its_closed_form(engine, tables, milliseconds):
    summary = run(scenario(4, 10, **tables), engine=engine).summary
    assert summary["network_seconds"] == pytest.approx(milliseconds / 1000, rel=1e-12)


@pytest.mark.parametrize("engine", VIRTUAL)
def test_a_round_with_retransmission_lasts_as_long_as_the_unluckier_message(engine):
    loss, rounds = 0.3, 4000
    network, sync = {"latency": "10ms", "loss": loss}, {"barrier": "global"}
    summary = averaging(2, rounds, network=network, sync=sync, measure={"every": rounds}, engine=engine)
    retries = 2 * loss / (1 - loss) - loss**2 / (1 - loss**2)  # the mean of the larger of two geometrics
    assert summary["network_seconds"] / rounds == pytest.approx(0.010 + 0.020 * retries, rel=0.04)


def test_virtual_time_predicts_real_time():
    source = scenario(16, 30, network={"latency": "20ms", "loss": "5%"})
    source["topology"] = {"kind": "regular", "agents": 16, "degree": 4}
    virtual = run(source, engine="array").summary["network_seconds"]
    # Other work on the machine can hold up any one run, and can only add time.
    for _ in range(3):
        real = run(source, engine="zmq").summary["network_seconds"]
        assert real >= virtual
        if real <= virtual * 1.1:
            break
    assert real <= virtual * 1.1


def test_sim_says_which_engine_it_took_and_array_refuses_what_it_cannot_do_exactly():
    crash = scenario(events=[{"crash": [1], "at": "1ms", "until": "2ms"}])
    assert run(scenario(), engine="sim").summary["engine"] == "array"
    assert run(crash, engine="sim").summary["engine"] == "discrete"
    with pytest.raises(netsim.ScenarioError, match="cannot run this exactly: agents crash"):
        run(crash, engine="array")


REPEATED = """
import sys, numpy, netsim
faults = [{"partition": [[0, 1, 2]], "at": "100ms", "until": "300ms"}]
churn = {"churn": {"uptime": "2s", "downtime": "100ms"}, "until": "1s", "state": "lost"}
for engine, events in ("array", faults), ("discrete", [*faults, churn]):
    result = netsim.run({
        "seed": 7, "engine": engine, "events": events, "stop": {"iterations": 30},
        "topology": {"kind": "erdos-renyi", "agents": 100, "p": 0.08},
        "problem": {"objective": "logistic", "data": "synthetic", "dimension": 5, "l2": 0.01},
        "method": {"name": "diging"}, "sync": {"deadline": "24ms"},
        "network": {"latency": "20ms", "jitter": "5ms", "loss": "10%", "burst": 3},
    }, out=False)
    messages = result.summary["messages"]
    assert result.summary["status"] == "finished" and messages["lost"] and messages["cut"]
    assert engine == "array" or messages["discarded"]
    for column in result.metrics.dtype.names:
        if column != "wall_seconds":
            sys.stdout.buffer.write(result.metrics[column].tobytes())
    sys.stdout.buffer.write(result.x.tobytes())
"""


def test_a_seed_gives_the_same_bytes_in_another_process(monkeypatch):
    outputs = []
    for hash_seed in ("1", "2"):
        monkeypatch.setenv("PYTHONHASHSEED", hash_seed)
        outputs.append(
            subprocess.run([sys.executable, "-c", REPEATED], capture_output=True, check=True).stdout
        )
    assert outputs[0] == outputs[1]
    assert len(outputs[0]) > 2 * 100 * 5 * 8


def test_another_seed_gives_other_losses():
    lost = {averaging(8, 50, network={"loss": "30%"}, seed=seed)["messages"]["lost"] for seed in range(4)}
    assert len(lost) > 2
