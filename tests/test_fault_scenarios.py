"""The scenarios and scripts in scenarios/faults/."""

from functools import cache

import pytest

from netsim.scenario.files import bundled
from netsim.scenario.toml import read_toml
from netsim.testing import assert_run

FAULTS = {name: path for name, path in bundled().items() if path.parent.name == "faults"}
as_bundled = cache(assert_run)


@pytest.mark.parametrize("name", FAULTS)
def test_a_scenario_meets_its_own_expectations(name):
    assert read_toml(FAULTS[name]).keys() >= {"description", "expect"}
    assert as_bundled(name).summary["expect"] == {"failures": []}


@pytest.mark.parametrize(
    ("name", "errors"),
    [("cut-when-close", [1e-4]), ("crash-the-hub", [1e-3, 1e-6]), ("rising-loss", [1e-2, 1e-4, 1e-6])],
)
def test_a_script_strikes_at_the_first_measurement_below_each_error(name, errors):
    result = as_bundled(name)
    below = [result.metrics["network_seconds"][result.metrics["suboptimality"] < e][0] for e in errors]
    assert [fault["start_seconds"] for fault in result.summary["faults"]] == pytest.approx(below)


def test_the_silent_wrong_answer_is_diagnosed_and_its_mend_works():
    diagnosis = " ".join(as_bundled("silent-wrong-answer").summary["diagnosis"])
    assert "invariant broke" in diagnosis
    assert '"reconcile"' in diagnosis
    mended = {"sync.on_missing": "reconcile", "expect": None}
    assert_run("silent-wrong-answer", {"status": "converged"}, set=mended)


def test_compression_beats_whole_messages_on_lora():
    whole = {"method": {"name": "choco-sgd", "k": 64, "step": 0.3}, "expect": None}
    compressed, plain = as_bundled("compression-lora"), assert_run("compression-lora", set=whole)
    assert compressed.summary["suboptimality"] < plain.summary["suboptimality"] / 3
