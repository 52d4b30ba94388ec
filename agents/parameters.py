"""Checks and defaults that the methods' parameters share."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import netsim


def require_positive(key: str, value: float) -> None:
    """Refuse a parameter that is zero, negative or not finite."""
    if not 0 < value < math.inf:
        raise netsim.ScenarioError(f"method.{key}: {value} is not a positive number. Give one above 0.")


def require_share(key: str, value: float, but: Literal[0, 1]) -> None:
    """Refuse a parameter outside [0, 1], or at the end that makes no sense."""
    if not 0 <= value <= 1 or value == but:
        span = "at least 0 and below 1" if but else "above 0 and at most 1"
        raise netsim.ScenarioError(f"method.{key}: {value} is out of range. Give a number {span}.")


def require_averaging(name: str, constants: netsim.Constants, instead: str) -> None:
    """Refuse any problem but averaging."""
    if not math.isclose(constants.L_local, constants.mu_local, rel_tol=1e-6):
        raise netsim.ScenarioError(
            f'method.name: "{name}" only averages. Set problem.objective = "average", with the same l2 '
            f'for every agent, or choose a method that optimizes, such as "{instead}".'
        )


def own_value(agent: netsim.Agent) -> netsim.Array:
    """In an averaging problem, the agent's value: the minimizer of its f_i."""
    x0 = agent.x0
    return x0 - agent.gradient(x0) / agent.L_local


def derive(key: str, value: float, rule: str) -> str:
    """The sentence for a default. Refuses one that the problem's constants do not give."""
    if not 0 < value < math.inf:
        raise netsim.ScenarioError(
            f"method.{key}: the default, {rule}, is not known for this objective. Set method.{key}."
        )
    return f"{key} = {value:.4g}, which is {rule}."


@dataclass
class Stepped(netsim.Method):
    """A row-wise method with a step size, which it derives unless the scenario gives one."""

    rowwise: ClassVar[bool] = True

    step: float | None = None
    """The step size. Left out, it is derived from the problem and the graph."""

    def default_step(self, constants: netsim.Constants) -> tuple[float, str]:
        """The step, and its formula."""
        raise NotImplementedError

    def configure(self, constants: netsim.Constants) -> list[str]:
        if self.step is not None:
            require_positive("step", self.step)
            return []
        if constants.L_local == 0:
            raise netsim.ScenarioError(
                "method.step: the objective has no curvature to derive it from. Set it."
            )
        self.step, rule = self.default_step(constants)
        return [derive("step", self.step, rule)]

    def advice(self, constants: netsim.Constants) -> str:
        return f"Lower method.step from {self.a:.3g}."

    @property
    def a(self) -> float:
        """The step, once configured."""
        assert self.step is not None
        return self.step


@dataclass
class Accelerated(Stepped):
    """A method with Nesterov's momentum, which it takes from the strong convexity and the step."""

    mu: float | None = None
    """The strong convexity that sets the momentum. Left out, it is derived from the problem."""

    def default_mu(self, constants: netsim.Constants) -> tuple[float, str]:
        """The strong convexity, and its name."""
        return constants.mu_global, "mu_global"

    def configure(self, constants: netsim.Constants) -> list[str]:
        notes = super().configure(constants)
        if self.mu is None:
            self.mu, rule = self.default_mu(constants)
            if self.mu <= 0:
                raise netsim.ScenarioError(
                    f"method.mu: {self.name} needs a strongly convex problem, and {rule} is {self.mu:.3g}. "
                    "Raise problem.l2, or set method.mu to an estimate."
                )
            notes.append(derive("mu", self.mu, rule))
        require_positive("mu", self.mu)
        return notes

    @property
    def q(self) -> float:
        """sqrt(mu a): the share by which an iteration shrinks the error."""
        assert self.mu is not None
        return min(1.0, math.sqrt(self.mu * self.a))

    @property
    def momentum(self) -> float:
        """The weight of the last move in the next."""
        q = self.q
        return (1 - q) / (1 + q)


@dataclass
class LocallyAccelerated(Accelerated):
    """An accelerated method whose analysis needs every f_i strongly convex."""

    def default_step(self, constants: netsim.Constants) -> tuple[float, str]:
        return 1 / constants.L_local, "1/L_local"

    def default_mu(self, constants: netsim.Constants) -> tuple[float, str]:
        if _some_agent_is_flat(constants):
            return super().default_mu(constants)
        return constants.mu_local, "mu_local"

    def configure(self, constants: netsim.Constants) -> list[str]:
        notes = super().configure(constants)
        if _some_agent_is_flat(constants):
            notes.append(
                f"Warning: {self.name} is known to converge only when every agent's objective is strongly "
                "convex, and here one is not. mudag needs that of their sum alone."
            )
        return notes


def _some_agent_is_flat(constants: netsim.Constants) -> bool:
    # An eigenvalue that should be zero comes out as rounding error.
    return constants.mu_local <= 1e-14 * constants.L_local
