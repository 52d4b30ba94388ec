"""Any `torch.nn.Module` with a loss, as a local objective.

x is the module's trainable parameters, end to end. A gradient depends on x, the rows and the key alone, so
an agent has no other state: training uses each minibatch's own batch-norm statistics, and the observer
estimates the running ones afresh at the point that it measures.
"""

import copy
import math
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from importlib import import_module
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from netsim import Array, Curvature, Evaluation, Objective, ScenarioError, Shards
from netsim.objective import LabelKind
from netsim.threads import thread_count

#: Rows in one pass, when there are more than a minibatch.
_CHUNK = 100
#: The most rows that batch-norm statistics are estimated from.
_CALIBRATION_ROWS = 1000


def import_torch() -> Any:
    """PyTorch. It takes seconds to load, so only a run that needs it does."""
    try:
        return import_module("torch")
    except ImportError as error:
        raise ScenarioError(
            f"problem.objective: this objective needs PyTorch ({error}). Run pip install 'netsim-opt[torch]'."
        ) from None


class TorchObjective(Objective):
    """Define `module`. For another loss than cross-entropy, also `criterion` and `label_kind`."""

    label_kind: ClassVar[LabelKind] = "classes"
    takes_images: ClassVar[bool] = True
    dtype = np.dtype(np.float32)
    measure_gradient = False

    #: "cpu", "cuda" or "cuda:N".
    device = "cpu"
    #: The most training rows, and test rows, that a measurement looks at. None for all.
    measured_rows: int | None = 2000
    test_rows: int | None = None
    #: How many labels the whole data has, if they are classes.
    classes = 0

    def module(self) -> Any:
        """The network. `self.shape` is the shape of one row. What it returns is copied, and never changed."""
        raise NotImplementedError(f"{type(self).__name__} defines no module(self)")

    def criterion(self, outputs: Any, labels: Any) -> Any:
        """The mean loss over some rows."""
        return self._torch.nn.functional.cross_entropy(outputs, labels)

    def inputs(self, features: Any) -> Any:
        """What the module is given for a tensor of rows. Bytes are scaled to [0, 1]."""
        numbers = features.to(self._dtype)
        return numbers / 255 if features.dtype == self._torch.uint8 else numbers

    def __init__(self, shards: Shards, dtype: str | None = None, **parameters: Any) -> None:
        super().__init__(shards, dtype, **parameters)
        self.shape: tuple[int, ...] = shards.features.shape[1:]
        for key in ("measured_rows", "test_rows"):
            if getattr(self, key) is not None:
                self.require_count(key)
        torch = self._torch = import_torch()
        if "OMP_NUM_THREADS" not in os.environ:
            # Otherwise the limit on BLAS's threads may or may not catch PyTorch, by when it was first used.
            torch.set_num_threads(thread_count())
        self._device, self._dtype = _find_device(torch, self.device), getattr(torch, self.dtype.name)
        # What is not trained must be the same at every agent, so the scenario's seed has no part in it.
        self._module = copy.deepcopy(self._build(0)).to(self._device, self._dtype)
        self._parameters = _trainable(self._module)
        self._sizes = [parameter.numel() for parameter in self._parameters]
        self.dimension = sum(self._sizes)
        self._buffers = {name: buffer.clone() for name, buffer in self._module.named_buffers()}
        self._module.train()
        self._norms = [
            layer
            for layer in self._module.modules()
            if layer.training and getattr(layer, "track_running_stats", False)
        ]
        self._recurrent = any(isinstance(layer, torch.nn.RNNBase) for layer in self._module.modules())
        #: The point at which the module is ready to be measured, if any.
        self._settled: Array | None = None

    def require_count(self, key: str) -> None:
        """Refuse a parameter that is not a whole number above 0."""
        if type(value := getattr(self, key)) is not int or value < 1:
            raise ScenarioError(f"problem.parameters.{key}: {value!r} should be a whole number above 0.")

    @classmethod
    def shared_options(cls, everyone: Shards) -> dict[str, Any]:
        return {"classes": max(2, int(everyone.labels.max()) + 1)} if cls.label_kind == "classes" else {}

    def _build(self, seed: int) -> Any:
        with self._repeatable(seed):
            module = self.module()
        if not isinstance(module, self._torch.nn.Module) or not _trainable(module):
            raise ScenarioError(
                f"problem.objective: {type(self).__name__}.module gave a {type(module).__name__}. "
                "Return a torch.nn.Module that has parameters to train."
            )
        return module

    def start(self, seed: int) -> Array:
        parts = [parameter.detach().cpu().reshape(-1) for parameter in _trainable(self._build(seed))]
        return np.asarray(self._torch.cat(parts).to(self._dtype).numpy())

    def curvature(self) -> Curvature:
        return Curvature()

    def rehearse(self, x: Array) -> None:
        with self._training(x, 0):
            self._loss(self.shards.features, self.shards.labels, np.arange(2) % len(self.shards.labels))

    def notes(self) -> list[str]:
        measured, rows = sum(map(len, self._measured)), len(self.shards.labels)
        if measured == rows:
            return []
        return [
            f"The objective and the training accuracy are measured on {measured:,} of the {rows:,} rows; "
            "problem.parameters.measured_rows sets how many."
        ]

    @contextmanager
    def _repeatable(self, seed: int, cudnn: bool = True) -> Iterator[None]:
        """PyTorch's own draws follow from the seed. The caller's generators and flags are put back after."""
        torch, on_cuda = self._torch, self._device.type == "cuda"
        with (
            torch.random.fork_rng([self._device] if on_cuda else [], device_type="cuda"),
            ExitStack() as stack,
        ):
            torch.default_generator.manual_seed(seed)
            if on_cuda:
                stack.enter_context(torch.cuda.device(self._device))
                torch.cuda.manual_seed(seed)
                # By default a convolution may sum in any order, and keeps 10 bits of its float32 inputs:
                # too few for the difference of two gradients at nearby points.
                backend = torch.backends.cudnn
                stack.enter_context(
                    backend.flags(enabled=cudnn and backend.enabled, deterministic=True, allow_tf32=False)
                )
            yield

    def _load(self, x: Array) -> None:
        # One by one, and not as views of a vector: a module may move a parameter, as cuDNN's RNNs do.
        flat = self._torch.from_numpy(np.require(x, requirements=["C", "W"])).to(self._device)
        for parameter, part in zip(self._parameters, flat.split(self._sizes)):
            parameter.detach().copy_(part.view_as(parameter))
        for name, buffer in self._module.named_buffers() if self._buffers else ():
            buffer.detach().copy_(self._buffers[name])

    @contextmanager
    def _training(self, x: Array, key: int) -> Iterator[None]:
        self._load(x)
        if self._settled is not None:
            self._settled = None
            self._module.train()
        with self._repeatable(key), self._torch.enable_grad():
            yield

    def _outputs(self, features: Any, rows: Array) -> Any:
        picked = features[rows] if isinstance(features, np.ndarray) else features[rows].toarray()
        return self._module(self.inputs(self._torch.from_numpy(picked).to(self._device)))

    def _loss(self, features: Any, labels: Array, rows: Array) -> tuple[Any, Any]:
        """The mean loss over these rows, and the module's outputs."""
        kind = np.int64 if self.label_kind == "classes" else self.dtype
        targets = self._torch.from_numpy(labels[rows].astype(kind)).to(self._device)
        outputs = self._outputs(features, rows)
        return self.criterion(outputs, targets), outputs

    def _differentiate(self, loss: Any, out: Array) -> Array:
        slopes = self._torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        for part, slope in zip(self._torch.from_numpy(out).split(self._sizes), slopes):
            part.view(slope.shape).copy_(slope.to_dense())
        return out

    def _add_l2(self, gradient: Array, x: Array) -> Array:
        if self.shards.l2.any():
            gradient += self.shards.l2[:, None].astype(self.dtype) * x
        return gradient

    def batch_gradient(self, x: Array, rows: Array, keys: Array) -> Array:
        shards, result = self.shards, np.empty(x.shape, self.dtype)
        for out, point, picked, key in zip(result, x, rows + shards.offsets[:-1, None], keys.tolist()):
            with self._training(point, key):
                self._differentiate(self._loss(shards.features, shards.labels, picked)[0], out)
        return self._add_l2(result, x)

    def gradient(self, x: Array) -> Array:
        shards, result = self.shards, np.zeros(x.shape, self.dtype)
        for out, point, (begin, end) in zip(result, x, pairwise(shards.offsets.tolist())):
            with self._training(point, 0):
                for rows in _chunks(np.arange(begin, end)):
                    loss = self._loss(shards.features, shards.labels, rows)[0] * (len(rows) / (end - begin))
                    out += self._differentiate(loss, np.empty_like(out))
        return self._add_l2(result, x)

    @cached_property
    def _measured(self) -> list[Array]:
        """Each agent's rows that a measurement looks at."""
        most = self.measured_rows and math.ceil(self.measured_rows / len(self.shards.l2))
        return [begin + _spread(end - begin, most) for begin, end in pairwise(self.shards.offsets)]

    def _settle(self, x: Array) -> None:
        """Make the module ready to be measured at x."""
        if self._settled is not None and np.array_equal(x, self._settled):
            return
        self._load(x)
        self._module.eval()
        self._settled = x.copy()
        if not self._norms:
            return
        for layer in self._norms:
            layer.reset_running_stats()
            layer.train()
        # Shuffled, since a pass over one agent's rows would miss the variance between the agents.
        rows = np.random.default_rng(0).permutation(np.concatenate(self._measured))
        with self._repeatable(0), self._torch.no_grad():
            for passes, chunk in enumerate(_chunks(rows[:_CALIBRATION_ROWS]), 1):
                for layer in self._norms:
                    layer.momentum = 1 / passes  # a plain mean; None gives that for batch norm alone
                self._outputs(self.shards.features, chunk)
        self._module.eval()

    def _hits(self, outputs: Any, labels: Array) -> int:
        if self.label_kind != "classes":
            return 0
        return int(np.count_nonzero(outputs.argmax(1).cpu().numpy() == labels))

    def evaluate(self, x: Array, gradient: bool = False) -> Evaluation:
        shards, l2 = self.shards, self.shards.mean_l2
        self._settle(x)
        value, slope, hits = l2 / 2 * float(np.square(x).sum()), l2 * x if gradient else None, 0
        # cuDNN cannot differentiate an RNN in evaluation mode.
        with (
            self._repeatable(0, cudnn=not (gradient and self._recurrent)),
            self._torch.set_grad_enabled(gradient),
        ):
            for measured in self._measured:
                for rows in _chunks(measured):
                    loss, outputs = self._loss(shards.features, shards.labels, rows)
                    loss = loss * (len(rows) / len(measured) / len(shards.l2))
                    value += loss.item()
                    hits += self._hits(outputs, shards.labels[rows])
                    if slope is not None:
                        slope += self._differentiate(loss, np.empty(len(x), self.dtype))
        accuracy = hits / sum(map(len, self._measured))
        return Evaluation(value, slope, accuracy if self.label_kind == "classes" else None)

    def accuracy(self, x: Array, features: Any, labels: Array) -> float | None:
        if self.label_kind != "classes":
            return None
        self._settle(x)
        measured = _spread(len(labels), self.test_rows)
        with self._repeatable(0), self._torch.no_grad():
            hits = sum(self._hits(self._outputs(features, rows), labels[rows]) for rows in _chunks(measured))
        return hits / len(measured)


def _trainable(module: Any) -> list[Any]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def _chunks(rows: Array) -> list[Array]:
    return np.array_split(rows, math.ceil(len(rows) / _CHUNK))


def _spread(rows: int, most: int | None) -> Array:
    """At most so many of these rows, evenly spaced."""
    count = min(rows, most or rows)
    return np.arange(count) * rows // count


def _find_device(torch: Any, name: Any) -> Any:
    key = "problem.parameters.device"
    if not (match := re.fullmatch(r"cpu|cuda(?::(\d+))?", str(name).strip().lower())):
        raise ScenarioError(f'{key}: {name!r} is not known. Give "cpu", "cuda" or "cuda:N".')
    if match[0] == "cpu":
        return torch.device("cpu")
    index, found = int(match[1] or 0), torch.cuda.device_count() if torch.cuda.is_available() else 0
    if index >= found:
        raise ScenarioError(
            f"{key}: there is no {name}; PyTorch {torch.__version__} finds {found} CUDA devices. "
            'Give "cpu", or use a CUDA build of PyTorch on a machine with that device.'
        )
    return torch.device("cuda", index)
