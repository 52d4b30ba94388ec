"""From a sweep file to the scenarios that it stands for."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import ValidationError

from netsim.errors import ScenarioError, suggest
from netsim.output.words import LABELS
from netsim.scenario.files import locate, short_name
from netsim.scenario.keys import as_table, override
from netsim.scenario.load import check_format, load_scenario, naming
from netsim.scenario.schema import Scenario
from netsim.scenario.toml import read_toml
from netsim.scenario.wording import explain
from netsim.sweep.paths import anchored
from netsim.sweep.schema import COSTS, SweepFile, SweptMethod, Table, listed
from netsim.sweep.task import Task

SweepSource: TypeAlias = str | Path | Table
#: The scenario keys that each named value of an axis sets.
Axis = dict[str, Table]

MOST_RUNS = 100_000


@dataclass
class Cell:
    """One method at one point of the grid."""

    #: The value of each axis, "method" among them.
    labels: dict[str, str]
    #: The parameter values that compete. One empty table if nothing is tuned.
    candidates: list[Table]
    #: The scenario, but for its seed and the tuned parameters.
    table: Table
    trial_table: Table

    @property
    def tuned(self) -> bool:
        return len(self.candidates) > 1

    def run(self, parameters: Table, seed: int) -> Task:
        return Task.of(self.table | {"seed": seed}, parameters)

    def trial(self, parameters: Table, seed: int) -> Task:
        return Task.of(self.trial_table | {"seed": seed}, parameters)


@dataclass
class Sweep:
    name: str
    settings: SweepFile
    #: The values of each axis, "method" last.
    axes: dict[str, list[str]]
    seeds: list[int]
    cells: list[Cell]


def label_of(value: Any) -> str:
    """A value as the sweep file would spell it."""
    return value if isinstance(value, str) else json.dumps(value)


def describe(labels: Mapping[str, Any]) -> str:
    return ", ".join(f"{key.rpartition('.')[2]} {label_of(value)}" for key, value in labels.items())


def load_sweep(source: SweepSource, overrides: Mapping[str, Any]) -> Sweep:
    """Read a sweep, and check every scenario in it."""
    if isinstance(source, dict):
        name, written, folder = "sweep", source, Path.cwd()
    else:
        path = locate(source, sweeps=True)
        name, written, folder = short_name(path), read_toml(path), path.resolve().parent
    with naming(source):
        sweep = _expand(name, _validated(written), folder, dict(overrides))
        _check_names(sweep, {"method" if key == "methods" else key for key in overrides})
    return sweep


def _check_names(sweep: Sweep, overridden: set[str]) -> None:
    """Refuse, before any run, a figure or a tuning rule that names what the sweep does not have.

    A figure may ask for a value of an `overridden` axis that is no longer there.
    """

    def known(where: str, name: str | None, names: Sequence[str]) -> None:
        if name is not None and name not in names:
            raise ScenarioError(f"{where}: there is no {name!r}. {suggest(name, names)}")

    known("tuning.cost", sweep.settings.tuning.cost, COSTS)
    known("tuning.metric", sweep.settings.tuning.metric, list(LABELS))
    for place, figure in enumerate(sweep.settings.figures):
        known(f"figures.{place}.x", figure.x, [*LABELS, *sweep.axes])
        known(f"figures.{place}.y", figure.y, list(LABELS))
        for axis in figure.lines:
            known(f"figures.{place}.lines", axis, [name for name in sweep.axes if name != figure.x])
        for axis, values in figure.only.items():
            known(f"figures.{place}.only", axis, list(sweep.axes))
            for value in () if axis in overridden else values:
                known(f"figures.{place}.only.{axis}", label_of(value), sweep.axes[axis])


def _validated(written: Table) -> SweepFile:
    check_format(written, SweepFile, "sweep")
    table = as_table(written, SweepFile)
    if "base" not in table:
        raise ScenarioError('base: is missing. A sweep names the scenario that it varies: base = "my.toml".')
    try:
        json.dumps(table, default=_range_as_list)
        return SweepFile.model_validate(table)
    except TypeError as error:
        raise ScenarioError(
            f'{error}. A sweep is stored and sent as text: give data as a file, and code as "file.py:Name".'
        ) from None
    except ValidationError as error:
        raise ScenarioError(explain(error, table, SweepFile)) from None


def _range_as_list(value: Any) -> list[int]:
    if not isinstance(value, range) or len(value) > MOST_RUNS:
        raise TypeError(f"It holds a {type(value).__name__}")
    return list(value)


def _dotted(table: Table, above: str = "") -> Table:
    """TOML reads a.b = 1 as a table inside a table. This undoes that."""
    flat: Table = {}
    for key, value in table.items():
        flat |= (
            _dotted(value, f"{above}{key}.") if isinstance(value, dict) and value else {above + key: value}
        )
    return flat


def _by_label(where: str, labelled: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for label, value in labelled:
        if label in found:
            raise ScenarioError(f"{where}: {label} is there twice. Keep one, or give each its own label.")
        found[label] = value
    return found


def _picked(where: str, known: dict[str, Any], wanted: Any) -> dict[str, Any]:
    labels = [label_of(value) for value in listed(wanted)]
    for label in labels or [""]:
        if label not in known:
            raise ScenarioError(f"--set {where}: there is no {label!r}. {suggest(label, known)}")
    return {label: known[label] for label in labels}


def _axes(settings: SweepFile, folder: Path, overrides: Table) -> dict[str, Axis]:
    """The grid's axes, then the cases. An override that names one replaces its values, and is used up."""
    axes: dict[str, Axis] = {}
    for key, values in _dotted(settings.grid).items():
        home = Path.cwd() if key in overrides else folder
        if not (values := listed(overrides.pop(key, values))):
            raise ScenarioError(f"grid.{key}: has no values. Give at least one.")
        axes[key] = _by_label(f"grid.{key}", [(label_of(v), anchored({key: v}, home)) for v in values])
    for name, cases in settings.cases.items():
        if name in axes:
            raise ScenarioError(f"cases.{name}: is also a key of [grid]. Rename it.")
        axis = {label: anchored(_dotted(keys), folder) for label, keys in cases.items()}
        axes[name] = _picked(name, axis, overrides.pop(name)) if name in overrides else axis
    for key, mend in {"seed": "seeds", "method": "methods", "method.name": "methods"}.items():
        if key in axes:
            raise ScenarioError(
                f"{key}: cannot be an axis. List them as {mend} = [...] at the top of the file."
            )
    return axes


