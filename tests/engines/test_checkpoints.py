import json
import subprocess
import sys
import time

import numpy as np
import pytest
import tomli_w
from random_scenarios import exact_on_array
from support import run, scenario

import netsim
from netsim import checkpoint


@pytest.fixture(autouse=True)
def _no_report(monkeypatch):
    monkeypatch.setattr("netsim.output.report.write_report", lambda run: None)


def assert_same(resumed, whole):
    np.testing.assert_array_equal(resumed.x, whole.x)
    for column in set(whole.metrics.dtype.names) - {"wall_seconds"}:
        np.testing.assert_array_equal(resumed.metrics[column], whole.metrics[column], column)
    for figure in ("status", "messages", "diagnosis"):
        assert resumed.summary[figure] == whole.summary[figure]


@pytest.mark.parametrize("engine", ["array", "discrete"])
@pytest.mark.parametrize("seed", range(12))
def test_a_resumed_virtual_run_equals_a_whole_one_bit_for_bit(tmp_path, engine, seed):
    source = exact_on_array(seed) | {"engine": engine, "measure": {"every": 2, "checkpoint": 6}}
    run(source, out=tmp_path, set={"stop.iterations": 9})
    assert checkpoint.read_checkpoint(tmp_path).iteration == 6
    assert_same(netsim.resume(tmp_path, set={"stop.iterations": 20}), run(source))


@pytest.mark.parametrize("method", ["adamdos", "adamdof", "damsgrad", "nids", "choco-sgd", "agd"])
def test_minibatches_and_a_methods_state_go_on_where_they_were(tmp_path, method):
    source = scenario(method={"name": method}, measure={"checkpoint": 10})
    run(source, out=tmp_path, set={"stop.iterations": 10})
    assert_same(netsim.resume(tmp_path, set={"stop.iterations": 20}), run(source))


def test_where_the_cut_is_inexact_the_run_is_replayed(tmp_path):
    source = scenario(method={"name": "asy-sonata"}, network={"latency": "3ms"}, measure={"checkpoint": 10})
    first = run(source, out=tmp_path, set={"stop.iterations": 10})
    assert "No checkpoints were written" in first.summary["warnings"][0]
    assert_same(netsim.resume(tmp_path, set={"stop.iterations": 20}), run(source))


@pytest.mark.parametrize("end", ["kill", "terminate"])
def test_a_zmq_run_survives_being_ended(tmp_path, end):
    source = scenario(
        iterations=987_654_321, engine="zmq", workers=2, network={"latency": "1ms", "loss": "2%"}
    )
    source |= {"method": {"name": "diging", "step": 1e-3}, "measure": {"checkpoint": 20}}
    (tmp_path / "run.toml").write_text(tomli_w.dumps(source))
    folder = tmp_path / "out"
    with subprocess.Popen(
        [sys.executable, "-m", "netsim", "run", tmp_path / "run.toml", "--out", folder, "-q"]
    ) as process:
        try:
            while not (folder / checkpoint.FILE).exists() and process.poll() is None:
                time.sleep(0.01)
            with pytest.raises(netsim.ScenarioError, match="still going"):
                netsim.resume(folder)
        finally:
            getattr(process, end)()
    # The run was endless, so that it could not be over before this process had its turn.
    last = checkpoint.read_checkpoint(folder).iteration + 50
    stored = folder / "scenario.toml"
    stored.write_text(stored.read_text().replace("987654321", str(last)))
    resumed, whole = netsim.resume(folder), run(source, engine="discrete", set={"stop.iterations": last})
    np.testing.assert_array_equal(resumed.x, whole.x)
    assert resumed.summary["messages"] == whole.summary["messages"]
    assert np.loadtxt(folder / "metrics.csv", delimiter=",", skiprows=1)[:, 0].tolist() == list(
        range(0, last + 1, 10)
    )


def test_a_long_run_saves_unasked_and_tidies_up_at_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "AUTOMATIC_AFTER_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "AUTOMATIC_SECONDS", 1e-9)
    written = []
    monkeypatch.setattr(checkpoint.os, "fsync", written.append)
    run(scenario(iterations=50), out=tmp_path)
    assert len(written) >= 3
    assert not (tmp_path / checkpoint.FILE).exists()


def test_resume_refuses_an_ended_run_a_changed_problem_and_a_damaged_checkpoint(tmp_path):
    run(scenario(measure={"checkpoint": 10}), out=tmp_path)
    with pytest.raises(netsim.ScenarioError, match="has ended as finished"):
        netsim.resume(tmp_path)
    with pytest.raises(netsim.ScenarioError, match=r"problem\.l2: a resumed run can change only"):
        netsim.resume(tmp_path, set={"problem.l2": 1})
    whole = (tmp_path / checkpoint.FILE).read_bytes()
    for damaged, cause in (
        (whole[:-9] + b"different", "it is damaged"),
        (whole[:-9], "it is damaged"),
        (whole[:20], "Remove it"),
    ):
        (tmp_path / checkpoint.FILE).write_bytes(damaged)
        with pytest.raises(netsim.ScenarioError, match=cause):
            netsim.resume(tmp_path, set={"stop.iterations": 30})
    assert json.loads((tmp_path / "summary.json").read_text())["iterations"] == 20
