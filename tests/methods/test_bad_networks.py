"""The methods that need no rounds, or no symmetry."""

from types import SimpleNamespace

import numpy as np
import pytest
from support import data_file

import netsim
from netsim.testing import assert_run
from netsim_agents.methods.running_sums import AsySonata
from netsim_agents.unreliable import news

AGENTS, DIMENSION, L2 = 5, 3, 0.5
RING = {"kind": "ring", "agents": AGENTS}
ONE_WAY = {"edges": [[0, 1], [1, 2], [2, 3], [3, 4], [4, 0], [0, 2], [0, 3], [3, 1]], "directed": True}
HEARS = np.array([[[j, i] in ONE_WAY["edges"] for j in range(AGENTS)] for i in range(AGENTS)], float)
LOSSY = {"loss": "20%", "latency": "1ms", "jitter": "1ms", "duplicate": "10%"}
UNEVEN = {"slowdown": [1, 2, 4]}

_rng = np.random.default_rng(0)
A = _rng.normal(size=(AGENTS, 8, DIMENSION))
B = _rng.normal(size=(AGENTS, 8)) + np.arange(AGENTS)[:, None]
HESSIANS = A.transpose(0, 2, 1) @ A / 8 + L2 * np.eye(DIMENSION)
SLOPES = np.einsum("ard,ar->ad", A, B) / 8
MINIMIZER = np.linalg.solve(HESSIANS.sum(axis=0), SLOPES.sum(axis=0))
VALUES = _rng.normal(size=(AGENTS, DIMENSION))


def scenario(method, topology=RING, **tables):
    problem = {"objective": "least-squares", "data": list(zip(A, B)), "l2": L2}
    if method == "push-sum":
        problem = {"objective": "average", "data": (VALUES, np.zeros(AGENTS)), "split": "contiguous"}
    stop = {"distance": 1e-8, "iterations": 10_000}
    base = {"engine": "sim", "topology": topology, "problem": problem, "method": {"name": method}}
    return base | {"stop": stop} | tables


def error(method, result):
    return np.abs(result.x - (VALUES.mean(axis=0) if method == "push-sum" else MINIMIZER)).max()


@pytest.mark.parametrize(
    ("method", "topology"),
    [("asy-sonata", RING), ("asy-sonata", ONE_WAY), ("push-sum", ONE_WAY), ("relaxed-admm", RING)],
)
def test_loss_repeats_and_unequal_speeds_cause_no_bias(method, topology):
    expect = {"status": "converged", "messages": {"lost": "> 0", "duplicates": "> 0", "resent": 0}}
    result = assert_run(scenario(method, topology, network=LOSSY, compute=UNEVEN), expect)
    assert error(method, result) < 1e-8


@pytest.mark.parametrize("method", ["asy-sonata", "push-sum", "relaxed-admm"])
def test_the_same_holds_over_sockets(method):
    tables = {"network": {"loss": "20%"}, "compute": UNEVEN | {"tick": "300us"}}
    result = assert_run(scenario(method, **tables), {"status": "converged"}, engine="zmq", workers=2)
    assert error(method, result) < 1e-8


def test_asy_sonata_solves_a9a_under_loss_at_unequal_speeds():
    problem = {"data": str(data_file("a9a")), "l2": 0.3, "rows_per_agent": 200}
    tables = {"network": {"loss": "20%"}, "compute": UNEVEN, "stop": {"suboptimality": 1e-8}}
    assert_run(scenario("asy-sonata", problem=problem, **tables), {"status": "converged"})


@pytest.mark.parametrize("method", ["asy-sonata", "push-sum", "relaxed-admm"])
@pytest.mark.parametrize(
    "fault",
    [{"crash": [2], "state": "lost"}, {"partition": [[2]]}, {"hold": "all"}],
    ids=lambda fault: next(iter(fault)),
)
def test_a_fault_that_ends_costs_only_time(method, fault):
    events = [{"at": "10ms", "until": "100ms", **fault}]
    result = assert_run(scenario(method, events=events), {"status": "converged", "network_seconds": "> 0.1"})
    assert error(method, result) < 1e-8


@pytest.mark.parametrize("method", ["asy-sonata", "push-sum", "relaxed-admm"])
def test_a_partition_that_never_heals_is_not_convergence(method):
    tables = {"events": [{"partition": [[0, 1]]}], "stop": {"suboptimality": 1e-8, "iterations": 1200}}
    result = assert_run(scenario(method, **tables), {"status": "finished"})
    assert np.isfinite(result.x).all()
    assert "2 parts" in " ".join(result.summary["diagnosis"])


def test_push_sum_keeps_a_sane_estimate_while_its_weight_drains_into_a_dead_link():
    events = [{"down": [[0, 1]], "one_way": True, "until": "1.5s"}]
    result = assert_run(scenario("push-sum", events=events), {"status": "converged"})
    assert result.metrics["distance"].max() <= result.metrics["distance"][0] * 1.001
    assert error("push-sum", result) < 1e-8


@pytest.mark.parametrize("method", ["asy-sonata", "push-sum", "relaxed-admm", "push-pull"])
def test_single_precision_and_a_single_agent_work(method):
    changes = {"problem.dtype": "float32", "stop.distance": 1e-4}
    assert assert_run(scenario(method), {"status": "converged"}, set=changes).x.dtype == np.float32
    problem = {"objective": "average", "x0": 7.0}
    assert_run(scenario(method, RING | {"agents": 1}, problem=problem), {"status": "converged"})


