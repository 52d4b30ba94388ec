"""For pytest users: a scenario as an assertion, and a conformance check for a method of one's own."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from netsim.agent import Agent
from netsim.api import Options, Result, prepare, run
from netsim.errors import ScenarioError
from netsim.method import Method, parameters_of
from netsim.output.words import verdict
from netsim.scenario.load import Source

__all__ = ["assert_run", "check_method"]

#: Uneven degrees, so that a wrong weight shows. Strongly connected when read one way.
_EDGES = [[0, 1], [1, 2], [2, 3], [3, 4], [4, 0], [0, 2], [0, 3]]
_SHORT = {"stop.iterations": 12, "measure.every": 1}
_LOSSY = {
    "network.loss": "10%",
    "network.latency": "2ms",
    "network.jitter": "2ms",
    "network.duplicate": "10%",
}
_NEAR = 1e-6
_ROUNDING = 1e-9


def assert_run(source: Source, expect: Mapping[str, Any] | None = None, **options: Unpack[Options]) -> Result:
    """Run a scenario, and fail unless `netsim run` would exit with 0.

    `expect` is written as `[expect]` is, and is laid over the scenario's own. The other arguments are those
    of `netsim.run`, but no folder is written unless `out` names one.
    """
    __tracebackhide__ = True
    expected = {f"expect.{key}": wanted for key, wanted in (expect or {}).items()}
    options["set"] = {**(options.get("set") or {}), **expected}
    options.setdefault("out", False)
    result = _uninterrupted(run(source, **options))
    if result.exit_code:
        failures = (result.summary["expect"] or {}).get("failures", [])
        raise AssertionError("\n".join([*failures, _account(result)]))
    return result


def check_method(
    method: str | type[Method] | Method,
    *,
    set: Mapping[str, Any] | None = None,
    iterations: int = 5000,
    zmq: bool = True,
) -> list[str]:
    """Test what a method declares of itself, on five agents. Returns the names of the checks that applied.

    `set` changes the scenario by dotted keys, as in {"method.step": 0.1}. An exact method has `iterations`
    to reach the optimum. Without `zmq` no process is started.
    """
    __tracebackhide__ = True
    trial = _Trial(method, set or {}, iterations)
    checks, faults = trial.checks(zmq), []
    for name, check in checks.items():
        try:
            check()
        except _NonconformingError as fault:
            faults.append(f"[{name}] {fault}")
            if name in ("runs", "repeatable"):  # the others would only fail for the same reason
                break
    if faults:
        raise AssertionError("\n\n".join([f"{trial.plan.method_name} does not conform.", *faults]))
    return list(checks)


def _uninterrupted(result: Result) -> Result:
    if result.summary["status"] == "interrupted":
        raise KeyboardInterrupt
    return result


def _account(result: Result) -> str:
    summary = result.summary
    lines = [f"{verdict(summary)} {summary['message']}", *summary["diagnosis"]]
    return "\n".join([*lines, *(f"Warning: {warning}" for warning in summary["warnings"])])


class _NonconformingError(Exception):
    pass


class _Trial:
    def __init__(self, method: Any, settings: Mapping[str, Any], iterations: int) -> None:
        self._settings, self._iterations = settings, iterations
        self._scenario: dict[str, Any] = {
            "engine": "discrete",
            "topology": {"edges": _EDGES},
            "problem": {"objective": "logistic", "split": "by-label", "dimension": 4, "l2": 0.2},
            "method": {"name": method},
        }
        try:
            self.plan = prepare(self._scenario, {"set": settings})
        except ScenarioError as refusal:
            # Some methods only average.
            self._scenario["problem"] = {"objective": "average", "dimension": 4}
            try:
                self.plan = prepare(self._scenario, {"set": settings})
            except ScenarioError:
                raise refusal from None
        self._method = self.plan.method
        if self._method.needs_weights == "uniform":
            self._scenario["topology"]["directed"] = True
        self._on_array = self._method.uses_rounds and self._method.rowwise

    def checks(self, zmq: bool) -> dict[str, Callable[[], object]]:
        method, rounds = self._method, self._method.uses_rounds
        listed = [
            ("runs", True, lambda: self._reference),
            ("repeatable", True, self._repeatable),
            ("state", True, self._plain_state),
            ("rowwise", self._on_array, self._rowwise),
            ("zmq", zmq, self._on_zmq),
            ("conserved", type(method).conserved is not Method.conserved, self._conserved),
            ("retransmission", rounds, self._retransmission),
            ("exact" if method.exact else "stable", True, self._settles),
            ("proximal", method.proximal and method.exact, self._proximal),
            ("policies", method.policies, self._policies if rounds else self._tolerates_loss),
        ]
        return {name: check for name, applies, check in listed if applies}

    def _run(self, changes: Mapping[str, Any], situation: str = "", **tables: Any) -> Result:
        try:
            result = run(self._scenario | tables, set={**self._settings, **changes}, out=False)
        except ScenarioError as refusal:
            raise _NonconformingError(f"It was refused{situation}: {refusal}") from None
        if _uninterrupted(result).summary["status"] in ("failed", "stalled"):
            raise _NonconformingError(f"It did not run to the end{situation}. {_account(result)}")
        return result

    @cached_property
    def _reference(self) -> Result:
        return self._run(_SHORT)

    def _repeatable(self) -> None:
        _require_same(
            self._reference,
            self._run(_SHORT),
            "Two runs with one seed",
            "Draw from agent.random and agent.sample, and keep no state in the class or the module.",
        )

    def _plain_state(self) -> None:
        kind, instances = type(self._method), []

        async def start(method: Method, agent: Agent) -> None:
            instances.append(method)
            await kind.start(method, agent)

        watched = type(kind.__name__, (kind,), {"start": start})
        self._run(_SHORT, method={"name": watched(**parameters_of(self._method))})
        odd = {
            f"self.{name} is a {type(value).__name__}"
            for method in instances
            for name, value in vars(method).items()
            if name not in parameters_of(method) and not _is_plain(value)
        }
        if odd:
            raise _NonconformingError(
                f"{', '.join(sorted(odd))}. Only arrays of numbers and scalars can be saved as state."
            )

    def _rowwise(self) -> None:
        self._on_array = False
        _require_same(
            self._reference,
            self._run(_SHORT | {"engine": "array"}, " on `array`, although it declares rowwise = True"),
            "It declares rowwise = True, but `array` and `discrete`",
            "On `array` each row is an agent: give norms and sums axis=1, or set rowwise = False.",
        )
        self._on_array = True

    def _on_zmq(self) -> None:
        result = self._run(_SHORT | {"engine": "zmq", "workers": 2}, " on `zmq`")
        if self._method.uses_rounds:
            hint = "On `zmq` agents are in different processes: they can share nothing but messages."
            _require_same(self._reference, result, "`zmq` and `discrete`", hint)

    def _conserved(self) -> None:
        self._require_no_drift(self._reference, "on a perfect network")

    def _require_no_drift(self, result: Result, situation: str) -> None:
        scale = max(1.0, float(np.abs(result.x).max()))
        if len(off := result.metrics[result.metrics["drift"] > _ROUNDING * scale]):
            raise _NonconformingError(
                f"What `conserved` returns must sum to zero over the agents, but {situation} its mean is "
                f"{off['drift'][0]:.2g} at iteration {off['iteration'][0]:.0f}. Check `iterate` against it."
            )

    def _retransmission(self) -> None:
        _require_same(
            self._reference,
            self._run(_SHORT | _LOSSY, " when lost messages are sent again"),
            "Runs with and without retransmitted losses",
            "The iterates must not depend on time, or on the order in which agents run.",
        )

    def _settles(
        self, changes: Mapping[str, Any] | None = None, situation: str = "", hint: str = ""
    ) -> Result:
        """Reach the optimum or, if the method is not exact, at least not diverge."""
        exact = self._method.exact
        stop = {"stop.iterations": self._iterations, "stop.distance": _NEAR} if exact else {}
        engine = "sim" if self._on_array else "discrete"
        result = self._run({"engine": engine, "stop.iterations": 200, **stop, **(changes or {})}, situation)
        if result.summary["status"] == "diverged":
            raise _NonconformingError(f"It diverged{situation}. {hint}\n{_account(result)}")
        if exact and result.summary["status"] != "converged":
            hint = hint or "If a bias or noise is to be expected, set exact = False."
            raise _NonconformingError(
                f"It declares exact = True, but{situation} an agent ended {result.summary['distance']:.2g} "
                f"from the minimizer. {hint}\n{_account(result)}"
            )
        return result

    def _proximal(self) -> None:
        self._settles({"problem.l1": 0.05}, " with l1", "It declares proximal = True: apply agent.prox.")

    def _policies(self) -> None:
        for policy in self._method.policies:
            slots = _LOSSY | {"sync.deadline": "5ms", "sync.on_missing": policy}
            situation = f' under on_missing = "{policy}"'
            hint = f'If it cannot run that way, take "{policy}" out of `policies`.'
            result = self._run(_SHORT | slots, situation)
            if self._on_array:
                on_array = self._run(_SHORT | slots | {"engine": "array"}, situation)
                _require_same(result, on_array, f"`array` and `discrete`{situation}", hint)
            if policy == "reconcile":
                self._settles(slots, situation, hint)

    def _tolerates_loss(self) -> None:
        situation = " with messages lost, repeated and reordered, and unequal speeds,"
        hint = "If it needs every message once and in order, set policies = ()."
        result = self._settles(_LOSSY | {"compute.slowdown": [1, 2, 4]}, situation, hint)
        if "drift" in (result.metrics.dtype.names or ()):
            self._require_no_drift(result, situation.strip())


def _is_plain(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    return value is None or isinstance(value, int | float | str)


def _require_same(one: Result, other: Result, subject: str, hint: str) -> None:
    gap = float(np.abs(one.x - other.x).max())
    if gap <= _ROUNDING * float(np.abs(one.x).max()) or np.array_equal(one.x, other.x, equal_nan=True):
        return
    figures = ("objective", "consensus_error")
    parted = (
        int(row["iteration"])
        for row, twin in zip(one.metrics, other.metrics)
        if not np.allclose(
            [row[name] for name in figures], [twin[name] for name in figures], _ROUNDING, 1e-14
        )
    )
    since = next(parted, one.summary["iterations"])
    raise _NonconformingError(f"{subject} differ from iteration {since}, by {gap:.2g} at the end. {hint}")
