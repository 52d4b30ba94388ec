"""What a sweep file may say."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from netsim.scenario.fields import AnyCase, Section

Table = dict[str, Any]
#: Columns that say what a run cost, rather than how good its answer is.
COSTS = ("iteration", "rounds", "gradients", "network_seconds", "wall_seconds", "bytes", "messages")


def listed(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _by_name(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


#: Annotates a list, so that a single value needs no brackets.
OneOrMore = BeforeValidator(listed)


class SweptMethod(Section):
    """A method to compare. Other keys are its parameters."""

    model_config = ConfigDict(extra="allow")

    name: str
    """A name from `netsim list`, or "my_file.py:MyMethod"."""
    label: str | None = None
    """What the tables and plots call it. Default: its name and parameters."""
    tune: dict[str, Annotated[list[Any], OneOrMore, Field(min_length=1)]] = Field(default_factory=dict)
    """Values to try for some parameters. "2x" is twice the value that the parameter would have had."""
    set: Table = Field(default_factory=dict)
    """Scenario keys that differ for this method."""


class Tuning(Section):
    """How the best of the values in `tune` is found. Trials use the first seed."""

    set: Table = Field(default_factory=dict)
    """Scenario keys that differ in a trial, such as a shorter budget."""
    cost: str = "gradients"
    """Of the trials that meet the stop target, the one that needs least of this column wins."""
    metric: str | None = None
    """If none does, the best last value of this column. Default: the first measure of error there is."""


class FigureSettings(Section):
    """A plot for every combination of the axes that it does not otherwise use."""

    x: str
    """A column of metrics.csv, for whole curves; or an axis of the sweep, for each run's last value."""
    y: str | None = None
    """A column of metrics.csv. Default: the first measure of error there is."""
    name: Annotated[str, Field(pattern=r"^\w[\w-]{0,80}$")] | None = None
    """It is saved as figures/NAME.png. Default: from y and x."""
    lines: Annotated[list[str], OneOrMore] = Field(default_factory=lambda: ["method"])
    """The axes whose values share a panel."""
    only: dict[str, Annotated[list[Any], OneOrMore]] = Field(default_factory=dict)
    """Keep just these values of some axes."""
    log_x: bool = False
    """A logarithmic x axis."""
    export: Annotated[list[Annotated[Literal["pdf", "svg", "png"], AnyCase]], OneOrMore] = Field(
        default_factory=list
    )
    """Also save each panel by itself, in these formats."""


class SweepFile(Section):
    """A scenario, and what to vary in it."""

    format: Literal[1] = 1
    """The version of this file's format."""
    description: str = ""
    """A line for `netsim list` and the report."""
    base: str | Table
    """The scenario: a file, a bundled name, or its tables written out under [base]."""
    set: Table = Field(default_factory=dict)
    """Scenario keys that differ from the base in every run."""
    seeds: Annotated[list[int], OneOrMore, Field(min_length=1)] | None = None
    """Default: the base's seed."""
    methods: Annotated[list[Annotated[SweptMethod, BeforeValidator(_by_name)]], OneOrMore] = Field(
        default_factory=list
    )
    """Names, or tables. Default: the base's method."""
    grid: Table = Field(default_factory=dict)
    """An axis for each dotted scenario key, with the values to give it."""
    cases: dict[str, Annotated[dict[str, Table], Field(min_length=1)]] = Field(default_factory=dict)
    """Axes whose values have names and set several keys: [cases.AXIS.NAME]."""
    tuning: Tuning = Field(default_factory=Tuning)
    figures: list[FigureSettings] = Field(default_factory=list)
    """Default: the error against gradients, rounds, bytes and network time."""
