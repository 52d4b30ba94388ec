"""A whole scenario, and its tables about the run itself."""

from typing import Annotated, Any, Literal

from pydantic import Field

from netsim.scenario.events import Event
from netsim.scenario.fields import AnyCase, Count, Duration, Positive, Reference, Section, Share
from netsim.scenario.method import MethodSettings
from netsim.scenario.network import Compute, Network, Sync
from netsim.scenario.problem import ProblemSettings
from netsim.scenario.topology import TopologySettings

Status = Literal["converged", "finished", "diverged", "stalled", "failed", "interrupted"]


class Stop(Section):
    """The run ends at the first measurement that meets a target or uses up a budget."""

    iterations: Count | None = None
    """A budget. Default 1000 if no other budget is given, or 100,000 with a target."""
    rounds: Count | None = None
    """A budget of communication rounds."""
    epochs: Positive | None = None
    """A budget of passes over the data, that is of full local gradients."""
    time: Duration | None = None
    """A budget of network time."""
    wall_time: Duration | None = None
    """A budget of real time."""
    suboptimality: Positive | None = None
    """A target for the objective at the mean iterate, less the optimum."""
    distance: Positive | None = None
    """A target for the largest distance of an agent from the minimizer."""
    consensus_error: Positive | None = None
    """A target for the root mean square distance of the agents from their mean."""
    stationary_gap: Positive | None = None
    """A target for the gradient's norm at the mean iterate plus the agents' mean distance from it."""
    test_accuracy: Share | None = None
    """A target for the accuracy of the mean iterate on the test data."""


class Measure(Section):
    """How often the observer looks, and what it keeps."""

    every: Count = 10
    """Iterations between measurements. The last is always measured."""
    interval: Annotated[Duration, Field(gt=0)] | None = None
    """Network time between measurements, for methods without rounds. Default: `every` mean iterations."""
    trace: bool = False
    """Write every message to trace.json, for Perfetto."""
    checkpoint: Count | None = None
    """Iterations between checkpoints, for `netsim resume`. Default: about one a minute, in a long run."""


class Scenario(Section):
    """Everything that decides a run."""

    format: Literal[1] = 1
    """The version of this file's format."""
    description: str = ""
    """A line for `netsim list` and the report."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Decides every random draw."""
    engine: Annotated[Literal["zmq", "discrete", "array", "sim"], AnyCase] = "zmq"
    """`sim` is `array` where that is exact, and otherwise `discrete`."""
    workers: Count | Annotated[Literal["per-agent"], AnyCase] = 1
    """How many processes share the agents on `zmq`."""
    script: Reference = None
    """An async function that drives the timeline as the run goes, as "file.py:function"."""
    topology: TopologySettings
    problem: ProblemSettings
    method: MethodSettings
    network: Network = Field(default_factory=Network)
    compute: Compute = Field(default_factory=Compute)
    sync: Sync = Field(default_factory=Sync)
    events: list[Event] = Field(default_factory=list)
    stop: Stop = Field(default_factory=Stop)
    measure: Measure = Field(default_factory=Measure)
    expect: dict[str, Any] = Field(default_factory=dict)
    """What must hold of the summary, for exit code 0: a value, a list of values, or {min, max}.
    A bare number is the most for an error, and the least for an accuracy."""