def _base(settings: SweepFile, folder: Path) -> Table:
    if isinstance(settings.base, dict):
        written = settings.base
    else:
        beside = folder / settings.base
        path = locate(beside if beside.is_file() or beside.suffix == ".toml" else settings.base)
        written, folder = read_toml(path), path.resolve().parent
    # What a single run is expected to do does not hold across a grid.
    return {
        key: held for key, held in anchored(as_table(written, Scenario), folder).items() if key != "expect"
    }


def _changed(table: Table, *changes: Table) -> Table:
    copy: Table = as_table(table, Scenario)
    for keys in changes:
        # TOML has no null, so empty text removes a key, as it does after --set.
        override(copy, {key: None if v == "" else v for key, v in keys.items()}, Scenario, Path.cwd())
    return copy


def _methods(settings: SweepFile, base: Table, overrides: Table) -> dict[str, SweptMethod]:
    methods = settings.methods or [SweptMethod(name=str(load_scenario(base).method.name))]
    known = _by_label("methods", [(method.label or _default_label(method), method) for method in methods])
    return _picked("methods", known, overrides.pop("methods")) if "methods" in overrides else known


def _default_label(method: SweptMethod) -> str:
    return ", ".join(filter(None, [method.name.rpartition(":")[2], describe(method.model_extra or {})]))


def _seeds(settings: SweepFile, base: Table, overrides: Table) -> list[int]:
    seeds = overrides.pop("seeds", overrides.pop("seed", settings.seeds or base.get("seed", 0)))
    if not (seeds := listed(seeds)) or not all(type(seed) is int and 0 <= seed < 2**63 for seed in seeds):
        raise ScenarioError("seeds: must be whole numbers from 0, such as [1, 2, 3].")
    return list(_by_label("seeds", [(str(seed), seed) for seed in seeds]).values())


def _expand(name: str, settings: SweepFile, folder: Path, overrides: Table) -> Sweep:
    base = _changed(_base(settings, folder), anchored(_dotted(settings.set), folder))
    axes = _axes(settings, folder, overrides)
    methods = _methods(settings, base, overrides)
    seeds = _seeds(settings, base, overrides)

    trials = (math.prod(map(len, method.tune.values())) * bool(method.tune) for method in methods.values())
    runs = math.prod(map(len, axes.values())) * (len(methods) * len(seeds) + sum(trials))
    if runs > MOST_RUNS:
        raise ScenarioError(
            f"grid: it makes {runs:,} runs, past the limit of {MOST_RUNS:,}. Split the sweep."
        )

    cells = []
    for point in itertools.product(*axes.values()):
        labels = dict(zip(axes, point))
        keys = [axes[axis][label] for axis, label in labels.items()]
        for label, method in methods.items():
            try:
                table = _changed(
                    _with_method(base, method, folder), *keys, anchored(_dotted(method.set), folder)
                )
                final = _changed(table, overrides)
                trial = _changed(final, anchored(_dotted(settings.tuning.set), folder))
                cell = Cell(labels | {"method": label}, list(_candidates(method, overrides)), final, trial)
                cell.run(cell.candidates[0], seeds[0]).check()
                if cell.tuned:
                    cell.trial(cell.candidates[-1], seeds[0]).check()
            except ScenarioError as error:
                raise ScenarioError(f"with {describe(labels | {'method': label})}: {error}") from None
            cells.append(cell)
    values = {axis: list(named) for axis, named in axes.items()} | {"method": list(methods)}
    return Sweep(name, settings, values, seeds, cells)


def _with_method(base: Table, method: SweptMethod, folder: Path) -> Table:
    """The base's parameters carry over only to the base's own method."""
    chosen = anchored({"name": method.name, **(method.model_extra or {})}, folder)
    own = base.get("method")
    inherited = own if isinstance(own, dict) and own.get("name") == chosen["name"] else {}
    return base | {"method": inherited | chosen}


def _candidates(method: SweptMethod, overrides: Table) -> Iterator[Table]:
    tuned = {key: values for key, values in method.tune.items() if f"method.{key}" not in overrides}
    return (dict(zip(tuned, values)) for values in itertools.product(*tuned.values()))
