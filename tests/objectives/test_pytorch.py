import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import netsim
from netsim_agents.objectives.networks import CNN, ResNet18
from netsim_agents.objectives.pytorch import TorchObjective

torch = pytest.importorskip("torch", reason="needs PyTorch: pip install 'netsim-opt[torch]'")
nn = torch.nn

LABELS = np.repeat(np.arange(3), 80)
FEATURES = np.random.default_rng(0).standard_normal((240, 5)) + 3 * np.eye(3, 5)[LABELS] + 10


@pytest.fixture(autouse=True)
def seeded_layers():
    """Layers that a test builds itself draw their weights from PyTorch's global stream."""
    torch.manual_seed(0)


class Linear(TorchObjective):
    """Softmax regression, with x laid out as the bundled one's."""

    def module(self):
        class Product(nn.Module):
            def __init__(self, shape):
                super().__init__()
                self.weight = nn.Parameter(torch.zeros(shape))

            def forward(self, rows):
                return rows @ self.weight

        return Product((self.shape[0], self.classes))


class Noisy(TorchObjective):
    def module(self):
        return nn.Sequential(
            nn.Linear(5, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.3), nn.Linear(16, self.classes)
        )


def run(objective, settings=None, out=False):
    scenario = {
        "engine": "array",
        "topology": {"kind": "ring", "agents": 3},
        "problem": {"objective": objective, "data": (FEATURES, LABELS), "test_data": (FEATURES, LABELS)},
        "method": {"name": "adamdos", "step": 0.01},
        "stop": {"iterations": 10},
    }
    return netsim.run(scenario, set=settings, out=out)


def held(kind, features=FEATURES, labels=LABELS, agents=3, **parameters):
    offsets = np.arange(agents + 1) * len(labels) // agents
    return kind(netsim.Shards(features, labels, offsets, np.zeros(agents)), **{"classes": 3} | parameters)


def with_weights(module, x):
    nn.utils.vector_to_parameters(torch.tensor(x, dtype=torch.float32), module.parameters())
    return module


@pytest.mark.parametrize("method", [{"name": "adamdos"}, {"name": "adamdof", "group": 5}, {"name": "diging"}])
def test_a_linear_module_is_softmax_regression(method):
    settings = {"method": method | {"step": 1e-3}, "problem.l2": 0.1, "problem.dtype": "float64"}
    settings |= {"problem.split": "dirichlet", "stop.stationary_gap": 1e-9}
    ours, expected = run(Linear, settings), run("softmax", settings)
    np.testing.assert_allclose(ours.x, expected.x, rtol=0, atol=1e-12)
    for figure in ("objective", "stationary_gap", "train_accuracy", "test_accuracy", "gradients"):
        np.testing.assert_allclose(ours.metrics[figure], expected.metrics[figure], rtol=1e-10)
    assert ours.summary["optimum"] is None


def test_the_key_alone_decides_the_dropout_mask():
    objective = held(Noisy)
    x, rows, keys = np.tile(objective.start(0), (3, 1)), np.tile(np.arange(8), (3, 1)), np.arange(3)
    before = torch.get_rng_state()
    first = objective.batch_gradient(x, rows, keys)
    assert (objective.batch_gradient(x, rows, keys + 3) != first).any(axis=1).all()
    objective.evaluate(x[0] + 1)
    np.testing.assert_array_equal(objective.batch_gradient(x, rows, keys), first)
    assert torch.equal(torch.get_rng_state(), before)


def test_batch_norm_is_measured_with_the_statistics_of_everyones_rows():
    objective = held(Noisy)  # each agent has one class
    x = objective.start(1) * 3
    reference = with_weights(objective.module(), x).eval()
    reference[1].train()
    loss = nn.functional.cross_entropy(reference(torch.tensor(FEATURES).float()), torch.tensor(LABELS))
    objective.evaluate(objective.start(2))
    assert objective.evaluate(x).value == pytest.approx(loss.item(), rel=0.01)


def test_a_module_that_draws_even_when_measured_repeats_and_leaves_the_callers_stream_alone():
    class Jittered(Noisy):
        def inputs(self, features):
            return super().inputs(features) + torch.randn(features.shape)

    objective = held(Jittered)
    x, before = objective.start(0), torch.get_rng_state()
    first = objective.evaluate(x), objective.accuracy(x, FEATURES, LABELS)
    assert torch.equal(torch.get_rng_state(), before)
    torch.manual_seed(1)
    objective.evaluate(x + 1)
    assert (objective.evaluate(x), objective.accuracy(x, FEATURES, LABELS)) == first


