import csv
import subprocess
import sys

import numpy as np
import pytest

import netsim
from netsim.sweep import figures, pools, run_sweep
from netsim.sweep.schema import Tuning
from netsim.sweep.task import Record
from netsim.sweep.tuning import best

ONE_FIGURE = [{"x": "rounds"}]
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


def test_a_sweep_tunes_then_gives_what_single_runs_give_and_resumes(base, tmp_path):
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

    stamps = {file: file.stat().st_mtime_ns for file in tmp_path.glob("runs/*/summary.json")}
    (damaged := tmp_path / rows[0]["run"] / "summary.json").write_text("{")
    again = run_sweep(sweep | {"figures": ONE_FIGURE}, tmp_path, jobs=1, progress=False)
    assert [file for file, stamp in stamps.items() if file.stat().st_mtime_ns != stamp] == [damaged]
    assert [row["objective"] for row in again.rows] == [row["objective"] for row in result.rows]


def test_failed_runs_do_not_end_a_sweep_and_run_again_once_mended(base, tmp_path):
    (code := tmp_path / "mine.py").write_text(TROUBLEMAKERS)
    methods = [f"{code}:Dies", f"{code}:Raises", {"name": "nids", "step": -1.0}, "nids"]
    sweep = {"base": base, "methods": methods, "figures": ONE_FIGURE}
    result = run_sweep(sweep, tmp_path / "out", jobs=1, progress=False)
    assert [row["status"] for row in result.rows] == ["failed", "failed", "refused", "converged"]
    assert result.exit_code == 1
    assert "&lt;b&gt;out of ideas" in (tmp_path / "out/report.html").read_text("utf-8")

    code.write_text(TROUBLEMAKERS.replace("os._exit(3)", "await agent.mix(x=self.x)"))
    assert run_sweep(sweep, tmp_path / "out", jobs=1, progress=False).rows[0]["status"] == "finished"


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


def test_a_sweep_on_a_dask_cluster_gives_the_same_table(base, tmp_path):
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    sweep = {"base": base, "seeds": [1, 2, 3, 4], "figures": ONE_FIGURE}
    with distributed.LocalCluster(
        n_workers=0, processes=True, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--nthreads=1", "--no-nanny"]
        command += ["--no-dashboard", "--host=127.0.0.1", f"--local-directory={tmp_path}"]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            rows = run_sweep(sweep, tmp_path / "out", scheduler=address, progress=False).rows
            assert cluster.scheduler.n_tasks == 4
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    alone = [netsim.run(base, set={"seed": seed}, out=False).summary["objective"] for seed in sweep["seeds"]]
    assert [row["objective"] for row in rows] == alone


def test_a_scheduler_that_is_gone_is_bad_input(base, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    monkeypatch.setattr(pools, "WORKER_SECONDS", 0.2)
    with distributed.LocalCluster(
        n_workers=0, processes=True, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        address = cluster.scheduler_address
        with pytest.raises(netsim.ScenarioError, match="it has no workers"):
            run_sweep({"base": base}, tmp_path, scheduler=address)
    monkeypatch.setattr(pools, "CONNECT_SECONDS", 0.2)
    with pytest.raises(netsim.ScenarioError, match="no Dask scheduler answers"):
        run_sweep({"base": base}, tmp_path, scheduler=address)


def test_a_data_folder_is_found_beside_the_sweep_and_an_edit_in_it_counts(tmp_path, monkeypatch):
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


def test_a_run_whose_file_changes_meanwhile_fails_and_the_others_are_kept(base, tmp_path):
    (code := tmp_path / "mine.py").write_text(
        TROUBLEMAKERS.replace("os._exit(3)", "open(__file__, 'a').write('#')")
    )
    sweep = {"base": base, "methods": ["nids", f"{code}:Dies"], "figures": ONE_FIGURE}
    kept, outdated = run_sweep(sweep, tmp_path / "out", jobs=1, progress=False).rows
    assert (kept["status"], outdated["status"]) == ("converged", "failed")
    assert "changed during the sweep" in outdated["message"]
