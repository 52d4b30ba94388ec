import subprocess
import sys
import tomllib
from pathlib import Path

import msgpack
import numpy as np
import pytest
import tomli_w
from pydantic import ValidationError
from scipy import sparse
from scipy.optimize import approx_fprime
from support import data_file
from threadpoolctl import threadpool_limits

from netsim import Objective, ScenarioError
from netsim.problem import build_problem
from netsim.scenario.problem import ProblemSettings

OWN_OBJECTIVE = """
import numpy as np
import netsim

class Scaled(netsim.Objective):
    weight = 1.0

    def loss(self, x, features, labels):
        return self.weight * np.mean((features @ x - labels) ** 2) / 2

    def loss_gradient(self, x, features, labels):
        return self.weight * features.T @ (features @ x - labels) / len(labels)

class Bounded(Scaled):
    def smoothness(self, features, labels):
        return self.weight * (features**2).sum() / len(labels)

    def convexity(self, features, labels):
        return 0.0
"""


def build(agents=4, seed=0, **settings):
    return build_problem(ProblemSettings(**settings), agents, seed)


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own.py").write_text(OWN_OBJECTIVE)
    return tmp_path / "own.py"


@pytest.mark.parametrize(
    ("data", "rows", "l2", "l1", "optimum"),
    [
        ("a9a", 325, 1e-3, 0, 0.333303210324775),
        ("a9a", 325, [-0.01] * 99 + [1], 0, 0.324456570219512),
        ("a9a", 325, 1e-3, 1e-4, 0.335986596225289),
        ("w8a", 497, 1e-3, 1e-4, 0.192379863116583),
    ],
)
def test_known_optima_on_real_data(data, rows, l2, l1, optimum):
    data_file(data)
    with threadpool_limits(1):  # BLAS's threads wait long for each other on a busy machine
        problem = build(100, data=data, split="contiguous", rows_per_agent=rows, l2=l2, l1=l1)
    assert problem.optimum == pytest.approx(optimum, abs=2e-15)
    assert problem.mu_global == pytest.approx(np.mean(l2))
    assert data != "a9a" or problem.L_global - problem.mu_global == pytest.approx(1.572052, abs=1e-6)


