import pytest
from support import run, scenario

from netsim import ScenarioError
from netsim.scenario.expect import conditions, judge

SUMMARY = {"status": "converged", "iterations": 120, "optimum": None, "messages": {"lost": 3, "late": 0}}


@pytest.mark.parametrize(
    ("expect", "holds"),
    [
        ({"status": "Converged", "iterations": 120}, True),
        ({"status": ["finished", "stalled"]}, False),
        ({"iterations": [100, 120]}, True),
        ({"iterations": {"min": 120, "max": 120}}, True),
        ({"iterations": {"max": 119}}, False),
        ({"iterations": "< 1.2e2"}, False),
        ({"iterations": "<=120"}, True),
        ({"messages": {"lost": {"min": 1}, "late": 0}}, True),
        ({"messages.late": "> 0"}, False),
        ({"optimum": {"max": 1}}, False),
        ({"lateness.p99_ms": "!= 1"}, False),
    ],
)
def test_conditions_set_the_exit_code(expect, holds):
    code, failures = judge(expect, SUMMARY)
    assert (code, len(failures)) == ((0, 0) if holds else (1, 1))


def test_a_failure_gives_the_figure_and_the_bound():
    _, failures = judge({"messages": {"lost": {"max": 2}}}, SUMMARY)
    assert failures == ["messages.lost is 3, but <= 2 was expected."]


def test_every_number_in_a_summary_can_be_expected():
    def numbers(table):
        return {
            key: numbers(held) if isinstance(held, dict) else held
            for key, held in table.items()
            if isinstance(held, int | float) or key in ("messages", "lateness", "survivors")
        }

    tables = {"engine": "zmq", "network": {"latency": "1ms"}, "sync": {"deadline": "5ms"}}
    for events in ([], [{"leave": [2], "at_iteration": 2}]):
        summary = run(scenario(4, 5, events=events, **tables)).summary
        expect = numbers(summary)
        del expect["format"], expect["exit_code"]
        assert "survivors" in expect if events else "missed_deadlines" in expect["lateness"]
        assert judge(expect, summary) == (0, [])


def test_a_bad_ending_passes_only_if_it_is_expected():
    stalled = SUMMARY | {"status": "stalled"}
    assert [judge(e, stalled)[0] for e in ({}, {"iterations": 120}, {"status": "stalled"})] == [1, 1, 0]
    assert judge({}, SUMMARY | {"status": "interrupted"})[0] == 130


@pytest.mark.parametrize(
    ("expect", "message"),
    [
        ({"iteratons": 3}, "Did you mean 'iterations'"),
        ({"messages": 3}, "messages.sent"),
        ({"status": "convergd"}, "Did you mean 'converged'"),
        ({"iterations": "about 3"}, "cannot read"),
        ({"iterations": {"maximum": 3}}, "cannot read"),
        ({"iterations": {"min": 3, "max": 2}}, "min is above max"),
    ],
)
def test_what_no_run_could_answer_is_refused(expect, message):
    with pytest.raises(ScenarioError, match=message):
        list(conditions(expect))


def test_a_bare_number_bounds_an_error_from_above_and_an_accuracy_from_below():
    summary = {"status": "finished", "suboptimality": 1e-9, "test_accuracy": 0.98}
    assert judge({"suboptimality": 1e-8, "test_accuracy": 0.97}, summary) == (0, [])
    assert len(judge({"suboptimality": 1e-10, "test_accuracy": 0.99}, summary)[1]) == 2
