"""Works out what a scenario would run, and refuses what cannot, before any agent starts."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from netsim import registry
from netsim.arrays import Array
from netsim.checkpoint import Checkpoint
from netsim.errors import ScenarioError
from netsim.limits import check_dimension, check_memory
from netsim.method import Constants, Method, parameters_of
from netsim.problem import Problem, build_problem
from netsim.scenario.compile import make_setup, make_timeline
from netsim.scenario.remarks import WARNING, remarks_on
from netsim.scenario.schema import Scenario, Stop
from netsim.scenario.timeline import TimelineBuilder
from netsim.setup import Setup
from netsim.topology.build import build_graph
from netsim.topology.graph import Graph

TARGETS = ("suboptimality", "distance", "consensus_error", "stationary_gap", "test_accuracy")
BUDGETS = ("iterations", "rounds", "epochs", "time", "wall_time")
MOST_WORKERS = 1000


@dataclass
class Plan:
    #: With its defaults resolved.
    scenario: Scenario
    graph: Graph
    problem: Problem
    method: Method
    setup: Setup
    #: Holds the timeline, and takes a script's additions to it.
    events: TimelineBuilder
    script: Callable[..., Any] | None
    engine: str
    engine_reason: str
    workers: int
    notes: list[str]
    warnings: list[str]
    memory_bytes: int
    #: What the run goes on from.
    checkpoint: Checkpoint | None = None

    @property
    def constants(self) -> Constants:
        return self.setup.constants

    @property
    def method_name(self) -> str:
        return vars(type(self.method)).get("name") or type(self.method).__name__

    def make_method(self) -> Method:
        return type(self.method)(**parameters_of(self.method))

    def start_of(self, agent: int) -> tuple[Array, bytes | None]:
        """An agent's starting point, and its state if the run is resumed."""
        x0 = self.problem.x0
        return x0 if x0.ndim == 1 else x0[agent], self.checkpoint.states[agent] if self.checkpoint else None


def make_plan(scenario: Scenario) -> Plan:
    scenario = scenario.model_copy(update={"stop": _with_a_budget(scenario.stop)})
    method = scenario.method.build()
    graph = build_graph(scenario.topology, scenario.seed, uniform_weights=method.needs_weights == "uniform")
    conditions, events = make_timeline(scenario, graph, method.uses_rounds)
    check_dimension(graph.agents, scenario.problem.dimension or 0, scenario.problem.dtype)
    problem = build_problem(
        scenario.problem, graph.agents, scenario.seed, scenario.stop.stationary_gap is not None
    )
    setup = make_setup(scenario, graph, problem, method, conditions, events.timeline)
    _check_method(method, scenario, setup)
    _check_settings(scenario, setup)
    _check_targets(scenario.stop, problem)

    remarks = [*graph.notes, *problem.notes, *remarks_on(scenario, setup)]
    remarks += _configure(method, setup.constants)
    engine, reason = _choose_engine(scenario, setup, method)
    workers = _count_workers(scenario, engine, graph.agents)
    resolved: dict[str, Any] = {
        "method": scenario.method.resolved(method),
        "topology": scenario.topology.model_copy(update=graph.resolved),
    }
    if not method.uses_rounds:
        resolved["measure"] = scenario.measure.model_copy(update={"interval": setup.measure_interval})
    return Plan(
        scenario.model_copy(update=resolved),
        graph,
        problem,
        method,
        setup,
        events,
        _load_script(scenario.script),
        engine,
        reason,
        workers,
        [remark for remark in remarks if not remark.startswith(WARNING)],
        [remark.removeprefix(WARNING) for remark in remarks if remark.startswith(WARNING)],
        check_memory(method, setup, problem, engine, workers),
    )


def _with_a_budget(stop: Stop) -> Stop:
    if any(getattr(stop, budget) is not None for budget in BUDGETS):
        return stop
    has_target = any(getattr(stop, target) is not None for target in TARGETS)
    return stop.model_copy(update={"iterations": 100_000 if has_target else 1000})


def _configure(method: Method, constants: Constants) -> list[str]:
    try:
        return list(method.configure(constants) or [])
    except ScenarioError:
        raise
    except Exception as error:
        raise ScenarioError(f"method: configure failed.\n{registry.users_traceback(error)}") from error


