"""Each method against its paper's recurrence, written out in dense matrix algebra."""

import math

import numpy as np
import pytest

import netsim

AGENTS, ROWS, COLUMNS, L2, STEPS = 7, 12, 4, 0.05, 12
rng = np.random.default_rng(0)
FEATURES = rng.standard_normal((AGENTS, ROWS, COLUMNS))
LABELS = rng.choice([-1.0, 1.0], (AGENTS, ROWS))
X0 = np.full((AGENTS, COLUMNS), 0.3)
EDGES = [[i, i + 1] for i in range(AGENTS - 1)] + [[0, 2]]

I = np.eye(AGENTS)  # noqa: E741
LAPLACIAN = sum(np.outer(I[i] - I[j], I[i] - I[j]) for i, j in EDGES)
W = I - LAPLACIAN / np.linalg.eigvalsh(LAPLACIAN)[-1]
WT = (I + W) / 2
LAMBDA2 = np.linalg.eigvalsh(W)[-2]
L_GLOBAL = np.linalg.norm(FEATURES.reshape(-1, COLUMNS), 2) ** 2 / (4 * AGENTS * ROWS) + L2
L_LOCAL = max(np.linalg.norm(shard, 2) ** 2 for shard in FEATURES) / (4 * ROWS) + L2
ROOT = math.sqrt(1 - LAMBDA2**2)


def G(X):
    slopes = -LABELS / (1 + np.exp(LABELS * np.einsum("irc,ic->ir", FEATURES, X)))
    return np.einsum("ir,irc->ic", slopes, FEATURES) / ROWS + L2 * X


def shrink(Z, threshold):
    return np.sign(Z) * np.maximum(np.abs(Z) - threshold, 0)


def fastmix(X, rounds, w=(1 - ROOT) / (1 + ROOT)):
    old = X
    for _ in range(rounds):
        X, old = (1 + w) * W @ X - w * old, X
    return X


def chebyshev(X, rounds, shift):
    values, vectors = np.linalg.eigh(W)
    T = np.polynomial.Chebyshev.basis(rounds, domain=[0, LAMBDA2])
    return vectors * (shift + (1 - shift) * T(values) / T(1)) @ vectors.T @ X


def momentum(a):
    return (1 - math.sqrt(L2 * a)) / (1 + math.sqrt(L2 * a))


def mudag(l1, mix=lambda X: fastmix(X, 9)):
    a = 1 / L_GLOBAL
    X, Y, old_Y, old_G = X0, X0, X0, 0
    while True:
        new = mix(Y + X - old_Y - a * (G(Y) - old_G))
        X, Y, old_Y, old_G = new, new + momentum(a) * (new - X), Y, G(Y)
        yield X


def prox_mudag(l1):
    a = 0.5 / L_GLOBAL
    X, Y, S = X0, X0, G(X0)
    while True:
        new = shrink(Y - a * S, a * l1)
        new_Y = fastmix(new + momentum(a) * (new - X), 9)
        X, Y, S = new, new_Y, fastmix(S + G(new_Y) - G(Y), 9)
        yield X


def agd(l1):
    a, X, Y = 1 / L_GLOBAL, X0, X0
    while True:
        new = shrink(Y - a * G(Y).mean(axis=0), a * l1)
        X, Y = new, new + momentum(a) * (new - X)
        yield X


def dgd(l1):
    X = X0
    while True:
        yield (X := W @ X - G(X) / (2 * L_LOCAL))


def diging(l1):
    X, S = X0, G(X0)
    while True:
        new = W @ X - S / (4 * L_LOCAL)
        X, S = new, W @ S + G(new) - G(X)
        yield X


def atc_tracking(l1):
    X, S = X0, G(X0)
    while True:
        new = W @ (X - S / (2 * L_LOCAL))
        X, S = new, W @ (S + G(new) - G(X))
        yield X


def extra(l1):
    a, old = 0.9 / L_LOCAL, X0
    Z = W @ old - a * G(old)
    while True:
        yield (X := shrink(Z, a * l1))
        Z, old = Z + W @ X - WT @ old - a * (G(X) - G(old)), X


def nids_with_a_slower_correction(l1):
    """NIDS's recurrence, less the three quarters of (W - I) X/2 that c = 1/4 holds back."""
    a, old = 1 / L_LOCAL, X0
    X = old - a * G(old)
    while True:
        yield X
        X, old = WT @ (2 * X - old - a * (G(X) - G(old))) - 0.75 * (WT - I) @ X, X


def nids(l1):
    a, old = 1 / L_LOCAL, X0
    Z = old - a * G(old)
    while True:
        yield (X := shrink(Z, a * l1))
        Z, old = Z - X + WT @ (2 * X - old - a * (G(X) - G(old))), X


