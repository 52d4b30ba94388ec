"""The minibatch methods against their papers' algorithms, written out agent by agent or in matrix algebra."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse

import netsim
from netsim import registry
from netsim.randomness import Stream, address, uniform
from netsim.scenario.files import bundled
from netsim.sweep.grid import load_sweep
from netsim_agents.methods.adamdos import AdaMDOF, AdaMDOS

SEED, COLUMNS, BATCH, STEPS, STEP, L2 = 3, 4, 4, 25, 0.03, 0.02
SIZES = [7, 9, 6, 11, 8]
AGENTS = range(len(SIZES))
rng = np.random.default_rng(0)
FEATURES = [rng.standard_normal((n, COLUMNS)) * (rng.random((n, COLUMNS)) < 0.7) for n in SIZES]
LABELS = [rng.choice([-1.0, 1.0], n) for n in SIZES]
X0 = np.full((len(SIZES), COLUMNS), 0.3)
W = sum(np.roll(np.eye(len(SIZES)), shift, axis=0) for shift in (-1, 0, 1)) / 3
METHODS = ["adamdos", "adamdof", "dadam", "damsgrad", "dadagrad", "d-psgd", "d2", "gt-dsgd", "gt-hsgd"]
TRACKING = [name for name in METHODS if name not in ("dadam", "d-psgd")]
LOSSY = {"network.loss": "20%", "sync.deadline": "1ms"}


def run(name, settings=None, form=np.asarray, **parameters):
    scenario = {
        "seed": SEED,
        "engine": "array",
        "topology": {"kind": "ring", "agents": len(SIZES), "weights": "metropolis"},
        "problem": {
            "objective": "sigmoid",
            "data": [(form(a), y) for a, y in zip(FEATURES, LABELS)],
            "l2": L2,
            "x0": 0.3,
        },
        "method": {"name": name, "step": STEP, "batch": BATCH} | parameters,
        "stop": {"iterations": STEPS},
    }
    return netsim.run(scenario, set=settings, out=False)


def rows(i, draw, size=BATCH):
    """Agent i's minibatch, from its address."""
    return (uniform(address(SEED, Stream.MINIBATCH, i, draw), np.arange(size)) * SIZES[i]).astype(int)


def component(i, k, x, l2=L2):
    a, label = FEATURES[i][k], LABELS[i][k]
    e = math.exp(label * (a @ x))
    return -label * a * e / (1 + e) ** 2 + l2 * x


def gradient(i, x, batch):
    return np.mean([component(i, k, x) for k in batch], axis=0)


def G(X, draw, size=BATCH):
    return np.array([gradient(i, X[i], rows(i, draw, size)) for i in AGENTS])


def mixed(i, vectors):
    return sum(W[i, j] * vectors[j] for j in AGENTS)


def adam_like(varrho=0.9, rho=1e-3):
    a = [0 for _ in AGENTS]

    def matrix(i, x, old_x, batch):
        a[i] = varrho * a[i] + (1 - varrho) * gradient(i, x, batch) ** 2
        return np.diag(np.sqrt(a[i])) + rho * np.eye(COLUMNS)

    return matrix


def barzilai_borwein(rho):
    def matrix(i, x, old_x, batch):
        move, change = x - old_x, gradient(i, x, batch) - gradient(i, old_x, batch)
        return ((abs(move @ change) / (move @ move) if move.any() else 0) + rho) * np.eye(COLUMNS)

    return matrix


def algorithm_1(matrix, eta=0.9, beta=0.9, step=lambda t: STEP):
    x = old_x = list(X0)
    xi = [rows(i, 1) for i in AGENTS]
    u = [gradient(i, x[i], xi[i]) for i in AGENTS]
    w = [mixed(i, u) for i in AGENTS]
    for t in range(STEPS):
        A = [matrix(i, x[i], old_x[i], xi[i]) for i in AGENTS]
        proposed = [mixed(i, x) - step(t + 1) * np.linalg.solve(A[i], w[i]) for i in AGENTS]
        x, old_x = [x[i] + eta * (proposed[i] - x[i]) for i in AGENTS], x
        xi = [rows(i, t + 2) for i in AGENTS]
        new_u = [
            gradient(i, x[i], xi[i]) + (1 - beta) * (u[i] - gradient(i, old_x[i], xi[i])) for i in AGENTS
        ]
        w, u = [mixed(i, [w[j] + new_u[j] - u[j] for j in AGENTS]) for i in AGENTS], new_u
    return np.array(x)


