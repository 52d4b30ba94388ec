import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import netsim
from netsim.cli import app
from netsim.scenario.files import bundled

SCENARIO = """\
[topology]
kind = "ring"
agents = 4

[problem]
objective = "least-squares"
dimension = 3
l2 = 0.1

[method]
name = "mudag"

[stop]
suboptimality = 1e-9
"""
LOUD = """\
import netsim

class Loud(netsim.Method):
    async def start(self, agent):
        print("not JSON", flush=True)
        self.x = agent.x0

    async def iterate(self, agent):
        await agent.mix(x=self.x)
"""


@pytest.fixture(autouse=True)
def beside_a_scenario(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.toml").write_text(SCENARIO)
    Path("islands.edges").write_text("0 1\n2 3\n")
    Path("three.csv").write_text("1,2,0\n3,4,1\n5,6,1\n")
    Path("holes.csv").write_text("1,2,0\n3,nan,1\n5,6,1\n7,8,0\n")


def command(*arguments, changes=()):
    return CliRunner().invoke(app, [*arguments, *(f"--set={c}" for c in changes)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (["network.latancy=5ms"], "Did you mean 'latency'"),
        (["network.loss=150%"], "network.loss"),
        (["network.latency=20"], "has no unit"),
        (['topology={file="islands.edges"}'], "largest_component"),
        (["problem.data=three.csv", "problem.dimension="], "more agents (4) than rows (3)"),
        (["problem.data=holes.csv", "problem.dimension="], "holes.csv"),
        (["problem.data=gone.csv"], "there is no file"),
        (["problem.l1=0.1"], "l1"),
        (["method.stepp=0.1"], "Did you mean 'step'"),
        (["expect.speed=1"], "not a figure"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(changes, cause):
    result = command("run", "mine.toml", changes=changes)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert result.stderr.startswith("Error: mine.toml: ")
    assert cause in result.stderr
    assert not Path("runs").exists()


@pytest.mark.parametrize("agents", [1, 2])
def test_one_and_two_agents_converge(agents):
    result = command("run", "mine.toml", "--json", changes=[f"topology.agents={agents}"])
    summary = json.loads(result.stdout)
    assert (result.exit_code, summary["status"], summary["agents"]) == (0, "converged", agents)
    assert summary["suboptimality"] <= 1e-9
    assert "Converged" in Path(summary["folder"], "report.html").read_text("utf-8")


def test_a_diverging_run_stops_early_and_says_what_to_change():
    result = command("run", "mine.toml", "--out", "wild", changes=["method={name='diging', step=50}"])
    assert result.exit_code == 1
    assert result.stdout.startswith("Diverged")
    assert "method.step" in result.stdout
    assert json.loads(Path("wild/summary.json").read_text())["iterations"] < 200


def test_a_missed_expectation_fails_a_converged_run():
    result = command("run", "mine.toml", "--engine", "sim", changes=["expect.iterations=< 2"])
    assert result.exit_code == 1
    assert result.stdout.startswith("Converged")
    assert "Not as expected: iterations is" in result.stdout


def test_sigterm_gives_an_interrupted_summary_as_pure_json():
    endless = ["--set", "stop={iterations=1000000000}", "--set", "network.latency=1ms"]
    Path("loud.py").write_text(LOUD)
    loud = ["--set", "method.name=loud.py:Loud", "--workers", "2"]
    arguments = [sys.executable, "-m", "netsim", "run", "mine.toml", "--json", *endless, *loud]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            next(line for line in process.stderr if "iteration 0" in line)
            process.send_signal(signal.SIGTERM)
            printed, _ = process.communicate(timeout=120)
        finally:
            process.kill()
    assert (process.returncode, json.loads(printed)["status"]) == (130, "interrupted")


def test_check_gives_the_spectrum_and_runs_nothing():
    # A ring of 4 has Laplacian eigenvalues 0, 2, 2 and 4.
    assert json.loads(command("check", "mine.toml", "--json").stdout)["spectral_gap"] == pytest.approx(0.5)
    assert "gap 0.5" in command("check", "mine.toml").stdout
    assert not Path("runs").exists()


def test_the_quickstart_converges_despite_loss():
    summary = netsim.run("quickstart", engine="sim", out=False).summary
    assert summary["status"] == "converged"
    assert summary["messages"]["lost"] > 0


def test_list_names_what_a_scenario_can_use():
    lists = json.loads(command("list", "--json").stdout)
    assert lists["scenarios"].keys() == bundled().keys()
    for group, name in {"methods": "mudag", "topologies": "ring", "data": "a9a", "profiles": "lte"}.items():
        assert lists[group][name]
    assert command("list", "method").stderr.endswith("Did you mean 'methods'?\n")


def test_the_schema_describes_files_as_they_are_written():
    sync = json.loads(command("schema").stdout)["$defs"]["Sync"]
    assert (sync["additionalProperties"], sync["properties"]["peer_timeout"]["default"]) == (False, "30s")
    assert "default" not in sync["properties"]["deadline"]


def test_the_shell_completes_scenario_names():
    shell = {"_NETSIM_COMPLETE": "complete_bash", "COMP_WORDS": "netsim run quicks", "COMP_CWORD": "2"}
    done = subprocess.run([sys.executable, "-m", "netsim"], env=shell, capture_output=True, text=True)
    assert done.stdout.split() == ["quickstart"]


def test_help_loads_no_heavy_library():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "netsim", "--help"], capture_output=True)
    assert b"netsim run quickstart" in done.stdout
    assert not [name for name in (b"numpy", b"pydantic", b"matplotlib") if name in done.stderr]
