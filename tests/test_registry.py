import sys

import numpy as np
import pytest
from support import run, scenario

from netsim import ScenarioError, registry

SQUARES = """
import netsim

class Squares(netsim.Objective):
    label_kind = "values"

    def loss(self, x, features, labels):
        return ((features @ x - labels) ** 2).mean() / 2

    def loss_gradient(self, x, features, labels):
        return features.T @ (features @ x - labels) / len(labels)
"""


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    (record := tmp_path / "my_losses-1.0.dist-info").mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: my-losses\nVersion: 1.0\n")
    entries = "[netsim.objectives]\nMy_Squares = my_losses:Squares\nbroken = my_losses:Gone\n"
    (record / "entry_points.txt").write_text(entries)
    (tmp_path / "my_losses.py").write_text(SQUARES)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("my_losses", None)


def fit(objective, **options):
    features = np.random.default_rng(0).normal(size=(40, 2))
    problem = {"objective": objective, "data": (features, features @ [1.0, -2.0])}
    return run(scenario(4, 150, problem=problem, method={"name": "nids", "step": 0.5}), **options)


@pytest.mark.parametrize("engine", ["array", "discrete", "zmq"])
def test_a_plug_in_objective_reaches_its_minimizer(plug_in, engine):
    np.testing.assert_allclose(fit("my-squares", engine=engine).x, [[1, -2]] * 4, atol=1e-8)


def test_a_run_with_an_objective_class_repeats_from_its_folder(plug_in, tmp_path):
    first = fit(registry.find("objectives", "My_Squares", ""), out=tmp_path / "run")
    assert (run(first.folder).x == first.x).all()


def test_a_broken_plug_in_is_named_and_hides_no_other(plug_in):
    with pytest.warns(UserWarning, match="broken"):
        assert {"my-squares", "logistic"} <= registry.known("objectives").keys()
    with pytest.raises(ScenarioError, match=r"(?s)problem\.objective: the plug-in broken .*'Gone'"):
        fit("broken")


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("mine.py", r'"mine\.py:MyClass"'),
        ("mine:Mine", r'no module mine\. .*"mine\.py:Mine"'),
        (":", "cannot read"),
        ("os:", "cannot read"),
        pytest.param("x" * 5000, "is not known", id="long"),
    ],
)
def test_a_name_that_stands_for_nothing_gets_the_mend_in_one_line(name, said):
    with pytest.raises(ScenarioError, match=rf"^(?=.{{20,700}}\Z).*{said}"):
        run(scenario(method={"name": name}))
