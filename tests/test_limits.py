import pytest
from support import run, scenario

import netsim


@pytest.mark.parametrize(
    ("agents", "dimension", "said"),
    [(2, 150_000_000, "the limit is 1 GiB"), (10_000, 100_000_000, "GB of memory")],
)
def test_a_huge_dimension_is_refused_before_any_data_is_made(monkeypatch, agents, dimension, said):
    monkeypatch.delattr("netsim.plan.build_problem")
    with pytest.raises(netsim.ScenarioError, match=said):
        run(scenario(agents), set={"problem.dimension": dimension})


def test_too_many_workers_are_refused():
    with pytest.raises(netsim.ScenarioError, match="past the limit of 1,000"):
        run(scenario(1001), engine="zmq", workers="per-agent")
