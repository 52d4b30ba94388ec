import shutil
import string
import sys
import tomllib

import numpy as np
import pytest
import yaml
from cluster_support import write_scenario

import netsim
from netsim.cluster.compose import write_project

METHOD = """
import netsim
from steps.small import STEP

class Descent(netsim.Method):
    async def iterate(self, agent):
        self.x = await agent.mix(x=self.x) - STEP * agent.gradient(self.x)
"""


def services_of(folder, file="compose.yaml"):
    """As Compose reads them. A $ that was not escaped raises."""
    text = (folder / file).read_text()
    return yaml.safe_load(string.Template(text).substitute())["services"]


def test_the_project_repeats_the_run_without_the_users_files(tmp_path, monkeypatch):
    home, rng = tmp_path / "home", np.random.default_rng(0)
    for folder in ("steps", "shards"):
        (home / folder).mkdir(parents=True)
    for agent in range(3):
        np.savetxt(home / "shards" / f"{agent}.csv", rng.normal(size=(9, 4)), delimiter=",")
    np.save(home / "start.npy", rng.normal(size=3))
    (home / "graph.txt").write_text("0 1\n1 2\n")
    (home / "link.trace").write_text("1\n3\n4\n")
    (home / "own.py").write_text(METHOD)
    (home / "steps" / "small.py").write_text("STEP = 0.05\n")
    (home / "private.py").write_text("PASSWORD = 1\n")
    scenario = {
        "topology": {"file": "graph.txt"},
        "problem": {"objective": "least-squares", "data": "shards", "x0": "start.npy"},
        "method": {"name": "own.py:Descent"},
        "network": {"trace": "link.trace"},
        "stop": {"iterations": 10},
    }
    file = write_scenario(home / "mine.toml", scenario)
    expected = netsim.run(file, engine="discrete", out=False)
    assert write_project(str(file), tmp_path / "project", None, "netsim", {}) == 3

    shutil.rmtree(home)
    moved = (tmp_path / "project").rename(tmp_path / "moved")
    for module in ("steps", "steps.small"):
        monkeypatch.delitem(sys.modules, module)
    again = netsim.run(moved / "inputs" / "mine.toml", engine="discrete", out=False)
    np.testing.assert_array_equal(again.x, expected.x)
    assert again.summary["network_seconds"] == expected.summary["network_seconds"] > 0
    assert not list(moved.rglob("private.py"))


def test_workers_get_only_their_own_key_and_the_project_holds_none(tmp_path):
    folder = tmp_path / "it's $HOME: {a, b} #1"
    write_project("quickstart", folder, "3", None, {})
    services = services_of(folder)
    coordinator = services.pop("coordinator")
    assert coordinator["command"][1] == str(folder / "inputs" / "quickstart.toml")
    assert list(services) == ["worker-0", "worker-1", "worker-2"]
    stack = services_of(folder, "stack.yaml")
    for name, service in services.items():
        assert service["volumes"] == [f"{name}:/keys/{name}", "coordinator:/keys/coordinator:ro"]
        assert f"{name}:/keys/{name}:ro" in coordinator["volumes"]
        assert [secret["source"] for secret in stack[name]["secrets"]] == [name]
        assert "ports" not in service
        assert not {"volumes", "ports"} & stack[name].keys()
        assert service["user"].partition(":")[0] not in ("0", coordinator["user"].partition(":")[0])
    assert not list(folder.rglob("*.key"))
    project = tomllib.loads((folder / "image" / "pyproject.toml").read_text())["project"]
    assert any(name.startswith("pyzmq") for name in project["dependencies"])


def test_the_scenarios_own_workers_are_the_default(tmp_path):
    assert write_project("quickstart", tmp_path, None, "netsim", {"workers": 2}) == 2
    assert len(services_of(tmp_path)) == 3
    with pytest.raises(netsim.ScenarioError, match=r"already holds compose\.yaml"):
        write_project("quickstart", tmp_path, None, "netsim", {})


@pytest.mark.parametrize(
    ("workers", "image", "changes", "message"),
    [
        ("0", None, {}, "workers"),
        (None, "a\nb: c", {}, "--image"),
        (None, None, {"method.name": "mudga"}, "mudag"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, workers, image, changes, message):
    with pytest.raises(netsim.ScenarioError, match=message):
        write_project("quickstart", tmp_path / "project", workers, image, changes)
    assert not list(tmp_path.iterdir())
