import csv
import logging
import os
import subprocess
import sys
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pytest

import netsim
from netsim.sweep import figures, pools, run_sweep, running, store
from netsim.sweep.schema import Tuning
from netsim.sweep.task import Record, Task, perform
from netsim.sweep.tuning import best

ONE_FIGURE = [{"x": "rounds"}]
ON_LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
TROUBLEMAKERS = """
import os
import netsim

class Dies(netsim.Method):
    rowwise = True
    async def iterate(self, agent):
        os._exit(3)

class Raises(netsim.Method):
    rowwise = True
    async def iterate(self, agent):
        raise RuntimeError("<b>out of ideas</b>")
"""


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def in_this_process(monkeypatch):
    """Call it to spare later sweeps the start of a process."""

    def pool(tasks):
        return ((task, perform(task)) for task in tasks)

    return lambda: monkeypatch.setattr(running, "local_pool", lambda jobs: nullcontext(pool))


def test_a_sweep_tunes_then_gives_what_single_runs_give_and_resumes(
    base, tmp_path, in_this_process, monkeypatch
):
    sweep = {
        "base": base,
        "seeds": [1, 2],
        "methods": [
            {"name": "mudag", "label": "=1+1 <i>"},
            {"name": "nids", "tune": {"step": ["0.1x", "1x", 50.0]}},
        ],
        "grid": {"topology.agents": [4, 6]},
        "figures": [
            {"x": "rounds"},
            {"x": "topology.agents", "y": "rounds", "name": "cost", "export": "pdf"},
        ],
    }
    result = run_sweep(sweep, tmp_path, jobs=2, progress=False)
    rows = read(tmp_path / "results.csv")
    assert (result.exit_code, len(rows)) == (0, 8)
    for row in rows:
        name = "nids" if row["method"] == "nids" else "mudag"
        keys = {"seed": int(row["seed"]), "topology.agents": int(row["topology.agents"]), "method.name": name}
        alone = netsim.run(base, set=keys, out=False).summary
        assert (int(row["rounds"]), float(row["objective"])) == (alone["rounds"], alone["objective"])
    repeat = netsim.run(tmp_path / rows[-1]["run"] / "scenario.toml", out=False)
    assert repeat.summary["objective"] == float(rows[-1]["objective"])

    slow, right, wild = result.trials[:3]
    assert [trial["chosen"] for trial in (slow, right, wild)] == [False, True, False]
    assert (slow["method.step"], wild["status"]) == (pytest.approx(right["method.step"] / 10), "diverged")

    report = (tmp_path / "report.html").read_text("utf-8")
    assert rows[0]["method"] == "'=1+1 <i>" and "<i>" not in report and report.count("<svg") == 3
    assert (tmp_path / "figures/cost.1.pdf").read_bytes().startswith(b"%PDF")
    assert float(read(tmp_path / "curves.csv")[-1]["objective"]) == float(rows[-1]["objective"])

    in_this_process()
    monkeypatch.setattr(store, "_KEPT_BYTES", 0)
    stamps = {file: file.stat().st_mtime_ns for file in tmp_path.glob("runs/*/summary.json")}
    (damaged := tmp_path / rows[0]["run"] / "summary.json").write_text("{")
    again = run_sweep(sweep | {"figures": ONE_FIGURE}, tmp_path, jobs=1, progress=False)
    assert [file for file, stamp in stamps.items() if file.stat().st_mtime_ns != stamp] == [damaged]
    assert [row["objective"] for row in again.rows] == [row["objective"] for row in result.rows]


