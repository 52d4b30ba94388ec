"""The whole problem, as only the observer knows it: everyone's data, L, mu and the optimum."""

import inspect
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from netsim.arrays import Array
from netsim.data import MAX_DIMENSION
from netsim.data.dataset import Dataset
from netsim.data.prepare import prepare, require_memory
from netsim.errors import ScenarioError, suggest
from netsim.objective import Objective, Shards
from netsim.registry import users_traceback

if TYPE_CHECKING:
    from netsim.scenario.problem import ProblemSettings

#: With `optimum = "auto"`, the most multiplications in one pass over the data for which it is solved.
_AUTO_SOLVE_WORK = 10**8


@dataclass(eq=False)
class Problem:
    """Minimize the mean over the agents of f_i(x), plus l1 |x|_1."""

    settings: "ProblemSettings"
    objective_class: type[Objective]
    options: dict[str, Any]
    everyone: Shards
    test: Dataset | None
    source: str
    seed: int
    data_notes: list[str]
    gradient_norm: bool = False

    def __post_init__(self) -> None:
        self.agents = len(self.everyone.l2)
        self.rows = len(self.everyone.labels) / self.agents
        self.l1 = self.settings.l1
        self.is_average = self.objective_class.name == "average"
        self.notes = list(self.data_notes)
        self.optimum: float | None = None
        self.minimizer: Array | None = None
        with self._blame_the_objective():
            self._whole = self.objective_class(self.everyone, **self.options)
            self.dimension = int(self._whole.dimension)
            self.dtype = np.dtype(self._whole.dtype)
            self.row_slopes = self._whole.row_slopes
            self.notes += self._whole.notes()
            self._check_size()
            self.L_global, self.mu_global, self.L_local, self.mu_local = self._whole.curvature()
            self._solve()
            self.x0 = self._start()
            self._whole.rehearse(np.atleast_2d(self.x0)[0])

    @property
    def description(self) -> str:
        """One line."""
        name = self.objective_class.name or self.objective_class.__name__
        rows = "" if self.is_average else f"{len(self.everyone.labels):,} rows, "
        penalties = [("l2", self.everyone.mean_l2), ("l1", self.l1)]
        return f"{name} on {self.source}: {rows}dimension {self.dimension:,}" + "".join(
            f", {key} {value:.6g}" for key, value in penalties if value
        )

    def shards(self, ids: Array) -> Shards:
        """The data of these agents alone, in this order."""
        ids, everyone = np.asarray(ids), self.everyone
        if len(ids) == self.agents and (ids == np.arange(self.agents)).all():
            return everyone
        starts, ends = everyone.offsets[ids], everyone.offsets[ids + 1]
        offsets = np.concatenate([[0], np.cumsum(ends - starts)])
        rows: Array | slice = slice(starts[0], ends[-1])
        if (starts[1:] != ends[:-1]).any():
            rows = np.repeat(starts - offsets[:-1], ends - starts) + np.arange(offsets[-1])
        return Shards(everyone.features[rows], everyone.labels[rows], offsets, everyone.l2[ids])

    def objective(self, ids: Array) -> Objective:
        """The f_i of these agents."""
        return self.objective_class(self.shards(ids), **self.options)

    def restricted(self, ids: Array) -> "Problem":
        """The problem of these agents alone. Raises `ScenarioError` if their l2 leaves it unbounded."""
        x0 = self.x0[ids] if self.x0.ndim == 2 else self.x0
        settings = self.settings.model_copy(update={"x0": x0})
        return replace(self, settings=settings, everyone=self.shards(ids), gradient_norm=self._wants_gradient)

    def measure(self, mean: Array) -> dict[str, float]:
        """The figures at one point. Every call gives the same keys."""
        x = np.asarray(mean, np.float64)
        with np.errstate(all="ignore"):  # a diverging run is reported as that, not as warnings
            value, gradient, accuracy = self._whole.evaluate(x, self._wants_gradient)
            value += self._penalty(x)
            figures = {"objective": value + self._whole.constant}
            if self.optimum is not None:
                figures["suboptimality"] = value - self._least
            if gradient is not None:
                figures["gradient_norm"] = float(np.sqrt(np.square(self._mapping(x, gradient)).sum()))
            if accuracy is not None:
                figures["train_accuracy"] = accuracy
            if self.test is not None and self.test.labels is not None:
                accuracy = self._whole.accuracy(x, self.test.features, self.test.labels)
                if accuracy is not None:
                    figures["test_accuracy"] = accuracy
        return figures

    @property
    def _wants_gradient(self) -> bool:
        return self.gradient_norm or (self.optimum is None and self._whole.measure_gradient)

    def _penalty(self, x: Array) -> float:
        return self.l1 and self.l1 * float(np.abs(x).sum())

    def _mapping(self, x: Array, gradient: Array) -> Array:
        """L (x - prox(x - gradient / L)), which is the gradient itself without l1."""
        if not self.l1:
            return gradient
        smoothness = self.L_global if self.L_global > 0 else 1.0
        return np.asarray(gradient + np.clip(smoothness * x - gradient, -self.l1, self.l1))

    def _check_size(self) -> None:
        if not 1 <= self.dimension <= MAX_DIMENSION:
            raise ScenarioError(
                f"problem: x would have {self.dimension:,} coordinates, and the limit is {MAX_DIMENSION:,}. "
                "Use fewer columns or a smaller model."
            )
        size = self.agents * self.dimension * self.dtype.itemsize
        require_memory(2 * size, f"{self.agents:,} iterates and gradients of dimension {self.dimension:,}")

    def _solve(self) -> None:
        features = self.everyone.features
        work = features.size * max(1, self.dimension // math.prod(features.shape[1:]))
        if self.settings.optimum == "unknown":
            return
        if self.settings.optimum == "auto" and work > _AUTO_SOLVE_WORK and not self.is_average:
            if self.mu_global >= 0:
                self.notes.append('The optimum would be slow to work out; problem.optimum = "solve" does it.')
            return
        try:
            found = self._whole.minimizer(self.l1)
        except ArithmeticError as reason:
            self.notes.append(f"No optimum is reported: {reason}.")
            return
        if found is not None:
            found = np.asarray(found, np.float64)
            self._least = self._whole.evaluate(found).value + self._penalty(found)
            self.optimum = self._least + self._whole.constant
            self.minimizer = None if self.mu_global <= 0 else found

    def _start(self) -> Array:
        given = self.settings.x0
        if given is None:
            return np.asarray(self._whole.start(self.seed), self.dtype)
        try:
            x0 = np.asarray(np.load(given) if isinstance(given, str) else given, self.dtype)
        except (OSError, EOFError, TypeError, ValueError) as error:
            raise ScenarioError(f"problem.x0: give numbers or a .npy file ({error}).") from error
        if x0.shape not in ((), (self.dimension,), (self.agents, self.dimension)):
            raise ScenarioError(
                f"problem.x0 has shape {x0.shape}. Give one number, {self.dimension} of them, or "
                f"{self.agents} rows of {self.dimension}."
            )
        if not np.isfinite(x0).all():
            raise ScenarioError("problem.x0 holds NaN or infinity. Give finite numbers.")
        return x0 if x0.ndim else np.full(self.dimension, x0)

    @contextmanager
    def _blame_the_objective(self) -> Iterator[None]:
        try:
            yield
        except ScenarioError:
            raise
        except Exception as error:
            name = self.objective_class.__name__
            raise ScenarioError(f"problem.objective: {name} failed.\n{users_traceback(error)}") from error


def build_problem(
    settings: "ProblemSettings", agents: int, seed: int, gradient_norm: bool = False
) -> Problem:
    """Read and deal the data, and work out the constants. `gradient_norm` measures it in any case."""
    objective = settings.objective_class()
    if isinstance(settings.l2, list) and len(settings.l2) != agents:
        raise ScenarioError(
            f"problem.l2 has {len(settings.l2)} values for {agents} agents. Give one number, or one an agent."
        )
    _check_parameters(objective, settings.parameters)
    train, test, notes = prepare(settings, objective, agents, seed, objective.name == "average")
    assert train.labels is not None and train.offsets is not None
    everyone = Shards(train.features, train.labels, train.offsets, np.full(agents, settings.l2, np.float64))
    options = objective.shared_options(everyone) | settings.parameters
    if settings.dtype:
        options["dtype"] = settings.dtype
    return Problem(
        settings, objective, options, everyone, test, Path(train.name).name, seed, notes, gradient_norm
    )


def _check_parameters(objective: type[Objective], parameters: dict[str, Any]) -> None:
    arguments = list(inspect.signature(objective).parameters.values())[1:]
    known = {each.name for each in arguments if each.kind is not each.VAR_KEYWORD} - {"dtype"}
    if any(each.kind is each.VAR_KEYWORD for each in arguments):
        own = set(dir(objective)) - set(dir(Objective))
        known |= {name for name in own if name[0] != "_" and not callable(getattr(objective, name))}
        known |= {*inspect.get_annotations(objective), "measure_gradient"}
    for name in parameters:
        if name not in known:
            hint = suggest(name, known) if known else "It has none."
            raise ScenarioError(f"problem.parameters: {objective.__name__} has no parameter {name!r}. {hint}")