def _check_method(method: Method, scenario: Scenario, setup: Setup) -> None:
    name, constants, timeline = method.name or type(method).__name__, setup.constants, setup.timeline
    if constants.l1 and not method.proximal:
        others = ", ".join(
            key for key, kind in registry.known("methods").items() if getattr(kind, "proximal", 0)
        )
        raise ScenarioError(f"problem.l1: {name} has no proximal step. Set l1 = 0, or use one of: {others}.")
    if method.needs_weights == "psd" and constants.lambda_min < 0:
        raise ScenarioError(
            f"topology.weights: {name} needs W without negative eigenvalues, but its smallest is "
            f'{constants.lambda_min:.3g}. Use weights = "laplacian".'
        )
    if (setup.deadline or setup.staleness) and setup.on_missing not in method.policies:
        key = "sync.deadline" if setup.deadline else "sync.barrier"
        if not method.policies:
            raise ScenarioError(f"{key}: {name} needs every message in its round. Leave {key} out.")
        raise ScenarioError(
            f"sync.on_missing: {name} cannot run under {setup.on_missing!r}. "
            f"Leave {key} out, or choose from: {', '.join(method.policies)}."
        )
    leaves = any(downtime.leaves for downtime in timeline.downtimes)
    changes_graph = timeline.rewirings or len(timeline.joins) or leaves
    if method.uses_rounds and changes_graph and (method.needs_weights == "uniform" or not method.policies):
        raise ScenarioError(
            f"events: {name} needs the same graph in every round. Use `down` or `crash` events."
        )


def _check_settings(scenario: Scenario, setup: Setup) -> None:
    if setup.uneven_compute and setup.uses_rounds and not setup.compute.gradient:
        raise ScenarioError(
            'compute.gradient: slow agents need computing to cost time. Give it, as in "1ms".'
        )
    if (scenario.measure.checkpoint or 0) % setup.measure_every:
        raise ScenarioError(
            f"measure.checkpoint: it must be a multiple of measure.every, {setup.measure_every}."
        )


def _check_targets(stop: Stop, problem: Problem) -> None:
    for target, known, lack in (
        ("suboptimality", problem.optimum, "no known optimum"),
        ("distance", problem.minimizer, "no known, unique minimizer"),
        ("test_accuracy", problem.test, "no test data"),
    ):
        if getattr(stop, target) is not None and known is None:
            raise ScenarioError(
                f"stop.{target}: this problem has {lack}. Use stop.stationary_gap or a budget."
            )


def why_not_array(scenario: Scenario, setup: Setup, method: Method) -> str:
    """What keeps `array` from running this exactly, if anything."""
    timeline = setup.timeline
    obstacles = (
        (not method.uses_rounds, "the method has no rounds"),
        (not method.rowwise, "the method does not declare rowwise = True"),
        (scenario.script, "a script may change faults while messages are under way"),
        (timeline.downtimes or len(timeline.joins), "agents crash, leave or join"),
        (setup.staleness, "under the stale barrier agents are in different rounds"),
        (setup.deadline and setup.uneven_compute, "with a deadline, slow agents may skip iterations"),
        (setup.keeps_flows, "links that go down for good are given up agent by agent"),
        (setup.trace, "a trace needs an event for each message"),
    )
    return next((reason for applies, reason in obstacles if applies), "")


def _choose_engine(scenario: Scenario, setup: Setup, method: Method) -> tuple[str, str]:
    if scenario.engine in ("zmq", "discrete"):
        return scenario.engine, ""
    obstacle = why_not_array(scenario, setup, method)
    if obstacle and scenario.engine == "array":
        raise ScenarioError(f'engine: "array" cannot run this exactly: {obstacle}. Use "sim" or "discrete".')
    return ("discrete", obstacle) if obstacle else ("array", "")


def _count_workers(scenario: Scenario, engine: str, agents: int) -> int:
    if engine != "zmq":
        return 1
    workers = agents if scenario.workers == "per-agent" else min(scenario.workers, agents)
    if workers > MOST_WORKERS:
        raise ScenarioError(
            f"workers: {workers:,} processes are past the limit of {MOST_WORKERS:,}. Give fewer."
        )
    return workers


def _load_script(script: Any) -> Callable[..., Any] | None:
    if script is None:
        return None
    function = (
        registry.load_reference(script, "script") if isinstance(script, str) and ":" in script else script
    )
    if not inspect.iscoroutinefunction(function):
        raise ScenarioError(f'script: {script!r} is not an async function. Name one as "file.py:function".')
    return cast(Callable[..., Any], function)