def test_failed_runs_do_not_end_a_sweep_and_run_again_once_mended(base, tmp_path, in_this_process):
    (code := tmp_path / "mine.py").write_text(TROUBLEMAKERS)
    methods = [f"{code}:Dies", f"{code}:Raises", {"name": "nids", "step": -1.0}, "nids"]
    sweep = {"base": base, "methods": methods, "figures": ONE_FIGURE}
    result = run_sweep(sweep, tmp_path / "out", jobs=1, progress=False)
    assert [row["status"] for row in result.rows] == ["failed", "failed", "refused", "converged"]
    assert result.exit_code == 1
    assert "&lt;b&gt;out of ideas" in (tmp_path / "out/report.html").read_text("utf-8")

    in_this_process()
    code.write_text(TROUBLEMAKERS.replace("os._exit(3)", "await agent.mix(x=self.x)"))
    assert run_sweep(sweep, tmp_path / "out", jobs=1, progress=False).rows[0]["status"] == "finished"


def test_curves_line_up_runs_that_measure_different_things(base, tmp_path, in_this_process):
    in_this_process()
    cases = {"objective": {"plain": {}, "classes": {"problem.objective": "logistic"}}}
    sweep = {"base": base, "set": {"stop.iterations": 4}, "cases": cases, "figures": ONE_FIGURE}
    run_sweep(sweep, tmp_path, progress=False)
    curves = read(tmp_path / "curves.csv")
    alone = netsim.run(base, set={"stop.iterations": 4, "problem.objective": "logistic"}, out=False).metrics
    assert [row["objective"] for row in curves] == ["plain"] * 3 + ["classes"] * 3
    assert [row["train_accuracy"] for row in curves[:3]] == [""] * 3
    for column in ("iteration", "train_accuracy", "consensus_error"):
        assert [float(row[column]) for row in curves[3:]] == alone[column].tolist()


def test_a_worker_loads_no_plotting_library():
    code = "import sys, netsim.sweep.pools; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def record(status, **columns):
    return Record({"status": status}, np.rec.fromarrays(list(columns.values()), names=list(columns)))


def test_tuning_prefers_the_cheapest_to_converge_and_then_the_best_answer():
    near = record("finished", gradients=[5], objective=[1e-9], test_accuracy=[0.5])
    far = record("finished", gradients=[5], objective=[1.0], test_accuracy=[0.9])
    wild = record("diverged", gradients=[1], objective=[0.0])
    slow, quick = (record("converged", gradients=[n], objective=[1e-3]) for n in (90, 80))
    assert best([wild, near, slow, quick], Tuning()) == 3
    assert best([wild, far, near], Tuning()) == 2
    assert best([wild, near, far], Tuning(metric="test_accuracy")) == 2
    swinging = record("finished", suboptimality=[1e-5], consensus_error=[0.1])
    steady = record("finished", suboptimality=[4e-5], consensus_error=[1e-5])
    assert best([swinging, steady], Tuning()) == 1


def test_a_band_spans_the_seeds_around_their_median():
    seeds = [
        record("finished", rounds=x, objective=10.0 ** (-rate * np.array(x)))
        for rate, x in ((1, [0, 1, 4]), (2, [0, 2, 4]), (3, [0, 4]))
    ]
    curve = figures._over_seeds("", seeds, "rounds", "objective")
    np.testing.assert_allclose(
        np.log10([curve.band[0], curve.y, curve.band[1]]), -np.outer([3, 2, 1], [0, 1, 2, 4]), atol=1e-12
    )


def test_on_dask_a_run_that_kills_its_worker_fails_alone_and_the_rest_are_as_ever(base, tmp_path):
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    import dask

    (code := tmp_path / "mine.py").write_text(TROUBLEMAKERS)
    sweep = {"base": base, "methods": [f"{code}:Dies", "nids", "mudag", "diging"], "figures": ONE_FIGURE}
    settings = dask.config.set({"distributed.scheduler.allowed-failures": 0})
    one_worker = {"n_workers": 1, "threads_per_worker": 1, "local_directory": tmp_path / "dask"}
    # A cluster sets variables in the process that starts it.
    with settings, patch.dict(os.environ), distributed.LocalCluster(**one_worker, **ON_LOOPBACK) as cluster:
        rows = run_sweep(sweep, tmp_path / "out", scheduler=cluster.scheduler_address, progress=False).rows
    assert (rows[0]["status"], rows[0]["message"]) == ("failed", pools._DIED)
    alone = [netsim.run(base, set={"method.name": name}, out=False) for name in sweep["methods"][1:]]
    assert [row["objective"] for row in rows[1:]] == [run.summary["objective"] for run in alone]


