import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, logsumexp, softmax

from netsim.problem import build_problem
from netsim.scenario.problem import ProblemSettings
from netsim_agents.objectives import newton

# Each row's loss, and its derivative in the scores z.
FORMULAS = {
    "logistic": (lambda z, y: np.logaddexp(0, -y * z), lambda z, y: -y * expit(-y * z)),
    "sigmoid": (lambda z, y: expit(-y * z), lambda z, y: -y * expit(-y * z) * expit(y * z)),
    "least-squares": (lambda z, y: (z - y) ** 2 / 2, lambda z, y: z - y),
    "softmax": (
        lambda z, y: logsumexp(z, axis=1) - z[np.arange(len(y)), y],
        lambda z, y: softmax(z, axis=1) - np.eye(3)[y],
    ),
}
SIZES = {"even": [9] * 4, "two-sizes": [10, 10, 9], "uneven": [1, 7, 3, 12, 2, 30]}
every_loss = pytest.mark.parametrize("name", FORMULAS)
every_form = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


def make(name, sizes, form=np.asarray, columns=4, scale=1, seed=0, **settings):
    rng = np.random.default_rng(seed)
    labels = {"softmax": [0, 1, 2], "least-squares": [-1.5, 0.2, 3]}.get(name, [-1, 1])
    parts = [
        (rng.normal(size=(n, columns)) * (rng.random((n, columns)) < 0.5) * scale, rng.choice(labels, n))
        for n in sizes
    ]
    settings.setdefault("l2", np.linspace(-0.05, 0.15, len(sizes)))
    data = [(form(features), y) for features, y in parts]
    return build_problem(ProblemSettings(objective=name, data=data, **settings), len(sizes), 0), parts


def scores(name, features, x):
    return features @ (x.reshape(-1, 3) if name == "softmax" else x)


def gradient(name, features, labels, x, l2):
    return (features.T @ FORMULAS[name][1](scores(name, features, x), labels)).ravel() / len(labels) + l2 * x


def mean_gradient(name, problem, parts, x):
    return np.mean([gradient(name, *part, x, l2) for part, l2 in zip(parts, problem.everyone.l2)], axis=0)


@every_loss
@every_form
@pytest.mark.parametrize("sizes", SIZES.values(), ids=SIZES)
def test_gradients_match_the_formula_however_many_agents_are_held(name, form, sizes):
    problem, parts = make(name, sizes, form, optimum="unknown")
    rng, l2 = np.random.default_rng(1), problem.everyone.l2
    x = rng.normal(size=(len(sizes), problem.dimension))
    for ids in (np.arange(len(sizes)), np.array([1]), np.array([2, 0])):
        objective = problem.objective(ids)
        expected = [gradient(name, *parts[i], x[i], l2[i]) for i in ids]
        np.testing.assert_allclose(objective.gradient(x[ids]), expected, atol=1e-14)
        for _ in range(2):
            rows = rng.integers(0, np.array(sizes)[ids, None], (len(ids), 5))
            expected = [
                gradient(name, parts[i][0][r], parts[i][1][r], x[i], l2[i]) for i, r in zip(ids, rows)
            ]
            np.testing.assert_allclose(objective.batch_gradient(x[ids], rows, ids), expected, atol=1e-14)
            from_table = (
                objective.combine(objective.sample_slopes(x[ids], rows), rows) + objective.l2 * x[ids]
            )
            np.testing.assert_allclose(from_table, expected, atol=1e-14)
    losses = [FORMULAS[name][0](scores(name, features, x[0]), y).mean() for features, y in parts]
    figures = problem.measure(x[0])
    assert figures["objective"] == pytest.approx(np.mean(losses) + l2.mean() / 2 * x[0] @ x[0], abs=1e-14)
    assert figures["gradient_norm"] == pytest.approx(
        np.linalg.norm(mean_gradient(name, problem, parts, x[0]))
    )


@every_loss
@every_form
@pytest.mark.filterwarnings("error")
def test_huge_points_give_finite_gradients_in_the_precision_asked_for(name, form):
    problem, _ = make(name, SIZES["even"], form, dtype="float32")
    objective, x = problem.objective(np.arange(4)), np.full((4, problem.dimension), 1e30, np.float32)
    for result in (objective.gradient(x), objective.batch_gradient(-x, np.zeros((4, 2), int), None)):
        assert result.dtype == np.float32 and np.isfinite(result).all()
    assert np.isfinite(problem.measure(x[0])["objective"])