def test_asy_sonata_follows_its_matrices_when_agents_keep_step():
    tenth = np.zeros((AGENTS, DIMENSION))

    class Watched(AsySonata):
        async def iterate(self, agent):
            await super().iterate(agent)
            if agent.iteration == 10:
                tenth[agent.ids] = self.x

    tables = {"network": {"latency": "1ms"}, "compute": {"tick": "2ms"}, "stop": {"iterations": 20}}
    summary = assert_run(scenario(Watched, ONE_WAY, **tables), set={"method.step": 0.05}).summary
    # An iteration's result leaves in the next, and is heard in the one after.
    x, z = np.zeros((AGENTS, DIMENSION)), -SLOPES
    points, shares = [x, x], [0 * z, 0 * z]
    for t in range(10):
        points.append(x - 0.05 * z)
        moved = (points[-1] + HEARS @ points[t]) / (1 + HEARS.sum(axis=1))[:, None]
        z = z + HEARS @ shares[t] + np.einsum("aij,aj->ai", HESSIANS, moved - x)
        x, z = moved, z / (1 + HEARS.sum(axis=0))[:, None]
        shares.append(z)
    np.testing.assert_allclose(tenth, x, atol=1e-13)
    assert summary["drift"] < 1e-13


def test_a_repeated_or_overtaken_message_is_no_news():
    arrived = [(0, 7, "new"), (0, 6, "overtaken"), (1, 3, "repeat"), (2, 0, "first"), (2, 1, "second")]
    heard = np.array([5, 3, -1])
    assert news(SimpleNamespace(receive=lambda: arrived), heard) == {0: "new", 2: "second"}
    assert heard.tolist() == [7, 3, 1]


def test_push_pull_follows_its_matrices():
    links = np.eye(AGENTS) + HEARS
    pull, push = links / links.sum(axis=1, keepdims=True), links / links.sum(axis=0)
    x, s = np.zeros((AGENTS, DIMENSION)), -SLOPES
    for _ in range(20):
        moved = pull @ (x - 0.05 * s)
        x, s = moved, push @ s + np.einsum("aij,aj->ai", HESSIANS, moved - x)
    result = assert_run(scenario("push-pull", ONE_WAY, stop={"iterations": 20}), set={"method.step": 0.05})
    np.testing.assert_allclose(result.x, x, atol=1e-13)


@pytest.mark.parametrize(
    "topology",
    [
        {"kind": "ring", "agents": 8, "directed": True},
        {"kind": "erdos-renyi", "agents": 12, "p": 0.25, "directed": True},
        {"edges": [[k, (k + hop) % 12] for k in range(12) for hop in (1, 2)], "directed": True},
        {"kind": "star", "agents": 20},
        {"kind": "path", "agents": 6},
    ],
    ids=lambda topology: topology.get("kind", "circulant"),
)
def test_push_pull_converges_at_its_default_step(topology):
    problem = {"objective": "least-squares", "dimension": 3, "l2": 0.5}
    assert_run(scenario("push-pull", topology, problem=problem), {"status": "converged"})


@pytest.mark.parametrize("topology", [{"kind": "path", "agents": AGENTS}, ONE_WAY], ids=["path", "one-way"])
def test_asy_sonata_converges_at_its_defaults_over_slow_links(topology):
    result = assert_run(scenario("asy-sonata", topology, network={"profile": "lte"}), {"status": "converged"})
    assert error("asy-sonata", result) < 1e-8


def test_push_pull_under_loss_says_which_invariant_broke():
    tables = {"network": {"loss": "10%"}, "sync": {"deadline": "1ms", "on_missing": "self"}}
    result = netsim.run(scenario("push-pull", ONE_WAY, **tables), set={"stop.iterations": 1000}, out=False)
    assert result.summary["status"] != "converged"
    assert "the tracked gradient has drifted" in result.summary["diagnosis"][0]


def test_relaxed_admm_counts_its_inner_gradients_and_their_time():
    tables = {"compute": {"gradient": "1ms"}, "stop": {"iterations": 50}}
    summary = assert_run(scenario("relaxed-admm", **tables), set={"method.inner_steps": 7}).summary
    assert summary["gradients"] == pytest.approx(7 * summary["iterations"], abs=7)
    assert summary["network_seconds"] == pytest.approx(0.007 * summary["iterations"], abs=0.007)


@pytest.mark.parametrize(
    ("method", "changes", "message"),
    [
        ("push-sum", {"problem": {"objective": "logistic", "l2": 0.1}}, "only averages"),
        ("push-pull", {"sync.deadline": "5ms"}, "cannot run under 'reconcile'"),
        ("relaxed-admm", {"topology": ONE_WAY}, "directed"),
        ("relaxed-admm", {"method.relaxation": 1.0}, "method.relaxation"),
        ("relaxed-admm", {"method.inner_steps": 0}, "method.inner_steps"),
        ("relaxed-admm", {"method.penalty": -1.0}, "method.penalty"),
        ("asy-sonata", {"engine": "array"}, "no rounds"),
    ],
)
def test_what_cannot_work_is_refused(method, changes, message):
    with pytest.raises(netsim.ScenarioError, match=message):
        netsim.run(scenario(method), set=changes, out=False)