def test_losing_the_scheduler_midway_is_one_error(base, monkeypatch):
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    client_class, clients = distributed.Client, []
    monkeypatch.setattr(
        distributed, "Client", lambda *a, **k: clients.append(client_class(*a, **k)) or clients[0]
    )
    cluster = distributed.LocalCluster(n_workers=1, processes=False, protocol="tcp://", **ON_LOOPBACK)
    with cluster, pools.dask_pool(cluster.scheduler_address, 1) as pool:
        results = pool([Task(base, {})] * 2)
        assert next(results)[1].summary["status"] == "converged"
        # How long the client tries to reconnect.
        monkeypatch.setattr(clients[0], "_timeout", 0.1)
        cluster.close()
        with pytest.raises(ConnectionError, match="is gone"):
            next(results)


def test_a_scheduler_that_is_gone_is_bad_input(base, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    monkeypatch.setattr(pools, "WORKER_SECONDS", 0.2)
    with distributed.LocalCluster(n_workers=0, **ON_LOOPBACK) as cluster:
        address = cluster.scheduler_address
        with pytest.raises(netsim.ScenarioError, match="it has no workers"):
            run_sweep({"base": base}, tmp_path, scheduler=address)
    monkeypatch.setattr(pools, "CONNECT_SECONDS", 0.2)
    with pytest.raises(netsim.ScenarioError, match="no Dask scheduler answers"):
        run_sweep({"base": base}, tmp_path, scheduler=address)


def test_a_data_folder_is_found_beside_the_sweep_and_an_edit_in_it_counts(
    tmp_path, monkeypatch, in_this_process
):
    in_this_process()
    for home, value in (("project", 1), ("elsewhere", 50)):
        (tmp_path / home / "shards").mkdir(parents=True)
        for agent in range(2):
            (tmp_path / home / f"shards/{agent}.csv").write_text(f"a,y\n1,{value}\n1,{value}\n")
    (source := tmp_path / "project/mine.sweep.toml").write_text(
        'figures = [{ x = "rounds" }]\n[base]\nengine = "array"\nstop.iterations = 1\nmethod.name = "nids"\n'
        'topology = { kind = "ring", agents = 2 }\n'
        'problem = { objective = "least-squares", data = "shards", l2 = 1.0 }\n'
    )
    monkeypatch.chdir(tmp_path / "elsewhere")

    def optimum():
        return run_sweep(source, tmp_path / "out", jobs=1, progress=False).rows[0]["optimum"]

    # The least of (x - y)^2/2 + x^2/2 is y^2/4.
    assert optimum() == pytest.approx(1 / 4)
    for shard in (tmp_path / "project/shards").iterdir():
        shard.write_text("a,y\n1,2\n1,2\n")
    assert optimum() == pytest.approx(1)


def test_a_run_whose_file_changes_meanwhile_fails_and_the_others_are_kept(base, tmp_path, in_this_process):
    in_this_process()
    (code := tmp_path / "mine.py").write_text(
        TROUBLEMAKERS.replace("os._exit(3)", "open(__file__, 'a').write('#')")
    )
    sweep = {"base": base, "methods": ["nids", f"{code}:Dies"], "figures": ONE_FIGURE}
    kept, outdated = run_sweep(sweep, tmp_path / "out", jobs=1, progress=False).rows
    assert (kept["status"], outdated["status"]) == ("converged", "failed")
    assert "changed during the sweep" in outdated["message"]
