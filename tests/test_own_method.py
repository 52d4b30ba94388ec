"""A researcher's own method, brought in each way that people bring one."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tomli_w

import netsim
from netsim.testing import assert_run

ENGINES = ["array", "discrete", "zmq"]
SOURCE = """\
from dataclasses import dataclass
import netsim

@dataclass
class Mine(netsim.Method):
    rowwise = True
    step: float = 0.1

    async def start(self, agent):
        self.x = agent.x0
        self.s = self.g = agent.gradient(self.x)

    async def iterate(self, agent):
        wx, ws = await agent.mix(x=self.x, s=self.s)
        self.x = wx - self.step * self.s
        g = agent.gradient(self.x)
        self.s, self.g = ws + g - self.g, g
"""
FAULTY = SOURCE + "        if agent.iteration == 3 and 2 in agent.ids:\n            self.x = self.typo\n"
BASE = {"topology": {"kind": "ring", "agents": 4}, "problem": {"l2": 0.1}, "stop": {"iterations": 15}}


def scenario(name, **parameters):
    return BASE | {"method": {"name": name, **parameters}}


@pytest.fixture(scope="module")
def diging():
    return assert_run(scenario("diging", step=0.2), engine="array").x


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cell(source):
    names = {"__name__": "__main__"}
    exec(compile(source, "<cell>", "exec"), names)
    return names["Mine"]


@pytest.mark.parametrize("engine", ENGINES)
def test_a_file_beside_the_scenario_and_the_stored_run_repeats(engine, tmp_path, diging):
    folder = tmp_path / "my work"
    folder.mkdir()
    (folder / "mine.py").write_text(SOURCE)
    (folder / "run.toml").write_text(tomli_w.dumps(scenario("mine.py:Mine", step=0.2)))
    result = assert_run(
        "my work/run.toml", {"method": "Mine"}, engine=engine, out=engine == "array" and "out"
    )
    np.testing.assert_allclose(assert_run(result.folder).x if result.folder else result.x, diging, atol=1e-14)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("as_instance", [False, True], ids=["class", "instance"])
def test_a_method_from_a_notebook(engine, as_instance, diging):
    mine = cell(SOURCE)
    result = assert_run(scenario(mine(step=0.2)) if as_instance else scenario(mine, step=0.2), engine=engine)
    np.testing.assert_allclose(result.x, diging, atol=1e-14)


def test_a_script_without_a_main_guard_runs_once(tmp_path, diging):
    (tmp_path / "script.py").write_text(
        f"{SOURCE}\nfor engine in {ENGINES}:\n"
        f"    scenario = {BASE} | {{'method': {{'name': Mine(step=0.2)}}}}\n"
        "    print(netsim.run(scenario, engine=engine, workers=2, out=False).x.tolist())\n"
    )
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=120)
    assert done.stderr == ""
    np.testing.assert_allclose(list(map(json.loads, done.stdout.splitlines())), [diging] * 3, atol=1e-14)


@pytest.mark.parametrize("engine", ENGINES)
def test_an_installed_plug_in(engine, tmp_path, monkeypatch, diging):
    site = tmp_path / "site"
    (record := site / "my_plugin-1.0.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: my-plugin\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("[netsim.methods]\nmy-tracking = my_plugin:Mine\n")
    (site / "my_plugin.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(site)
    try:
        result = assert_run(scenario("my-tracking", step=0.2), engine=engine)
    finally:
        sys.modules.pop("my_plugin", None)
    np.testing.assert_allclose(result.x, diging, atol=1e-14)


@pytest.mark.parametrize("engine", ENGINES)
def test_an_exception_shows_the_users_own_line_and_the_agent(engine, tmp_path):
    (tmp_path / "mine.py").write_text(FAULTY)
    message = assert_run(scenario("mine.py:Mine"), {"status": "failed"}, engine=engine).summary["message"]
    assert ("The agents, all in one array," if engine == "array" else "Agent 2") in message
    assert "iteration 3" in message
    assert 'mine.py", line 19, in iterate\n    self.x = self.typo' in message
    assert message.count('File "') == 1


def test_a_syntax_error_is_refused_with_its_line(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE.replace("async def iterate(self, agent):", "async def iterate("))
    with pytest.raises(netsim.ScenarioError, match=r"(?s)mine\.py.*line 1\d.*SyntaxError"):
        netsim.run(scenario("mine.py:Mine"), out=False)