@every_form
@pytest.mark.parametrize("sizes", SIZES.values(), ids=SIZES)
def test_the_number_of_threads_changes_no_bit(form, sizes, monkeypatch):
    problem, _ = make("logistic", sizes, form)
    monkeypatch.setattr("netsim.threads._LEAST_WORK", 1)
    x, results = np.random.default_rng(0).normal(size=(len(sizes), 4)), set()
    for threads in "123":
        monkeypatch.setenv("NETSIM_THREADS", threads)
        objective = problem.objective(np.arange(len(sizes)))
        results |= {objective.gradient(x).tobytes() for _ in range(5)}
    assert len(results) == 1


@every_form
@pytest.mark.parametrize(
    ("name", "least", "most"),
    [
        ("logistic", 0, 1 / 4),
        ("softmax", 0, 1 / 2),
        ("least-squares", 1, 1),
        ("sigmoid", -(108**-0.5), 108**-0.5),
    ],
)
def test_constants_match_dense_eigenvalues(name, least, most, form):
    problem, parts = make(name, [12, 20, 31], form)
    grams, l2 = np.array([a.T @ a / len(a) for a, _ in parts]), problem.everyone.l2
    whole, local = np.linalg.eigvalsh(grams.mean(axis=0)), np.linalg.eigvalsh(grams)
    assert problem.L_global == pytest.approx(most * whole[-1] + l2.mean(), rel=1e-10)
    assert problem.mu_global == pytest.approx((least * whole).min() + l2.mean(), rel=1e-10)
    assert problem.L_local == pytest.approx((most * local[:, -1] + l2).max(), rel=1e-10)
    assert problem.mu_local == pytest.approx((least * local + l2[:, None]).min(), rel=1e-10)


@pytest.mark.parametrize("name", ["logistic", "least-squares", "softmax"])
@pytest.mark.parametrize("l1", [0, 0.003, 0.05, 1e4])
@pytest.mark.parametrize("small", [0, 1000], ids=["matrix-free", "dense"])
@pytest.mark.parametrize(("columns", "scale"), [(6, 1), (6, np.logspace(-2, 3, 6)), (50, 1)])
def test_the_minimizer_is_stationary(name, l1, small, columns, scale, monkeypatch):
    monkeypatch.setattr(newton, "_MOST_FORMED", small)
    problem, parts = make(name, [10, 20], columns=columns, scale=scale, l1=l1, l2=[-0.1, 0.102])
    x = problem.minimizer
    slope = mean_gradient(name, problem, parts, x)
    residual = np.where(x == 0, np.maximum(abs(slope) - l1, 0), slope + l1 * np.sign(x))
    assert np.abs(residual.reshape(columns, -1).T / scale).max() < 1e-9
    assert problem.measure(x)["suboptimality"] == 0


@every_form
def test_nearly_dependent_columns_have_the_closed_form_minimizer(form):
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(400, 300)).cumsum(axis=1), rng.normal(size=400)
    settings = ProblemSettings(objective="least-squares", data=(form(features), labels), l2=1e-6)
    expected = np.linalg.solve(features.T @ features / 400 + 1e-6 * np.eye(300), features.T @ labels / 400)
    np.testing.assert_allclose(build_problem(settings, 4, 0).minimizer, expected, atol=1e-8)


def test_shards_that_use_few_of_the_columns_have_their_own_constant():
    rng = np.random.default_rng(0)
    shards = [rng.normal(size=(5, 200)) * (rng.random((5, 200)) < share) for share in (0.02, 0, 0.05)]
    data = [(sparse.csr_array(shard), [1, -1, 1, -1, 1]) for shard in shards]
    for l2 in ([0.1, 0.1, 0.1], [0.1, 9, 0.1]):
        problem = build_problem(ProblemSettings(data=data, l2=l2), 3, 0)
        expected = max(np.linalg.norm(shard, 2) ** 2 / 20 + own for shard, own in zip(shards, l2))
        assert problem.L_local == pytest.approx(expected, rel=1e-10)
