"""With every default, each exact method finds the least-squares solution, on good networks and bad."""

import numpy as np
import pytest

import netsim

AGENTS, L2 = 6, 0.2
rng = np.random.default_rng(1)
FEATURES = rng.standard_normal((AGENTS * 8, 3))
LABELS = np.sort(FEATURES @ [1.0, -2.0, 0.5] + rng.standard_normal(len(FEATURES)))
SOLUTION = np.linalg.solve(FEATURES.T @ FEATURES + len(LABELS) * L2 * np.eye(3), FEATURES.T @ LABELS)

NEED_PSD = ["mudag", "prox-mudag", "apm-c"]
EXACT = [*NEED_PSD, "agd", "diging", "atc-tracking", "extra", "pg-extra", "nids", "p2d2", "acc-dngd", "opapc"]
SLOTS = {"network.latency": "1ms", "sync.deadline": "2ms"}
STALE = {"network.latency": "5ms", "network.jitter": "4ms", "sync.barrier": "stale", "sync.staleness": 2}
NETWORKS = {
    "perfect": {},
    "one agent": {"topology.agents": 1},
    "two agents": {"topology.agents": 2},
    "complete": {"topology.kind": "complete"},
    "loss": SLOTS | {"network.loss": "20%"},
    "lost state": SLOTS | {"events": [{"crash": [2], "at": "9ms", "until": "20ms", "state": "lost"}]},
    "stale": STALE | {"topology.agents": 3},
}


def solve(name, keys):
    scenario = {
        "engine": "sim",
        "topology": {"kind": "ring", "agents": AGENTS},
        "problem": {
            "objective": "least-squares",
            "data": (FEATURES, LABELS),
            "split": "contiguous",
            "l2": L2,
        },
        "method": {"name": name},
        "stop": {"distance": 1e-6, "iterations": 3000},
    }
    return netsim.run(scenario, set=keys, out=False)


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("name", EXACT)
def test_defaults_reach_the_solution(name, network):
    assert np.abs(solve(name, NETWORKS[network]).x - SOLUTION).max() < 1e-6


@pytest.mark.parametrize("name", [name for name in EXACT if name not in NEED_PSD])
def test_default_steps_allow_for_negative_eigenvalues(name):
    assert np.abs(solve(name, {"topology.weights": "metropolis"}).x - SOLUTION).max() < 1e-6


@pytest.mark.parametrize("name", [name for name in EXACT if name not in NEED_PSD])
def test_default_steps_allow_for_an_eigenvalue_near_minus_one(name):
    # With two sides of 8, all linked across, lambda_min is -7/9. Like curvatures are the hard case.
    across = {"edges": [[i, j] for i in range(8) for j in range(8, 16)], "weights": "metropolis"}
    keys = {"topology": across, "problem.l2": 20.0}
    assert solve(name, keys).summary["status"] == "converged"


@pytest.mark.parametrize("mixer", ["fastmix", "fastmix-printed", "gossip", "chebyshev"])
@pytest.mark.parametrize("name", [*NEED_PSD, "opapc"])
def test_every_mixer_is_exact_under_reconcile(name, mixer):
    result = solve(name, SLOTS | {"network.loss": "10%", "method.mixer": mixer})
    assert np.abs(result.x - SOLUTION).max() < 1e-6


@pytest.mark.parametrize("name", [name for name in EXACT if name not in ("agd", "apm-c")])
def test_the_conserved_sum_holds_until_a_policy_breaks_it(name):
    lossy = SLOTS | {"network.loss": "10%", "sync.on_missing": "self"}
    kept, broken = (solve(name, keys | {"stop.iterations": 20}).summary["drift"] for keys in ({}, lossy))
    assert kept < 1e-12 and broken > 1e-5


def test_dgd_stops_at_its_biased_fixed_point():
    result = solve("dgd", {"method.step": 0.05, "stop.iterations": 1500})
    shards = zip(FEATURES.reshape(AGENTS, 8, 3), LABELS.reshape(AGENTS, 8), result.x)
    gradients = np.array([A.T @ (A @ x - b) / 8 + L2 * x for A, b, x in shards])
    disagreement = (2 * result.x - np.roll(result.x, 1, 0) - np.roll(result.x, -1, 0)) / 4
    np.testing.assert_allclose(disagreement, -0.05 * gradients, atol=1e-10)
    assert np.abs(result.x - SOLUTION).max() > 0.01


@pytest.mark.parametrize("name", [*EXACT, "dgd"])
def test_float32_stays_float32(name):
    assert solve(name, {"problem.dtype": "float32", "stop.iterations": 3}).x.dtype == np.float32


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("nids", {"method.step": 0}, "method.step: 0.0 is not a positive number"),
        ("nids", {"method.dual_step": 2}, "method.dual_step"),
        ("mudag", {"method.mix_rounds": 0}, "method.mix_rounds: 0 is out of range"),
        ("mudag", {"method.shift": 0.9}, "method.shift: 0.9 is outside"),
        (
            "mudag",
            {"problem.objective": "logistic", "problem.data": None, "problem.l2": 0},
            "Raise problem.l2",
        ),
        ("average", {}, 'Set problem.objective = "average"'),
    ],
)
def test_bad_parameters_are_refused(name, keys, message):
    with pytest.raises(netsim.ScenarioError, match=message):
        solve(name, keys | {"stop.distance": None})


def test_apm_c_is_stable_while_its_k_is_still_small():
    keys = {"topology.agents": 24, "problem.l2": 1e-5, "method.mu": 1e-5, "stop.iterations": 300}
    assert solve("apm-c", keys).summary["status"] == "finished"
    assert solve("apm-c", keys | {"method.least_rounds": 1}).summary["status"] == "diverged"


def in_turn(agents, graphs):
    links = [[i, (i + 1) % agents] for i in range(agents)]
    return {"graphs": [links[k::graphs] for k in range(graphs)]}


@pytest.mark.parametrize(
    ("name", "agents", "event"),
    [
        ("diging", 16, in_turn(16, 2)),
        ("atc-tracking", 16, in_turn(16, 2)),
        ("acc-dngd", 16, in_turn(16, 4)),
        ("opapc", 6, in_turn(6, 6)),
        ("mudag", 48, {"link_share": 0.5}),
        ("nids", 12, {"link_share": 0.08}),
    ],
)
def test_defaults_allow_for_a_changing_graph(name, agents, event):
    result = solve(name, {"topology.agents": agents, "events": [event], "stop.distance": 1e-3})
    assert np.abs(result.x - SOLUTION).max() < 1e-2
