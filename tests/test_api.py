import asyncio
import json
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pytest

import netsim
from netsim.output.folder import claim, read_run
from netsim.scenario.expect import NUMBERS

SMALL = {
    "engine": "discrete",
    "topology": {"kind": "ring", "agents": 4},
    "problem": {"objective": "least-squares", "dimension": 3, "l2": 0.1},
    "method": {"name": "diging"},
    "network": {"latency": "5ms", "jitter": "2ms", "loss": "10%"},
    "stop": {"iterations": 30},
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def python(code):
    command = [sys.executable, "script.py"]
    with open("script.py", "w") as file:
        file.write(f"SMALL = {SMALL!r}\n{textwrap.dedent(code)}")
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_the_folder_holds_the_result_and_repeats_the_run_from_elsewhere(tmp_path, monkeypatch):
    changes = {
        "events": [{"at": "20ms", "lasts": "30ms", "network": {"from": 0, "latency": "9ms"}}],
        "network.links": [{"between": [1, 2], "bandwidth": "1.5Mbit"}],
        "expect.messages.lost": {"min": 1},
    }
    first = netsim.run(SMALL, set=changes)
    assert (first.folder.parent, first.exit_code) == (tmp_path / "runs", 0)
    assert sorted(path.name for path in first.folder.iterdir()) == sorted(
        ["scenario.toml", "metrics.csv", "x.npy", "details.npz", "summary.json", "report.html"]
    )
    summary = json.loads((first.folder / "summary.json").read_text(), parse_constant=pytest.fail)
    assert summary == first.summary
    assert (summary["format"], summary["versions"]["netsim"]) == (1, netsim.__version__)
    assert np.array_equal(np.load(first.folder / "x.npy"), first.x)
    assert read_run(first.folder).metrics.tobytes() == first.metrics.tobytes()
    assert first.metrics["iteration"].tolist() == [0, 10, 20, 30]

    monkeypatch.chdir(tmp_path / "runs")
    again = netsim.run(first.folder / "scenario.toml", out=False)
    assert np.array_equal(again.x, first.x)
    for figure in ("network_seconds", "bytes", "messages", "faults", "expect"):
        assert again.summary[figure] == first.summary[figure]


def test_a_scripts_own_graph_data_and_method_are_stored_too(tmp_path):
    np.save("rows.npy", np.random.default_rng(0).normal(size=(20, 2)))
    python("""
        from dataclasses import dataclass
        import networkx as nx
        import numpy as np
        import netsim

        DAMPING = np.array([0.5, 0.25])

        def damped(gradient):
            return DAMPING * gradient

        @dataclass
        class Mine(netsim.Method):
            step: float = 0.1

            async def iterate(self, agent):
                (x,) = await agent.mix(x=self.x)
                self.x = x - self.step * damped(agent.gradient(self.x))

        x = np.load("rows.npy")
        tables = {
            "topology": {"graph": nx.path_graph("dbca")},
            "problem": {"objective": "least-squares", "data": (x, x @ [1, 2]), "x0": np.ones(2)},
            "method": {"name": Mine, "step": np.float64(0.3)},
        }
        netsim.run(SMALL | tables, out="first")
    """)
    for original in ("script.py", "rows.npy"):
        (tmp_path / original).unlink()
    (tmp_path / "first").rename("moved")
    again = netsim.run("moved", out=False)
    assert again.summary["status"] == "finished"
    assert np.array_equal(again.x, np.load("moved/x.npy"))


def test_least_squares_from_python_objects_finds_the_planted_solution():
    features = np.random.default_rng(0).normal(size=(60, 2))
    problem = {"objective": "least-squares", "data": (features, features @ [1.0, -2.0])}
    tables = {"topology": {"graph": nx.cycle_graph(3)}, "problem": problem, "stop": {"distance": 1e-7}}
    result = netsim.run(netsim.Scenario(**SMALL | tables), out=False)
    assert np.allclose(result.x, [1, -2], atol=1e-6)


def test_without_a_folder_nothing_is_written_or_plotted(tmp_path):
    code = "import sys, netsim; print(netsim.run(SMALL, out=False).folder, 'matplotlib' in sys.modules)"
    assert python(code) == "None False\n"
    assert [path.name for path in tmp_path.iterdir()] == ["script.py"]


def test_another_runs_folder_is_left_alone(tmp_path):
    (tmp_path / "summary.json").write_text("mine")
    with pytest.raises(netsim.ScenarioError, match="never overwrites"):
        netsim.run(SMALL, out=tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("summary.json", "mine")]


def test_a_users_file_is_not_overwritten_by_stored_data(tmp_path):
    (tmp_path / "x0.npy").write_text("mine")
    with pytest.raises(netsim.ScenarioError, match=r"already holds x0\.npy"):
        netsim.run(SMALL, out=tmp_path, set={"problem.x0": np.ones(3)})
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("x0.npy", "mine")]


def test_runs_that_start_together_never_share_a_folder(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: claim(None, "same"), range(16)))) == 16
        claims = [pool.submit(claim, tmp_path / "one", "") for _ in range(8)]
    assert sum(attempt.exception() is None for attempt in claims) == 1


def test_every_number_in_a_summary_can_be_expected():
    changes = {"events": [{"at_iteration": 5, "crash": [1]}], "network": None, "sync.deadline": "2ms"}
    summary = netsim.run(SMALL, engine="zmq", out=False, set=changes).summary
    groups = {key: held for key, held in summary.items() if isinstance(held, dict) and key != "targets"}
    flat = summary | {f"{group}.{key}": held for group in groups for key, held in groups[group].items()}
    numbers = {key for key, held in flat.items() if isinstance(held, int | float)}
    assert numbers - set(NUMBERS) == {"format", "exit_code"}


async def test_it_runs_where_an_event_loop_is_already_running():
    blocking = netsim.run(SMALL, engine="zmq", out=False, set={"network": None})
    threaded = await netsim.run_async(SMALL, engine="zmq", out=False, set={"network": None})
    assert blocking.summary["status"] == "finished"
    assert np.array_equal(blocking.x, threaded.x)


async def test_cancelling_leaves_a_complete_interrupted_run(tmp_path):
    endless = {"stop.iterations": 10**9, "measure.every": 1}
    task = asyncio.create_task(netsim.run_async(SMALL, engine="zmq", out="run", set=endless))
    metrics = tmp_path / "run/metrics.csv"
    async with asyncio.timeout(120):
        while not (metrics.exists() and metrics.read_text().count("\n") > 2):
            await asyncio.sleep(0.01)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    summary = read_run(tmp_path / "run").summary
    assert (summary["status"], summary["exit_code"]) == ("interrupted", 130)
