import math
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import netsim
from netsim.api import prepare
from netsim_agents.methods.mudag import Mudag, ProxMudag
from netsim_agents.stability import Model, Span

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    BENCHMARK = import_module("auto_rounds")
CONSTANTS = netsim.Constants(
    agents=100,
    dimension=3,
    rows=10,
    L_global=1.0,
    mu_global=1e-3,
    L_local=1.05,
    mu_local=1e-3,
    l1=0.0,
    lambda2=0.95,
    lambda_min=0.0,
    mean_degree=4,
)


def rounds_for(constants, **parameters):
    (method := Mudag(**parameters)).configure(constants)
    return method.mix_rounds


def test_the_stable_range_of_identical_agents_has_a_closed_form():
    # With momentum 1 and no curvature, Mudag's roots solve (1 - p) z^3 + p (z - 1)^3 = 0.
    flat = Span(1e-9, 1.0)
    assert Model(Mudag.on_quadratic, flat, None).tolerated(0) == pytest.approx((-1 / 7, 1 / 2), rel=0.01)
    # ProxMudag has a root at -1 where 1 + 3p (1 - 2ph/(1 + p)) = 0, and its step makes h at most 1/2.
    halved = Model(ProxMudag.on_quadratic, Span(1e-9, 0.5), None)
    assert halved.tolerated(0).low == pytest.approx(-1 / 4, rel=0.01)


@pytest.mark.parametrize(
    "change", [{"L_local": 5.0}, {"mu_local": -0.5}, {"missing": 0.2}, {"lambda2": 0.99}]
)
def test_a_harder_setting_takes_more_rounds(change):
    assert rounds_for(replace(CONSTANTS, **change)) > rounds_for(CONSTANTS)


def test_the_theorems_rounds():
    rho = (1 / 1.05) ** 4 * 1e-9 / (64 * 9 * 288)
    expected = math.sqrt(2) / (math.sqrt(2) - 1) * math.sqrt(20) * math.log(math.sqrt(14) / rho)
    assert rounds_for(CONSTANTS, mix_rounds="theory") == math.ceil(expected)


def test_unknown_constants_need_a_step_and_mu_but_no_k():
    unknown = replace(CONSTANTS, **dict.fromkeys(("L_global", "L_local", "mu_global", "mu_local"), math.nan))
    for given, missing in (({}, "step"), ({"step": 1.0}, "mu")):
        with pytest.raises(netsim.ScenarioError, match=f"Set method.{missing}"):
            Mudag(**given).configure(unknown)
    assert rounds_for(unknown, step=1.0, mu=1e-3) > rounds_for(CONSTANTS)


def test_a_network_that_hardly_mixes_is_refused(monkeypatch):
    monkeypatch.setattr("netsim_agents.mix_rounds.MOST_ROUNDS", 2000)
    with pytest.raises(netsim.ScenarioError, match="over 2,000 rounds"):
        rounds_for(replace(CONSTANTS, lambda2=1 - 1e-7), mixer="gossip")


def test_the_warning_comes_for_exactly_the_k_that_diverge_on_the_hardest_problem():
    # One leaf of a star holds all the curvature of one coordinate.
    features = np.c_[np.eye(8)[3], np.full(8, 1e-3)]
    scenario = {
        "engine": "array",
        "topology": {"kind": "star", "agents": 8},
        "problem": {"objective": "least-squares", "data": (features, np.arange(8.0)), "split": "contiguous"},
        "stop": {"iterations": 600},
    }
    scenario["problem"]["l2"] = 1e-4
    verdicts = []
    for rounds in range(8, 18):
        scenario["method"] = {"name": "mudag", "mix_rounds": rounds}
        diverged = not netsim.run(scenario, out=False).summary["suboptimality"] < 1e-6
        verdicts.append((any("outside" in line for line in prepare(scenario, {}).warnings), diverged))
    assert set(verdicts) == {(True, True), (False, False)}


@pytest.mark.parametrize("method", ["mudag", "prox-mudag"])
def test_auto_keeps_pace_with_central_agd_on_random_problems(method):
    trials = [BENCHMARK.trial(BENCHMARK.random_scenario(seed, method)) for seed in range(200_000, 200_010)]
    assert [trial["status"] for trial in trials] == ["converged"] * 10


def test_auto_waits_out_the_bursts_that_cut_a_path_into_pieces():
    # The mean loss asks for 32 rounds here, and with those the error grows without end.
    keys = {"topology.kind": "path", "problem.objective": "least-squares", "method.mixer": "chebyshev"}
    keys |= {"network.loss": 0.2, "stop": {"suboptimality": 1e-6, "iterations": 50}}
    scenario = BENCHMARK.in_bursts(BENCHMARK.random_scenario(93, "mudag"), 10)
    assert netsim.run(scenario, set=keys, out=False).summary["status"] == "converged"


def test_a_call_of_the_mixer_outlasts_a_burst_on_a_star_and_bursts_without_loss_cost_nothing():
    star = replace(CONSTANTS, agents=9, lambda2=8 / 9, mean_degree=16 / 9, L_local=4.4, burst=30.0)
    (method := ProxMudag(mixer="chebyshev")).configure(replace(star, missing=0.05))
    assert method.mix_rounds >= 15
    assert rounds_for(star) == rounds_for(replace(star, burst=1.0))