def algorithm_2(matrix, eta=0.9, beta=0.9, l2_in_table=L2):
    x = old_x = list(X0)
    z = [np.zeros((n, COLUMNS)) for n in SIZES]
    u = w = [np.zeros(COLUMNS) for _ in AGENTS]
    for t in range(1, STEPS + 1):
        batches = [rows(i, t) for i in AGENTS]
        new_u = [
            np.mean([component(i, k, x[i]) - component(i, k, old_x[i]) for k in batches[i]], axis=0)
            + (1 - beta) * u[i]
            + beta * np.mean([component(i, k, old_x[i]) - z[i][k] for k in batches[i]], axis=0)
            + beta * z[i].mean(axis=0)
            for i in AGENTS
        ]
        w, u = [mixed(i, [w[j] + new_u[j] - u[j] for j in AGENTS]) for i in AGENTS], new_u
        A = [matrix(i, x[i], old_x[i], batches[i]) for i in AGENTS]
        proposed = [mixed(i, x) - STEP * np.linalg.solve(A[i], w[i]) for i in AGENTS]
        for i in AGENTS:
            for k in batches[i]:
                z[i][k] = component(i, k, x[i], l2_in_table)
        x, old_x = [x[i] + eta * (proposed[i] - x[i]) for i in AGENTS], x
    return np.array(x)


def assert_near(x, expected):
    assert np.abs(expected - X0).max() > 1e-2
    np.testing.assert_allclose(x, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("parameters", "matrix", "weights"),
    [
        ({}, adam_like, {}),
        ({"decay": 0.7, "rho": 0.01}, lambda: adam_like(0.7, 0.01), {"eta": 0.6, "beta": 0.2}),
        ({"matrix": "barzilai-borwein", "rho": 0.2}, lambda: barzilai_borwein(0.2), {"beta": 0.4}),
    ],
    ids=["paper", "other-weights", "barzilai-borwein"],
)
@pytest.mark.parametrize(
    ("name", "table", "algorithm"),
    [
        ("adamdos", {}, algorithm_1),
        ("adamdof", {"group": 1}, algorithm_2),
        ("adamdof", {}, lambda *given, **named: algorithm_2(*given, **named, l2_in_table=0)),
    ],
    ids=["adamdos", "adamdof-whole-table", "adamdof-slopes"],
)
def test_adamdos_and_adamdof_follow_the_paper(name, table, algorithm, parameters, matrix, weights, form):
    result = run(name, form=form, **table, **parameters, **weights)
    assert_near(result.x, algorithm(matrix(), **weights))
    assert result.metrics["drift"].max() < 1e-14


def test_adamdos_follows_its_schedule():
    result = run("adamdos", schedule="inverse", period=1)
    assert_near(result.x, algorithm_1(adam_like(), step=lambda t: STEP / t))


@pytest.mark.parametrize("name", ["adamdos", "adamdof", "dadam", "damsgrad", "dadagrad", "gt-hsgd"])
def test_rows_longer_than_a_block_give_the_same_iterates(name, monkeypatch):
    whole = run(name).x
    monkeypatch.setattr("netsim_agents.blocks._BLOCK", COLUMNS - 1)
    np.testing.assert_array_equal(run(name).x, whole)


def d_psgd(a):
    X = X0
    for t in itertools.count(1):
        yield (X := W @ X - a(t) * G(X, t))


def d2(a, W=W):
    X, old_X, old_descent = X0, X0, 0
    for t in itertools.count(1):
        descent = a(t) * G(X, t)
        X, old_X, old_descent = W @ (2 * X - old_X - descent + old_descent), X, descent
        yield X


def gt_dsgd(a):
    X, Y, old_g = X0, 0, 0
    for t in itertools.count(1):
        Y, old_g = W @ (Y + G(X, t) - old_g), G(X, t)
        yield (X := W @ (X - a(t) * Y))


def gt_hsgd(a):
    X, V = X0, G(X0, 1, 10 * BATCH)
    Y = W @ V
    for t in itertools.count(1):
        X, old_X = W @ (X - a(t) * Y), X
        new_V = 0.1 * G(X, t + 1) + 0.9 * (V + G(X, t + 1) - G(old_X, t + 1))
        Y, V = W @ (Y + new_V - V), new_V
        yield X


def dadam(a):
    X, M, V, H = X0, 0, 0, 0
    for t in itertools.count(1):
        M, V = 0.9 * M + 0.1 * G(X, t), 0.999 * V + 0.001 * G(X, t) ** 2
        H = 0.9 * H + 0.1 * np.maximum(H, V / (1 - 0.999**t))
        yield (X := W @ X - a(t) * M / (1 - 0.9**t) / (np.sqrt(H) + 1e-4))


