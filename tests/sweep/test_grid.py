import re

import pytest

import netsim
from netsim.scenario.files import bundled
from netsim.sweep import run_sweep
from netsim.sweep.grid import load_sweep

SWEEP = """
base = "scenarios/base.toml"
seeds = [4, 5]
methods = ["nids", { name = "mudag", mixer = "chebyshev", set = { stop.iterations = 7 } }]

[grid]
topology.agents = [4, 6]
"network.loss" = ["0%", "5%"]

[cases.policy]
retransmit = { sync.deadline = "" }
own = { sync.on_missing = "self", problem.data = "rows.csv" }
"""
BASE = """
topology = { kind = "ring", agents = 3 }
problem = { data = "rows.csv" }
method = { name = "nids", step = 0.25 }
sync = { deadline = "5ms" }
"""


@pytest.fixture
def sweep_file(tmp_path, monkeypatch):
    for folder in ("", "scenarios", "elsewhere"):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "rows.csv").write_text("1,1\n")
    monkeypatch.chdir(tmp_path / "elsewhere")
    (tmp_path / "scenarios/base.toml").write_text(BASE)
    (tmp_path / "mine.sweep.toml").write_text(SWEEP, encoding="utf-8-sig", newline="\r\n")
    return tmp_path / "mine.sweep.toml"


def test_a_sweep_is_the_product_of_its_axes(sweep_file):
    sweep = load_sweep(sweep_file, {})
    assert (sweep.name, sweep.seeds, len(sweep.cells)) == ("mine", [4, 5], 16)
    first, last = sweep.cells[0].table, sweep.cells[-1].table
    assert (first["topology"]["agents"], first["network"], first["sync"]) == (4, {"loss": "0%"}, {})
    assert (last["topology"]["agents"], last["stop"]) == (6, {"iterations": 7})
    assert last["sync"] == {"deadline": "5ms", "on_missing": "self"}


def test_the_bases_parameters_stay_with_its_own_method(sweep_file):
    nids, mudag = (cell.table["method"] for cell in load_sweep(sweep_file, {}).cells[:2])
    assert (nids, mudag) == ({"name": "nids", "step": 0.25}, {"name": "mudag", "mixer": "chebyshev"})


def test_a_path_is_relative_to_the_file_that_holds_it(sweep_file, tmp_path):
    cells = load_sweep(sweep_file, {}).cells
    assert cells[0].table["problem"]["data"] == str(tmp_path / "scenarios/rows.csv")
    assert cells[-1].table["problem"]["data"] == str(tmp_path / "rows.csv")


def test_overrides_narrow_axes_and_win_over_the_file(sweep_file):
    overrides = {
        "topology.agents": 9,
        "policy": "own",
        "methods": ["nids"],
        "seed": 1,
        "sync.deadline": "9ms",
    }
    sweep = load_sweep(sweep_file, overrides)
    assert sweep.seeds == [1]
    assert [(c.table["topology"]["agents"], c.table["sync"]["deadline"]) for c in sweep.cells] == [
        (9, "9ms")
    ] * 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "format: the sweep is in format 2"),
        ({"seed": [1]}, "Did you mean 'seeds'"),
        ({"seeds": [1, 1]}, "seeds: 1 is there twice"),
        ({"seeds": [-1]}, "seeds: must be whole numbers from 0"),
        ({"grid": {"network.los": [0]}}, "with los 0, method nids: network.los: is not a known key"),
        ({"grid": {"network.loss": ["5%", "150%"]}}, "with loss 150%"),
        ({"grid": {"network.loss": []}}, "grid.network.loss: has no values"),
        ({"grid": {"seed": [1, 2]}}, "seeds = [...]"),
        ({"grid": {f"a{n}": list(range(100)) for n in range(9)}}, "past the limit of 100,000"),
        ({"methods": ["nid"]}, "Did you mean 'nids'"),
        ({"methods": ["nids", "nids"]}, "methods: nids is there twice"),
        ({"methods": [{"name": "nids", "tune": {"stp": ["1x", "2x"]}}]}, "Did you mean 'step'"),
        ({"figures": [{"x": "round"}]}, "figures.0.x: there is no 'round'"),
        ({"figures": [{"x": "rounds", "name": "../up"}]}, "figures.0.name"),
        ({"figures": [{"x": "rounds", "only": {"method": "dgd"}}]}, "only.method: there is no 'dgd'"),
        ({"set": {"method.name": netsim.Method}}, "file.py:Name"),
        ({"base": "nowhere.toml"}, "there is no such file"),
    ],
)
def test_a_bad_sweep_is_refused_before_anything_is_written(base, change, message, tmp_path):
    with pytest.raises(netsim.ScenarioError, match=re.escape(message)):
        run_sweep({"base": base} | change, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_folder_of_other_files_is_left_alone(base, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(netsim.ScenarioError, match="not a sweep's"):
        run_sweep({"base": base}, tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("name", bundled(sweeps=True))
def test_bundled_sweeps_are_valid(name):
    assert load_sweep(name, {}).settings.description
