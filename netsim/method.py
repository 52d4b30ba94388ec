"""What a decentralized method is, from one agent's point of view."""

import math
from dataclasses import dataclass, fields, is_dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from netsim.arrays import Array

if TYPE_CHECKING:
    from netsim.agent import Agent

POLICIES = ("reconcile", "self", "last", "zero")


@dataclass(frozen=True)
class Constants:
    """All that is known of the whole problem and network at the start. Unknown figures are NaN."""

    agents: int
    dimension: int
    rows: float  # in the mean shard
    L_global: float  # smoothness of the average of the f_i
    mu_global: float  # its strong convexity
    L_local: float  # the largest smoothness of an f_i
    mu_local: float  # the smallest strong convexity of an f_i; negative if one is not convex
    l1: float
    lambda2: float  # W's second largest eigenvalue; 0 for a single agent
    lambda_min: float  # its smallest
    mean_degree: float
    #: On a directed graph, the least (1 - |z|)^2/|Im z| over W's eigenvalues z.
    one_way_margin: float = math.inf
    missing: float = 0.0  # the expected share of a round's messages that are not used
    absent: float = 0.0  # the share of links that a changing graph leaves out; `missing` includes it
    burst: float = 1.0  # the mean run of consecutive missing messages on a link
    row_slopes: int = 0  # how many numbers stand for one row's gradient in a linear model; else 0
    staleness: int = 0  # how many rounds old a value may be when it is used


class Method:
    """A method, written once for every engine.

    Make the subclass a dataclass: its fields are the parameters that `[method]` sets, and its other
    attributes are its state. `x` is the iterate that is measured. Arrays have shape (agents held, d).
    """

    #: The name a scenario uses. Bundled methods and plug-ins need one.
    name: ClassVar[str] = ""
    #: No row's result depends on another row but through `agent`. Only then can `array` run it.
    rowwise: ClassVar[bool] = False
    #: False for methods that use `send`, `receive` and `sleep`, and never wait for a round.
    uses_rounds: ClassVar[bool] = True
    #: What W must be. "symmetric": doubly stochastic, on an undirected graph. "psd": also without
    #: negative eigenvalues. "uniform": 1/(1 + in-degree), on a graph that may be directed.
    needs_weights: ClassVar[Literal["symmetric", "psd", "uniform"]] = "symmetric"
    #: The `on_missing` policies it may run under. Empty if it needs every message.
    policies: ClassVar[tuple[str, ...]] = POLICIES
    #: It applies `agent.prox`, so it solves problems with l1.
    proximal: ClassVar[bool] = False
    #: It reaches the optimum on a perfect network. False if a constant step leaves a bias or noise.
    exact: ClassVar[bool] = True
    #: What `conserved` stands for, in words that fit "... drifted".
    conserves: ClassVar[str] = "the conserved sum"
    #: Which setting shrinks the method's state, for a run that would not fit in memory.
    memory_advice: ClassVar[str] = ""

    x: Array

    def configure(self, constants: Constants) -> list[str]:
        """Fill in the parameters left open, once, before the run; return a sentence for each choice.

        A sentence that starts with "Warning: " is shown as one. Raise `ScenarioError` to refuse the run.
        """
        return []

    def memory(self, constants: Constants) -> int:
        """How many numbers one agent keeps."""
        return 8 * constants.dimension

    def advice(self, constants: Constants) -> str:
        """What to change if the method diverges."""
        return "Lower method.step."

    async def start(self, agent: "Agent") -> None:
        """Set up the state. It runs again when an agent restarts with its state lost."""
        self.x = agent.x0

    async def iterate(self, agent: "Agent") -> None:
        """Do one iteration."""
        raise NotImplementedError

    def conserved(self, agent: "Agent") -> Array | None:
        """Each agent's part of a sum that stays zero between iterations, if there is one."""
        return None


def parameter_names(method: Any) -> list[str]:
    """Of a method or its class."""
    return [field.name for field in fields(method) if field.init] if is_dataclass(method) else []


def parameters_of(method: Method) -> dict[str, Any]:
    return {name: getattr(method, name) for name in parameter_names(method)}


def checked_iterate(method: Method, agent: "Agent") -> Array:
    """The method's `x`, in the problem's type."""
    x, shape = getattr(method, "x", None), (len(agent.ids), agent.constants.dimension)
    if np.shape(x) != shape:  # type: ignore[arg-type]
        found = "is not set" if x is None else f"has shape {np.shape(x)}"
        raise ValueError(f"the method's self.x {found}, but must have shape (agents held, d) = {shape}")
    return np.asarray(x, agent.objective.dtype)