def shared_scale(a, moment):
    X, M, squares = X0, 0, []
    H = U = np.full_like(X0, 1e-3)
    for t in itertools.count(1):
        M, squares = 0.9 * M + 0.1 * G(X, t), [*squares, G(X, t) ** 2]
        X = W @ X - a(t) * M / np.sqrt(np.maximum(W @ U, 1e-3))
        U, H = W @ U + moment(H, squares) - H, moment(H, squares)
        yield X


def amsgrad_moment(H, squares):
    return np.maximum(H, sum(0.1 * 0.9**age * square for age, square in enumerate(reversed(squares))))


def after_steps(iterates):
    return next(itertools.islice(iterates, STEPS - 1, None))


@pytest.mark.parametrize(
    ("name", "parameters", "recurrence"),
    [
        ("d-psgd", {}, d_psgd),
        ("d2", {}, d2),
        ("d2", {"lazy": True}, lambda a: d2(a, (np.eye(len(W)) + W) / 2)),
        ("gt-dsgd", {}, gt_dsgd),
        ("gt-hsgd", {}, gt_hsgd),
        ("dadam", {}, dadam),
        ("damsgrad", {"epsilon": 1e-3, "beta2": 0.9}, lambda a: shared_scale(a, amsgrad_moment)),
        ("dadagrad", {"epsilon": 1e-3}, lambda a: shared_scale(a, lambda H, all_: np.mean(all_, axis=0))),
    ],
)
def test_a_baseline_follows_its_recurrence_under_a_falling_step(name, parameters, recurrence):
    result = run(name, schedule="inverse-sqrt", period=1, **parameters)
    assert_near(result.x, after_steps(recurrence(lambda t: STEP / math.sqrt(t))))


@pytest.mark.parametrize(
    ("schedule", "share"),
    [
        ("constant", lambda t: 1),
        ("inverse", lambda t: 10 / (9 + t)),
        ("halving", lambda t: 1 if t <= 10 else 0.5 if t <= 20 else 0.25),
        ("cosine", lambda t: math.cos(math.pi * (t - 1) / 20) ** 2 if t <= 10 else 0),
    ],
)
def test_a_schedule_scales_the_step(schedule, share):
    result = run("d-psgd", schedule=schedule, period=10, step=0.5)
    assert_near(result.x, after_steps(d_psgd(lambda t: 0.5 * share(t))))


class AdaGradMatrix:
    total = 0.0

    def precondition(self, g, previous_g):
        self.total = self.total + g**2
        return self.s / (np.sqrt(self.total) + self.rho)


@pytest.mark.parametrize(("base", "algorithm"), [(AdaMDOS, algorithm_1), (AdaMDOF, algorithm_2)])
def test_a_users_own_matrix_takes_the_place_of_the_papers(base, algorithm):
    @dataclass
    class Own(AdaGradMatrix, base):
        pass

    totals = np.zeros_like(X0)

    def matrix(i, x, old_x, batch):
        totals[i] += gradient(i, x, batch) ** 2
        return np.diag(np.sqrt(totals[i]) + 1e-3)

    assert_near(run(Own, **({"group": 1} if base is AdaMDOF else {})).x, algorithm(matrix))


@pytest.mark.parametrize("name", METHODS)
def test_virtual_engines_agree_under_loss(name):
    whole, each = (run(name, LOSSY | {"engine": engine}, step=1e-3) for engine in ("array", "discrete"))
    assert whole.summary["messages"]["lost"] > 0
    np.testing.assert_allclose(each.x, whole.x, rtol=0, atol=1e-10)


def test_processes_draw_the_same_minibatches():
    assert_near(run("adamdos", {"engine": "zmq", "workers": 2}).x, algorithm_1(adam_like()))


@pytest.mark.parametrize("name", TRACKING)
def test_the_tracked_sum_is_whole_again_after_loss_and_a_restart(name):
    events = [
        {"at": "0ms", "until": "15ms", "network": {"loss": "30%"}},
        {"at": "5ms", "until": "10ms", "crash": [2], "state": "lost"},
    ]
    result = run(
        name, {"engine": "discrete", "sync.deadline": "1ms", "events": events, "stop.iterations": 40}
    )
    assert result.summary["messages"]["lost"] > 0
    assert result.summary["drift"] < 1e-14


@pytest.mark.parametrize("name", TRACKING)
def test_drift_shows_a_tracked_sum_that_loss_has_broken(name):
    assert run(name, LOSSY | {"sync.on_missing": "self"}).summary["drift"] > 1e-6


