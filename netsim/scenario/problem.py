"""The [problem] table: the loss, the data, and who holds which rows."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, WithJsonSchema, model_validator

from netsim.data import MAX_DIMENSION
from netsim.errors import ScenarioError, suggest
from netsim.scenario.fields import AnyCase, Count, Positive, Reference, Section, beside_scenario
from netsim.units import plain_name


def _source(value: Any, info: ValidationInfo) -> Any:
    """A known name, an absolute path, a list of them, or data in memory as it came."""
    from netsim.data.named import DATASETS

    if isinstance(value, list) and [getattr(item, "ndim", 0) for item in value[:3]] == [2, 1]:
        return tuple(value)  # [features, labels]
    if isinstance(value, list) or (isinstance(value, tuple) and all(type(item) is tuple for item in value)):
        return [_source(item, info) for item in value]
    if not isinstance(value, str | Path):
        return value
    path = beside_scenario(value, info)
    name = plain_name(str(value))
    names = [*DATASETS, "rest" if info.field_name == "test_data" else "synthetic"]
    if name in names and not path.is_file():
        return name
    if not path.exists():
        if Path(value).suffix or len(Path(value).parts) > 1:
            raise ValueError(f"there is no file {path}. Paths are relative to the scenario file")
        raise ValueError(f"{value!r} is neither a known data set nor a file. {suggest(name, names)}")
    return str(path)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _start(value: Any, info: ValidationInfo) -> Any:
    return str(beside_scenario(value, info)) if isinstance(value, str | Path) else value


def _type_name(value: Any) -> Any:
    return value.__name__ if isinstance(value, type) else str(value).lower()


Source = Annotated[Any, BeforeValidator(_source), WithJsonSchema({"type": ["string", "array"]})]
Start = Annotated[Any, BeforeValidator(_start), WithJsonSchema({"type": ["number", "array", "string"]})]
Label = bool | int | float | str


class ProblemSettings(Section):
    """The agents minimize the mean of their f_i, plus l1 |x|_1."""

    objective: Reference = "logistic"
    """logistic, least-squares, sigmoid, softmax, average, or "my_file.py:MyObjective"."""
    parameters: dict[str, Any] = Field(default_factory=dict)
    """The objective's own parameters."""
    data: Source = None
    """A name from `netsim list`, "synthetic" (the default), a file, or a folder or list with a file an agent.
    From Python also (features, labels), a data frame, or a list with one of those an agent."""
    test_data: Source = None
    """Data for the test accuracy, given like `data`; or "rest", the rows that no agent holds."""
    label: str | Annotated[int, Field(ge=1)] | None = None
    """A table's label column, by name or counted from 1. Default: the last."""
    header: bool | None = None
    """Whether a table's first row names its columns. Default: yes if it has no number where data has."""
    positive_label: Annotated[Label | list[Label] | None, BeforeValidator(_plain)] = None
    """The label or labels that become +1, against the rest. Default: the larger of two."""
    split: Annotated[Literal["shuffled", "contiguous", "by-label", "dirichlet"], AnyCase] = "shuffled"
    """How rows are dealt to the agents."""
    concentration: Positive = 0.5
    """Of the `dirichlet` split: the smaller, the fewer labels an agent sees."""
    rows: Count | None = None
    """How many rows to use in all. Default: every row."""
    rows_per_agent: Count | None = None
    """The same, for each agent. Default for synthetic data: 50."""
    dimension: Annotated[int, Field(ge=1, le=MAX_DIMENSION)] | None = None
    """The columns of synthetic data (default 10), or of sparse data whose last columns are empty."""
    standardize: bool = False
    """Give each column mean 0 and variance 1 over the rows used. Sparse data is scaled but not centred."""
    intercept: bool = False
    """Add a last column of ones. It is regularised like the others."""
    l2: Annotated[float | list[float], BeforeValidator(_plain)] = 0.0
    """Adds (l2/2)|x|^2 to each f_i. One number, or one an agent; some may be negative."""
    l1: Annotated[float, Field(ge=0)] = 0.0
    """Adds l1 |x|_1. The method must be a proximal one."""
    x0: Start = None
    """The start: a number, a point, a point an agent, or a .npy file of either.
    Default: 0, or for `average` each agent's own value."""
    dtype: Annotated[Literal["float64", "float32"], BeforeValidator(_type_name)] | None = None
    """The precision of iterates and messages. Default: the objective's own, float64 for most."""
    optimum: Annotated[Literal["auto", "solve", "unknown"], AnyCase] = "auto"
    """Whether to work out the optimum. `auto` does unless the problem is very large."""

    @model_validator(mode="after")
    def _one_row_count(self) -> Self:
        if self.rows and self.rows_per_agent:
            raise ValueError("give rows or rows_per_agent, not both")
        return self

    def stored(self, folder: Path) -> dict[str, Any]:
        """This table for `folder`/scenario.toml. What was only in memory is saved beside it."""
        import numpy as np

        from netsim.data.npz import write_npz
        from netsim.data.sources import is_in_memory, load

        table = {key: value for key, value in self if value is not None}
        table.setdefault("data", "synthetic")
        for key in ("data", "test_data"):
            if is_in_memory(table.get(key)):
                write_npz(folder / f"{key}.npz", load(table[key], self.reading(), f"problem.{key}"))
                table[key] = f"{key}.npz"
        if np.ndim(self.x0):
            np.save(folder / "x0.npy", np.asarray(self.x0))
            table["x0"] = "x0.npy"
        elif self.x0 is not None:
            table["x0"] = _plain(self.x0)
        table["parameters"] = {key: _plain(value) for key, value in self.parameters.items()}
        return {key: value for key, value in table.items() if value != {}}

    def objective_class(self) -> Any:
        """The class that `objective` stands for."""
        from netsim import Objective, registry

        found = self.objective
        if isinstance(found, str):
            found = registry.find("objectives", found, "problem.objective")
        if not (isinstance(found, type) and issubclass(found, Objective)):
            raise ScenarioError(
                f"problem.objective: {self.objective!r} is neither a name nor a subclass of netsim.Objective."
            )
        return found

    def reading(self) -> Any:
        """How to read this problem's tables."""
        from netsim.data.dataset import Reading

        labelled = self.objective_class().label_kind != "none"
        return Reading(self.label, self.header, labelled or self.label is not None)