def test_a_module_that_moves_its_parameters_is_still_given_x():
    # As a limit on the weights does, and flatten_parameters on CUDA.
    class Limited(nn.Linear):
        def forward(self, rows):
            self.weight.data = self.weight.data.clamp(-100, 100)
            return super().forward(rows)

    plain, moving = (
        held(type("Own", (TorchObjective,), {"module": lambda self, layer=layer: layer(5, 3)}))
        for layer in (nn.Linear, Limited)
    )
    for seed in range(2):
        x = np.tile(plain.start(seed + 1), (3, 1))
        np.testing.assert_array_equal(moving.gradient(x), plain.gradient(x))


def test_instance_norm_is_measured_with_statistics_too():
    class Normed(TorchObjective):
        def module(self):
            norm = nn.InstanceNorm1d(1, track_running_stats=True)
            return nn.Sequential(nn.Unflatten(1, (1, 5)), norm, nn.Flatten(), nn.Linear(5, 3))

    objective = held(Normed)
    x = objective.start(0)
    scaled = (FEATURES - FEATURES.mean()) / np.sqrt(FEATURES.var(axis=1, ddof=1).mean())
    loss = nn.functional.cross_entropy(
        torch.tensor(scaled @ x[:15].reshape(3, 5).T + x[15:]), torch.tensor(LABELS)
    )
    assert objective.evaluate(x).value == pytest.approx(loss.item(), rel=1e-4)


def test_a_sparse_embedding_has_the_gradient_of_a_dense_one():
    class Words(TorchObjective):
        sparse = False

        def module(self):
            return nn.Sequential(nn.Embedding(20, 2, sparse=self.sparse), nn.Flatten(), nn.Linear(10, 3))

        def inputs(self, features):
            return features.long()

    dense, sparse = held(Words), held(Words, sparse=True)
    x = np.tile(dense.start(0), (3, 1))
    np.testing.assert_allclose(sparse.gradient(x), dense.gradient(x), atol=1e-6)


def test_engines_agree_in_single_precision_and_learn():
    settings = {"stop.iterations": 30, "method.rho": 0.05, "method.step": 0.03}
    whole = run(Noisy, settings)
    assert whole.x.dtype == np.float32
    assert whole.summary["bytes"] / whole.summary["messages"]["sent"] < 5 * whole.x.shape[1]
    assert whole.summary["test_accuracy"] > 0.9
    for engine in ("discrete", "zmq"):
        np.testing.assert_allclose(run(Noisy, settings | {"engine": engine}).x, whole.x, atol=1e-3)


@pytest.mark.parametrize("method", ["adamdos", "adamdof"])
def test_training_resumes_bit_for_bit(method, tmp_path, monkeypatch):
    monkeypatch.setattr("netsim.output.report.write_report", lambda run: None)
    (tmp_path / "model.py").write_text(
        "from torch import nn\nfrom netsim_agents.objectives.pytorch import TorchObjective\n"
        + inspect.getsource(Noisy)
    )
    objective, settings = f"{tmp_path}/model.py:Noisy", {"method.name": method, "measure.checkpoint": 10}
    run(objective, settings, out=tmp_path / "run")
    resumed = netsim.resume(tmp_path / "run", set={"stop.iterations": 20})
    whole = run(objective, settings | {"stop.iterations": 20})
    np.testing.assert_array_equal(resumed.x, whole.x)
    np.testing.assert_array_equal(resumed.metrics["objective"], whole.metrics["objective"])


def test_a_given_module_keeps_its_weights_and_its_frozen_layers_stay_out_of_x():
    network = nn.Sequential(nn.Linear(5, 4).requires_grad_(False), nn.Tanh(), nn.Linear(4, 3))
    weights = nn.utils.parameters_to_vector(network[2].parameters()).detach().numpy().copy()

    class Given(TorchObjective):
        def module(self):
            return network

    result = run(Given, {"method.step": 1e-5, "stop.iterations": 1})
    assert 0 < np.abs(result.x - weights).max() < 1e-3
    assert nn.utils.parameters_to_vector(network[2].parameters()).tolist() == weights.tolist()


def test_another_loss_reaches_its_own_optimum():
    class Regression(TorchObjective):
        label_kind = "values"

        def module(self):
            return nn.Linear(5, 1, bias=False)

        def criterion(self, outputs, labels):
            return nn.functional.mse_loss(outputs[:, 0], labels)

    features = np.random.default_rng(1).standard_normal((30, 5))
    settings = {"problem.data": (features, features @ np.arange(5.0)), "problem.test_data": None}
    result = run(Regression, settings | {"method": {"name": "d-psgd", "step": 0.1}, "stop.iterations": 100})
    np.testing.assert_allclose(result.x, np.tile(np.arange(5), (3, 1)), atol=1e-2)
    assert "train_accuracy" not in result.summary