def p2d2(l1):
    a, X, Z, old, old_P = 0.45 / L_LOCAL, X0, 0, 0, 0
    while True:
        P = X - a * G(X)
        Z = Z + P - old_P - (I - W) / 2 @ (0.7 * Z + X - old)
        X, old, old_P = shrink(Z, a * l1), X, P
        yield X


def acc_dngd(l1):
    a = min(1 / 8, (1 - LAMBDA2) / 2) / L_LOCAL
    q, V, Y, S = math.sqrt(L2 * a), X0, X0, G(X0)
    while True:
        X, V = W @ Y - a * S, (1 - q) * W @ V + q * W @ Y - a / q * S
        new = (X + q * V) / (1 + q)
        Y, S = new, W @ S + G(new) - G(Y)
        yield X


def apm_c(l1):
    q, X, old = math.sqrt(L2 / L_LOCAL), X0, X0
    for k in range(STEPS):
        Y = X + (1 - q) / (1 + q) * (X - old)
        Z = Y - G(Y) / L_LOCAL
        U = fastmix(Z, max(1, math.ceil(k * q / 3 / math.sqrt(1 - LAMBDA2))))
        v = L_LOCAL * (1 - q) ** (k + 1)
        X, old = (v * Z + 100 * U) / (v + 100), X
        yield X


def opapc(l1):
    root = 1 / math.sqrt(1 - LAMBDA2)
    rounds = math.floor(root)
    c = ((root - 1) / (root + 1)) ** rounds
    t = min(1, (1 + c) / (2 * math.sqrt(L_LOCAL / L2) * (1 - c)))
    a = 1 / (4 * t * L_LOCAL)
    X, F, Y = X0, X0, 0
    while True:
        Q = t * X + (1 - t) * F
        D = G(Q) - L2 * Q
        U = (X - a * (D + Y)) / (1 + a * L2)
        Y = Y + (1 + c**2) / (a * (1 + c) ** 2) * (U - chebyshev(U, rounds, 0))
        new = (X - a * (D + Y)) / (1 + a * L2)
        X, F = new, Q + 2 * t / (2 - t) * (new - X)
        yield X


def mudag_with(mix):
    return lambda l1: mudag(l1, mix)


CASES = [
    ({"name": "mudag", "mix_rounds": 9}, mudag, 0),
    ({"name": "mudag", "mix_rounds": 9, "mixer": "gossip"}, mudag_with(lambda X: fastmix(X, 9, 0)), 0),
    (
        {"name": "mudag", "mix_rounds": 30, "mixer": "fastmix-printed"},
        mudag_with(lambda X: fastmix(X, 30, 1 / (1 + ROOT))),
        0,
    ),
    (
        {"name": "mudag", "mix_rounds": 5, "mixer": "chebyshev", "shift": 0.1},
        mudag_with(lambda X: chebyshev(X, 5, 0.1)),
        0,
    ),
    ({"name": "prox-mudag", "mix_rounds": 9}, prox_mudag, 0.03),
    ({"name": "agd"}, agd, 0.03),
    ({"name": "dgd"}, dgd, 0),
    ({"name": "diging"}, diging, 0),
    ({"name": "atc-tracking"}, atc_tracking, 0),
    ({"name": "extra"}, extra, 0),
    ({"name": "pg-extra"}, extra, 0.03),
    ({"name": "nids"}, nids, 0.03),
    ({"name": "nids", "dual_step": 0.25}, nids_with_a_slower_correction, 0),
    ({"name": "p2d2", "dual_step": 0.7}, p2d2, 0.03),
    ({"name": "acc-dngd"}, acc_dngd, 0),
    ({"name": "apm-c", "least_rounds": 1}, apm_c, 0),
    ({"name": "opapc"}, opapc, 0),
]


# Processes are slow to start, so each method runs on them in one of its forms.
ON_ZMQ = {method["name"]: (method, *rest) for method, *rest in reversed(CASES)}.values()
RUNS = [(*case, engine) for engine in ("array", "discrete") for case in CASES]
RUNS += [(*case, "zmq") for case in ON_ZMQ]


@pytest.mark.parametrize(
    ("method", "recurrence", "l1", "engine"),
    RUNS,
    ids=["-".join(filter(None, [run[0]["name"], run[0].get("mixer"), run[3]])) for run in RUNS],
)
def test_iterates_match_the_published_recurrence(method, recurrence, l1, engine):
    scenario = {
        "engine": engine,
        "topology": {"edges": EDGES},
        "problem": {
            "data": (FEATURES.reshape(-1, COLUMNS), LABELS.ravel()),
            "split": "contiguous",
            "l2": L2,
            "l1": l1,
            "x0": 0.3,
        },
        "method": method,
        "stop": {"iterations": STEPS},
    }
    iterates = recurrence(l1)
    expected = [next(iterates) for _ in range(STEPS)][-1]
    np.testing.assert_allclose(netsim.run(scenario, out=False).x, expected, rtol=0, atol=1e-10)