def test_a_small_set_up_imports_only_the_libraries_that_it_needs(tmp_path):
    (tmp_path / "net.txt").write_text("0 1\n1 2\n")
    (tmp_path / "rows.csv").write_text("1,0\n2,1\n" * 3)
    (tmp_path / "rows.svm").write_text("0 1:1\n1 1:2\n" * 3)
    script = """
import sys
from netsim.problem import build_problem
from netsim.scenario.problem import ProblemSettings
from netsim.scenario.topology import TopologySettings
from netsim.topology.build import build_graph
for keys in [{"file": "net.txt"}, {"kind": "erdos-renyi", "agents": 3}, {"kind": "geometric", "agents": 3}]:
    assert build_graph(TopologySettings(**keys), 0).agents == 3
for keys in [{}, {"data": "rows.csv"}, {"objective": "average", "rows": 9}, {"data": "rows.svm"}]:
    build_problem(ProblemSettings(l2=1.0, **keys), 3, 0)
    print([name for name in ("scipy", "networkx", "sklearn") if name in sys.modules])
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.split() == ["[]", "[]", "[]", "['scipy']"]


def test_singular_least_squares_has_an_optimum_but_no_one_minimizer():
    rng = np.random.default_rng(0)
    features, labels = np.tile(rng.normal(size=(20, 3)), 2), rng.normal(size=20)
    problem = build(objective="least-squares", data=(features, labels))
    best = np.linalg.lstsq(features, labels)[0]
    assert problem.optimum == pytest.approx(np.mean((features @ best - labels) ** 2) / 2, abs=1e-14)
    assert problem.minimizer is None and problem.mu_global == 0


@pytest.mark.parametrize("objective", ["logistic", "softmax"])
@pytest.mark.parametrize("rows", [slice(2), slice(4)], ids=["wholly", "in part"])
def test_separable_data_without_l2_has_no_optimum(objective, rows):
    features, labels = np.array([[1.0, 0], [-2, 0], [0, 1], [0, 1]]), np.array([1, -1, 1, -1])
    problem = build(2, objective=objective, data=(features[rows], labels[rows]))
    assert problem.optimum is None and "separated" in problem.notes[-1]
    assert set(problem.measure(problem.x0)) == {"objective", "gradient_norm", "train_accuracy"}


def test_overlapping_classes_without_l2_have_the_closed_form_optimum():
    problem = build(data=(np.ones((4, 1)), [1, 1, 1, -1]))
    assert problem.optimum == pytest.approx(-0.75 * np.log(0.75) - 0.25 * np.log(0.25), abs=1e-15)


def test_agents_count_equally_whatever_their_rows():
    values = [np.array([[1.0, 0], [3, 0], [5, 6]]), np.array([[-1.0, 4]])]
    problem = build(2, objective="average", data=values)
    assert problem.x0.tolist() == [[3, 2], [-1, 4]] and problem.minimizer.tolist() == [1, 3]
    assert problem.measure(np.array([1.0, 4])) == {"objective": 3, "suboptimality": 0.5}
    assert problem.objective(np.array([1])).gradient(np.zeros((1, 2))).tolist() == [[1, -4]]


@pytest.mark.parametrize("values", [[3, 1, 8], np.array([3, 1, 8]), [[3], [1], [8]]])
def test_a_value_for_each_agent_stays_with_it(values):
    problem = build(3, objective="average", data=values, l2=1.0, l1=1.0)
    assert problem.x0.tolist() == [[3], [1], [8]] and problem.minimizer.tolist() == [1.5]


def test_a_small_error_is_measured_beside_a_large_optimum():
    problem = build(5, objective="average", dimension=200_000, dtype="float32")
    assert problem.x0.dtype == problem.objective(np.arange(5)).gradient(problem.x0).dtype == np.float32
    assert problem.measure(problem.minimizer + 1e-10)["suboptimality"] == pytest.approx(
        1e-15, rel=1e-3, abs=0
    )


def test_the_survivors_have_their_own_optimum():
    problem = build(objective="average", data=[0, 10, 2, 7]).restricted(np.array([0, 2]))
    assert (problem.minimizer.tolist(), problem.optimum, problem.x0.tolist()) == ([1], 0.5, [[0], [2]])


def test_the_gradient_mapping_vanishes_at_a_minimizer_with_l1():
    problem = build_problem(ProblemSettings(l2=0.01, l1=0.05), 4, 0, gradient_norm=True)
    assert (problem.minimizer == 0).any()
    assert (
        problem.measure(problem.minimizer)["gradient_norm"]
        < 1e-10
        < problem.measure(problem.x0)["gradient_norm"]
    )


def test_accuracy_is_measured_on_both_sets():
    train, test = (np.array([[1.0], [2], [-1], [3]]), [4, 4, 2, 2]), (np.array([[1.0], [1], [1]]), [4, 2, 2])
    figures = build(data=train, test_data=test, l2=0.1).measure(np.ones(1))
    assert (figures["train_accuracy"], figures["test_accuracy"]) == (3 / 4, 1 / 3)


def test_a_users_objective_agrees_with_the_bundled_one(own):
    common = {"rows_per_agent": 8, "dimension": 3}
    theirs = build(objective=f"{own}:Bounded", parameters={"weight": 2}, l2=0.2, l1=0.1, **common)
    ours = build(objective="least-squares", l2=0.1, l1=0.05, **common)
    assert theirs.optimum == pytest.approx(2 * ours.optimum, abs=1e-14)
    assert theirs.L_global >= 2 * ours.L_global
    ids, x, rows = np.array([1, 3]), np.ones((2, 3)), np.array([[0, 5], [2, 2]])
    held = theirs.objective_class(theirs.shards(ids), **msgpack.unpackb(msgpack.packb(theirs.options)))
    np.testing.assert_allclose(held.gradient(x), 2 * ours.objective(ids).gradient(x))
    np.testing.assert_allclose(
        held.batch_gradient(x, rows, ids), 2 * ours.objective(ids).batch_gradient(x, rows, ids)
    )


def test_a_users_objective_needs_no_constants(own):
    problem = build(objective=f"{own}:Scaled")
    assert np.isnan(problem.L_global) and problem.optimum is None
    assert set(problem.measure(problem.x0)) == {"objective", "gradient_norm"}
    with pytest.raises(ScenarioError, match="Did you mean 'weight'"):
        build(objective=f"{own}:Scaled", parameters={"wieght": 2})


def test_a_slip_in_a_users_objective_shows_before_the_run():
    class Broken(Objective):
        def loss(self, x, features, labels):
            return x[99]

    with pytest.raises(ScenarioError, match=r"(?s)Broken failed.*return x\[99\].*IndexError"):
        build(objective=Broken)


def test_a_stored_problem_is_the_same_problem(tmp_path, own):
    rng = np.random.default_rng(0)
    parts = [(sparse.csr_array(rng.random((n, 3)).round()), ["a", "b"] * (n // 2)) for n in (4, 6)]
    settings = ProblemSettings(
        objective=f"{own}:Bounded", data=parts, test_data=parts[0], x0=rng.random((2, 3)), l2=np.ones(2)
    )
    table = tomllib.loads(tomli_w.dumps(settings.stored(tmp_path)))
    assert (table["data"], table["objective"]) == ("data.npz", f"{own}:Bounded")
    first = build_problem(settings, 2, 0)
    again = build_problem(ProblemSettings.model_validate(table, context={"base": tmp_path}), 2, 0)
    assert (first.x0 == again.x0).all() and first.measure(first.x0[1]) == again.measure(again.x0[1])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"l2": [-1, 0.1, 0.1, 0.1]}, "without bound"),
        ({"objective": "least-squares", "l2": -5}, "without bound"),
        ({"objective": "average", "l2": -1}, "without bound"),
        ({"l2": [1, 2]}, "2 values for 4 agents"),
        ({"x0": [1, 2]}, "x0 has shape"),
        ({"x0": float("nan")}, "NaN"),
        ({"objective": "logistc"}, "Did you mean 'logistic'"),
        ({"objective": dict}, "subclass of netsim.Objective"),
        ({"parameters": {"size": 1}}, "no parameter 'size'"),
        ({"data": "digit"}, "Did you mean 'digits'"),
        ({"data": "absent.csv"}, "there is no file"),
        ({"rows": 8, "rows_per_agent": 2}, "not both"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises((ScenarioError, ValidationError), match=message):
        build(**settings)


def test_the_manuals_objective_has_the_gradient_of_its_loss(tmp_path):
    manual = (Path(__file__).parents[1] / "docs/data.md").read_text(encoding="utf-8")
    (tmp_path / "huber.py").write_text(manual.partition("```python")[2].partition("```")[0])
    problem = build(objective=f"{tmp_path}/huber.py:Huber", parameters={"delta": 0.5}, l2=0.1)
    x = np.linspace(-1, 1, 10)
    expected = approx_fprime(x, lambda point: problem.measure(point)["objective"])
    gradients = problem.objective(np.arange(4)).gradient(np.tile(x, (4, 1)))
    np.testing.assert_allclose(gradients.mean(axis=0), expected, atol=1e-6)