def test_a_measurement_looks_at_evenly_spaced_rows_and_says_so():
    objective = held(Linear, measured_rows=60)
    x = np.random.default_rng(2).standard_normal(15)
    assert objective.evaluate(x).value == pytest.approx(
        held(Linear, FEATURES[::4], LABELS[::4]).evaluate(x).value
    )
    assert "60 of the 240 rows" in objective.notes()[0]
    assert not held(Linear).notes()


def images(*shape):
    return np.random.default_rng(3).integers(0, 256, (6, *shape), np.uint8), np.arange(6) % 3


def test_the_cnn_is_the_papers():
    pixels, labels = images(1, 28, 28)
    objective = held(CNN, pixels, labels, agents=1, classes=10)
    assert objective.dimension == 1_663_370
    usual = nn.Sequential(
        *(nn.Conv2d(1, 32, 5, padding="same"), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 5, padding="same"), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(3136, 512), nn.ReLU(), nn.Linear(512, 10)),
    )
    x = objective.start(0)
    nn.functional.cross_entropy(
        with_weights(usual, x)(torch.tensor(pixels) / 255), torch.tensor(labels)
    ).backward()
    expected = torch.cat([parameter.grad.ravel() for parameter in usual.parameters()]).numpy()
    np.testing.assert_allclose(objective.gradient(x[None])[0], expected, atol=1e-5)


def test_resnet_18_has_the_usual_body_and_the_papers_head():
    body, head = 11_168_832, (2048 + 1) * 512 + (512 + 1) * 200
    assert held(ResNet18, *images(3, 64, 64), classes=200).dimension == body + head


@pytest.mark.parametrize(("shape", "shrink"), [((3, 64, 64), 4), ((1, 28, 28), 1), ((3, 33, 70), 2)])
def test_a_narrow_resnet_descends_on_images_of_any_size(shape, shrink):
    objective, exact = (
        held(ResNet18, *images(*shape), agents=1, width=2, shrink=shrink, dtype=dtype)
        for dtype in ("float32", "float64")
    )
    x = objective.start(0)
    gradient, expected = objective.gradient(x[None])[0], exact.gradient(x[None].astype(float))[0]
    # Double precision takes other kernels.
    assert np.linalg.norm(gradient - expected) < 1e-3 * np.linalg.norm(expected)
    assert objective.evaluate(x - 0.01 * gradient).value < objective.evaluate(x).value


class Mismatched(TorchObjective):
    def module(self):
        return nn.Linear(6, 3)


class Empty(TorchObjective):
    def module(self):
        return nn.ReLU()


@pytest.mark.parametrize(
    ("objective", "settings", "message"),
    [
        (Noisy, {"problem.parameters.device": "cuda:99"}, r"device: there is no cuda:99.*CUDA devices"),
        (Noisy, {"problem.parameters.device": "tpu"}, "device: 'tpu' is not known"),
        (Noisy, {"problem.parameters.measured_rows": 0}, "measured_rows: 0 should be"),
        (Noisy, {"problem.parameters.devise": "cpu"}, "Did you mean 'device'"),
        (Noisy, {"method": {"name": "d-psgd"}}, "Set method.step"),
        (Mismatched, {}, r"(?s)Mismatched failed.*shapes cannot be multiplied"),
        (Empty, {}, "parameters to train"),
        ("cnn", {}, "cnn needs images"),
    ],
)
def test_what_cannot_run_is_refused_before_it_starts(objective, settings, message):
    with pytest.raises(netsim.ScenarioError, match=message):
        run(objective, settings)


def test_a_missing_pytorch_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(netsim.ScenarioError, match=r"needs PyTorch.*netsim-opt\[torch\]"):
        run("cnn")


def test_looking_up_objectives_loads_no_pytorch():
    code = (
        "import sys; from netsim import registry; registry.known('objectives'); exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_manuals_example_learns_digits(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/pytorch.md").read_text("utf-8")
    model, scenario, usage = re.findall(r"```\w+ no-run\n(.*?)```", page, re.DOTALL)[:3]
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("perceptron.py").write_text(model)
    Path("perceptron.toml").write_text(scenario)
    exec(usage, names := {})
    assert names["result"].summary["status"] == "converged"

    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    assert (names["network"](torch.tensor(pixels / 16).float()).argmax(1).numpy() == labels).mean() > 0.85
