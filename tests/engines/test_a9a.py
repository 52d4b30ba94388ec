"""The methods on real data, against a few lines of matrix algebra that share nothing with netsim."""

from functools import cache

import networkx as nx
import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import load_svmlight_file
from support import data_file, run

ROWS, L2 = 325, 1e-3


def mudag_on_a9a(**tables):
    return {
        "seed": 1,
        "engine": "sim",
        "topology": {"file": str(data_file("gap-0.05.edges"))},
        "problem": {
            "objective": "logistic",
            "data": str(data_file("a9a")),
            "split": "contiguous",
            "rows_per_agent": ROWS,
            "l2": L2,
        },
        "method": {"name": "mudag", "mix_rounds": 8},
        "stop": {"iterations": 600, "suboptimality": 1e-10},
        "measure": {"every": 5},
    } | tables


@cache
def shards(agents):
    features, labels = load_svmlight_file(str(data_file("a9a")))
    signed = features.multiply(labels[:, None]).tocsr()[: agents * ROWS]
    smoothness = np.linalg.eigvalsh((signed.T @ signed).toarray())[-1] / (4 * agents * ROWS) + L2
    return [(part := signed[k * ROWS : (k + 1) * ROWS], part.T.tocsr()) for k in range(agents)], smoothness


def gradients(x):
    return (
        np.array([-back @ expit(-rows @ row) / ROWS for (rows, back), row in zip(shards(len(x))[0], x)])
        + L2 * x
    )


def mixing_matrix(graph):
    laplacian = nx.laplacian_matrix(graph, sorted(graph)).toarray()
    return np.eye(len(graph)) - laplacian / np.linalg.eigvalsh(laplacian)[-1]


def fastmix(w, rounds):
    root = np.sqrt(1 - np.linalg.eigvalsh(w)[-2] ** 2)
    momentum = (1 - root) / (1 + root)
    before = now = np.eye(len(w))
    for _ in range(rounds):
        before, now = now, (1 + momentum) * w @ now - momentum * before
    return now


def momentum_for(step):
    return (1 - np.sqrt(L2 * step)) / (1 + np.sqrt(L2 * step))


def test_mudag_over_zeromq_reaches_the_optimum_as_the_algebra_does():
    result = run(mudag_on_a9a(), engine="zmq", workers=2)
    assert result.summary["status"] == "converged"
    assert result.summary["iterations"] <= 370
    assert result.summary["optimum"] == pytest.approx(0.333303210324775, abs=1e-14)

    mix = fastmix(mixing_matrix(nx.read_edgelist(data_file("gap-0.05.edges"), nodetype=int)), 8)
    step = 1 / shards(100)[1]
    x = y = old_y = old_g = np.zeros((100, 123))
    for _ in range(result.summary["iterations"]):
        g = gradients(y)
        new = mix @ (y + x - old_y - step * (g - old_g))
        x, y, old_y, old_g = new, new + momentum_for(step) * (new - x), y, g
    np.testing.assert_allclose(result.x, x, atol=1e-9, rtol=0)


SIXTEEN = nx.random_regular_graph(4, 16, seed=1)


def on_sixteen(method, workers, l1=0.0):
    source = mudag_on_a9a(topology={"edges": list(SIXTEEN.edges)}, method=method, stop={"iterations": 60})
    source["problem"]["l1"] = l1
    return run(source, engine="zmq", workers=workers).x


@pytest.mark.parametrize("workers", [1, "per-agent"])
def test_diging_matches_the_algebra(workers):
    w, x = mixing_matrix(SIXTEEN), np.zeros((16, 123))
    s = g = gradients(x)
    for _ in range(60):
        x = w @ x - 0.1 * s
        s, g = w @ s + (new := gradients(x)) - g, new
    np.testing.assert_allclose(on_sixteen({"name": "diging", "step": 0.1}, workers), x, atol=1e-9, rtol=0)


@pytest.mark.parametrize("workers", [1, "per-agent"])
def test_prox_mudag_matches_the_algebra(workers):
    mix, step, l1 = fastmix(mixing_matrix(SIXTEEN), 4), 0.5 / shards(16)[1], 1e-4
    x = y = np.zeros((16, 123))
    s = g = gradients(y)
    for _ in range(60):
        z = y - step * s
        new = np.sign(z) * np.maximum(np.abs(z) - step * l1, 0)
        x, y = new, mix @ (new + momentum_for(step) * (new - x))
        s, g = mix @ (s + (fresh := gradients(y)) - g), fresh
    found = on_sixteen({"name": "prox-mudag", "mix_rounds": 4}, workers, l1)
    np.testing.assert_allclose(found, x, atol=1e-9, rtol=0)


def test_loss_with_retransmission_costs_time_and_bytes_but_changes_no_iterate():
    perfect = run(mudag_on_a9a(network={"latency": "20ms"}))
    lossy = run(mudag_on_a9a(network={"latency": "20ms", "loss": "5%"}))
    np.testing.assert_array_equal(lossy.x, perfect.x)
    assert lossy.summary["network_seconds"] > 1.5 * perfect.summary["network_seconds"]
    assert lossy.summary["bytes"] / perfect.summary["bytes"] == pytest.approx(1 / 0.95, rel=1e-3)


def slotted(network, **tables):
    sync = {"deadline": "40ms"} | tables.pop("sync", {})
    return run(
        mudag_on_a9a(network={"latency": "20ms", "jitter": "5ms"} | network, sync=sync, **tables)
    ).summary


@pytest.mark.parametrize(
    ("network", "events"),
    [
        ({"loss": "5%"}, []),
        ({"loss": "20%"}, []),
        ({"loss": "10%", "burst": 10}, []),
        ({"loss": "1%"}, [{"partition": [list(range(50))], "at": "16s", "until": "48s"}]),
    ],
)
def test_reconcile_reaches_the_optimum_in_about_the_lossless_iterations(network, events):
    summary = slotted(network, events=events)
    assert summary["status"] == "converged"
    assert summary["iterations"] <= 400


def test_self_settles_at_a_wrong_point_and_the_diagnosis_says_why():
    summary = slotted({"loss": "5%"}, sync={"on_missing": "self"})
    assert summary["status"] == "finished"
    assert summary["suboptimality"] > 1e-5
    assert "the tracked gradient has drifted since iteration 5 " in summary["diagnosis"][0]
    assert 'Use "reconcile"' in summary["diagnosis"][0]


@pytest.mark.parametrize("state", ["kept", "lost"])
def test_mudag_reaches_the_optimum_after_a_crash(state):
    source = mudag_on_a9a(topology={"edges": list(SIXTEEN.edges)}, method={"name": "mudag", "mix_rounds": 4})
    source |= {"network": {"latency": "20ms", "loss": "1%"}, "sync": {"deadline": "40ms"}}
    source["events"] = [{"crash": [3], "at": "8.01s", "until": "12s", "state": state}]
    assert run(source).summary["status"] == "converged"


@pytest.mark.parametrize("state", ["kept", "lost"])
def test_gradient_tracking_reaches_the_optimum_after_a_crash(state):
    source = mudag_on_a9a(topology={"kind": "complete", "agents": 4}, method={"name": "atc-tracking"})
    source |= {"network": {"latency": "20ms", "loss": "1%"}, "sync": {"deadline": "40ms"}}
    source["events"] = [{"crash": [3], "at": "8.01s", "until": "12s", "state": state}]
    summary = run(source, set={"problem.l2": 1e-2, "stop.iterations": 5000}).summary
    assert summary["status"] == "converged"
    assert summary["messages"]["discarded"] > 0
