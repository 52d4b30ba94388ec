"""That the work grows in proportion, counted in calls: time would depend on the machine."""

import cProfile
import pstats

import numpy as np
import pytest
from support import AVERAGING, run, scenario

from netsim.api import prepare


def calls_in_rounds(engine, agents, iterations):
    def calls(count):
        source = scenario(agents, count, network={"latency": "20ms", "loss": "1%"}, **AVERAGING)
        profile = cProfile.Profile()
        profile.runcall(run, source, engine=engine)
        return pstats.Stats(profile).total_calls

    calls(1)
    return calls(10 + iterations) - calls(10)


def test_discrete_does_ten_times_the_work_for_ten_times_the_agents_or_iterations():
    base = calls_in_rounds("discrete", 50, 10)
    assert calls_in_rounds("discrete", 500, 10) == pytest.approx(10 * base, rel=0.1)
    assert calls_in_rounds("discrete", 50, 100) == pytest.approx(10 * base, rel=0.1)


def test_array_makes_no_call_for_each_agent():
    assert calls_in_rounds("array", 5000, 20) < 5000 * 2


def test_threads_change_no_bit_of_a_large_product(monkeypatch):
    source = scenario(1000, 3, **AVERAGING | {"problem": {"objective": "average", "dimension": 400}})
    start, weights = prepare(source, {}).problem.x0, (0.25, 0.5, 0.25)
    found = []
    for threads in "13":
        monkeypatch.setenv("NETSIM_THREADS", threads)
        found.append(run(source, engine="array").x)
    np.testing.assert_array_equal(*found)
    for _ in range(3):
        start = sum(weight * np.roll(start, shift, axis=0) for shift, weight in zip((-1, 0, 1), weights))
    np.testing.assert_allclose(found[0], start, atol=1e-12)