@pytest.mark.parametrize(
    ("name", "parameters"),
    [(name, {}) for name in METHODS] + [("adamdof", {"group": 2, "matrix": "barzilai-borwein"})],
)
def test_single_precision_stays_single(name, parameters):
    types = set()

    class Watched(registry.known("methods")[name]):
        async def iterate(self, agent):
            await super().iterate(agent)
            types.update(each.dtype.name for each in vars(self).values() if isinstance(each, np.ndarray))

    run(Watched, {"problem.dtype": "float32"}, form=sparse.csr_array, **parameters)
    assert types - {"int64"} == {"float32"}


@pytest.mark.parametrize(
    ("objective", "table"), [("logistic", {}), ("softmax", {}), ("logistic", {"group": 1})]
)
def test_the_table_takes_the_noise_away(objective, table):
    settings = {"problem.objective": objective, "problem.l2": 0.1, "stop.iterations": 1200}
    parameters = {"step": 0.2, "rho": 1.0}
    exact = run("adamdof", settings | {"stop.distance": 1e-7}, **parameters, **table).summary
    assert exact["distance"] < 1e-7
    settings["stop.iterations"] = exact["iterations"]
    assert run("adamdos", settings, **parameters).summary["distance"] > 1e-2


def test_a_short_last_group_gets_its_due_weight():
    settings = {
        "problem.objective": "logistic",
        "problem.l2": 0.1,
        "stop": {"iterations": 1000, "distance": 1e-8},
    }
    # Every shard ends in a group of 1 or 2 rows, so each group's gradient is exact.
    assert run("adamdof", settings, step=0.2, rho=1.0, group=2, batch=2).summary["distance"] < 1e-8


def test_an_epoch_is_as_many_row_gradients_as_an_agent_has_rows():
    settings = {"stop.iterations": 1000, "stop.epochs": 10, "measure.every": 1}
    needed = 10 * np.mean(SIZES) / BATCH
    assert run("d-psgd", settings).summary["iterations"] == math.ceil(needed)
    assert run("adamdof", settings).summary["iterations"] == math.ceil(needed / 2)


def test_d2_turns_lazy_where_it_would_diverge():
    settings = {"topology.kind": "hypercube", "topology.agents": 8, "problem.data": "synthetic"}
    settings |= {"stop.iterations": 200}
    assert run("d2", settings, lazy=False).summary["status"] == "diverged"
    assert run("d2", settings).summary["status"] == "finished"


def test_a_table_that_would_not_fit_is_refused_and_slopes_are_not():
    rows = 200_000
    features = sparse.eye_array(rows, 500_000, format="csr")
    settings = {"problem.data": (features, np.arange(rows) % 2), "stop.iterations": 1, "problem.x0": None}
    with pytest.raises(netsim.ScenarioError, match=r"GB of memory.*method\.group"):
        run("adamdof", settings, group=1)
    assert run("adamdof", settings).summary["status"] == "finished"


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("adamdos", "batch", 0),
        ("adamdos", "eta", 0),
        ("adamdos", "beta", 1.5),
        ("adamdos", "decay", 1),
        ("adamdos", "rho", 0),
        ("adamdos", "matrix", "newton"),
        ("adamdof", "group", 3),
        ("dadam", "beta1", 1),
        ("damsgrad", "epsilon", 0),
        ("gt-hsgd", "first_batch", 10**9),
        ("d2", "period", 0),
    ],
)
def test_a_bad_parameter_is_refused_by_name(name, key, value):
    with pytest.raises(netsim.ScenarioError, match=rf"method\.{key}:"):
        run(name, **{key: value})


@pytest.mark.parametrize("name", [name for name in bundled(sweeps=True) if name.startswith("adamdos")])
def test_the_papers_sweeps_give_every_method_as_many_steps_to_try(name):
    methods = load_sweep(name, {}).settings.methods
    assert len(methods) >= 5
    assert len({len(method.tune["step"]) for method in methods}) == 1


@pytest.mark.parametrize(("agents", "batch"), [(1, 1), (3, 2), (5, 3)])
def test_sparse_batches_gathered_ahead_equal_dense_ones(agents, batch):
    rng = np.random.default_rng(1)
    features = sparse.csr_array(rng.standard_normal((1000, 30)) * (rng.random((1000, 30)) < 0.05))
    offsets = np.arange(agents + 1) * 1000 // agents
    labels, l2 = rng.standard_normal(1000), np.arange(agents) / 10
    ahead, dense = (
        registry.known("objectives")["least-squares"](netsim.Shards(form, labels, offsets, l2))
        for form in (features, features.toarray())
    )
    batches, x = rng.integers(0, 200, (9, agents, batch)), rng.standard_normal((agents, 30))
    ahead.expect(batches[:8])
    for picked in batches:
        np.testing.assert_allclose(
            ahead.batch_gradient(x, picked, None), dense.batch_gradient(x, picked, None), atol=1e-14
        )
