"""The paper's first setting, on the real a9a. benchmarks/mudag_counts.py has the others."""

import pytest
from support import data_file

import netsim


@pytest.mark.parametrize(("mixer", "rounds"), [("fastmix", 7), ("chebyshev", 4)])
def test_mudag_needs_no_more_gradients_than_central_agd(mixer, rounds):
    data_file("a9a")
    summary = netsim.run("mudag-a9a", set={"method.mixer": mixer}, out=False).summary
    assert summary["optimum"] == pytest.approx(0.333303210324775, abs=1e-13)
    assert (summary["status"], summary["gradients"], summary["rounds"]) == ("converged", 365, 365 * rounds)
