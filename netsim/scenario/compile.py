"""From a scenario's network, timeline and rules of synchrony to the `Setup` that engines run."""

import math

import numpy as np

from netsim.arrays import Array
from netsim.errors import ScenarioError
from netsim.method import Constants, Method
from netsim.network.laws import LAW_NUMBER, LAWS
from netsim.network.tally import HEADER_BYTES
from netsim.network.timeline import Timeline
from netsim.problem import Problem
from netsim.scenario.conditions import link_conditions
from netsim.scenario.faults.changes import without_total_loss
from netsim.scenario.missing import worst_missing
from netsim.scenario.network import Compute
from netsim.scenario.schema import Scenario
from netsim.scenario.timeline import TimelineBuilder
from netsim.setup import ComputeCost, Setup
from netsim.topology.graph import Graph
from netsim.topology.one_way import one_way_margin
from netsim.units import LONGEST, MILLISECOND, SECOND

#: The iteration budget of a run that has another.
UNLIMITED = 10**12


def make_timeline(
    scenario: Scenario, graph: Graph, uses_rounds: bool
) -> tuple[dict[str, Array], TimelineBuilder]:
    """The links' first conditions, and what events do from there."""
    build = TimelineBuilder(scenario, graph, uses_rounds)
    conditions = without_total_loss(build, link_conditions(scenario.network, graph, build.traces))
    build.add_all(scenario.events)
    _check_spreads(conditions, scenario.compute)
    if build.reliable:
        _check_corruption(conditions, build.timeline)
    return conditions, build


def make_setup(
    scenario: Scenario,
    graph: Graph,
    problem: Problem,
    method: Method,
    conditions: dict[str, Array],
    timeline: Timeline,
) -> Setup:
    sync, compute, rounds = scenario.sync, scenario.compute, method.uses_rounds
    deadline = sync.deadline if rounds else None
    staleness = sync.staleness if rounds and sync.barrier == "stale" else 0
    # Late flows overshoot unless each is smaller by as much as it may be late.
    pace = 1 / (1 + staleness) if sync.on_missing == "reconcile" else 1.0

    def paced(eigenvalue: float) -> float:
        return float(eigenvalue if pace == 1 or graph.agents == 1 else 1 - pace * (1 - eigenvalue))

    size = problem.dimension * problem.dtype.itemsize + HEADER_BYTES
    missing, burst = worst_missing(conditions, timeline.changes, deadline, size)
    shares = [each.share if each.graphs is None else float(each.graphs.mean()) for each in timeline.rewirings]
    # A spell with no links at all is an outage too.
    absent = 1.0 - math.prod(filter(None, shares))
    constants = Constants(
        agents=graph.agents,
        dimension=problem.dimension,
        rows=float(problem.rows),
        L_global=float(problem.L_global),
        mu_global=float(problem.mu_global),
        L_local=float(problem.L_local),
        mu_local=float(problem.mu_local),
        l1=float(problem.l1),
        lambda2=paced(graph.lambda2),
        lambda_min=paced(graph.lambda_min),
        mean_degree=len(graph.source) / graph.agents,
        one_way_margin=one_way_margin(graph),
        missing=missing + absent * (1 - missing),
        absent=absent,
        burst=burst,
        row_slopes=problem.row_slopes,
        staleness=staleness,
    )
    wipes_links = (
        scenario.script is not None
        or any(outage.final and deadline for outage in timeline.outages)
        or any(
            down.loses_state or down.leaves or (deadline and down.window.endless)
            for down in timeline.downtimes
        )
    )
    reconciles = (
        rounds and not staleness and sync.on_missing == "reconcile" and "reconcile" in method.policies
    )
    slowdown = np.resize(np.array(compute.slowdown), graph.agents)
    tick = compute.tick or _longest_delay(conditions, size)
    return Setup(
        seed=scenario.seed,
        constants=constants,
        source=graph.source,
        target=graph.target,
        weight=graph.weight * pace,
        directed=graph.directed,
        conditions=conditions,
        agent_bandwidth=scenario.network.agent_bandwidth,
        timeline=timeline,
        compute=ComputeCost(
            compute.gradient, compute.jitter, LAW_NUMBER[compute.distribution], slowdown, tick
        ),
        uses_rounds=rounds,
        deadline=deadline,
        on_missing=sync.on_missing,
        staleness=staleness,
        retry=sync.retry,
        barrier_every=sync.every if rounds and sync.barrier == "global" else None,
        barrier_latency=sync.barrier_latency,
        keeps_flows=bool(reconciles and wipes_links),
        iterations=scenario.stop.iterations or UNLIMITED,
        measure_every=scenario.measure.every,
        measure_interval=scenario.measure.interval or _interval(scenario, tick, slowdown),
        trace=scenario.measure.trace,
    )


def _interval(scenario: Scenario, tick: int, slowdown: Array) -> int:
    """About `measure.every` mean iterations of a method without rounds."""
    compute = scenario.compute
    # Costs stop at 0, so a wide spread sets their mean.
    cost = max(compute.gradient, tick, compute.jitter / 4 * LAWS[compute.distribution].goes_negative)
    return math.ceil(min(scenario.measure.every * (cost / float(np.mean(1 / slowdown))), LONGEST))


def _longest_delay(conditions: dict[str, Array], size: int) -> int:
    """Agents that run faster than this act on values many iterations old, and flood slow links."""
    # Two vectors a message.
    delay = conditions["latency"] + 16 * size * SECOND / conditions["bandwidth"]
    return math.ceil(np.max(delay, initial=MILLISECOND))


def _corruptions(conditions: dict[str, Array], timeline: Timeline) -> Array:
    """Every value that `corrupt` takes."""
    return np.append(conditions["corrupt"], [change.values.get("corrupt", 0) for change in timeline.changes])


def _check_corruption(conditions: dict[str, Array], timeline: Timeline) -> None:
    shares = _corruptions(conditions, timeline)
    if ((shares > 0.99) & (shares < 1)).any():
        raise ScenarioError("network.corrupt: above 99%, retransmission takes too many attempts. Lower it.")


def _check_spreads(conditions: dict[str, Array], compute: Compute) -> None:
    no_spread = (conditions["jitter"] == 0) & (conditions["latency"] > 0)
    for name, law in LAWS.items():
        if law.without_spread == "refused" and (no_spread & (conditions["law"] == LAW_NUMBER[name])).any():
            raise ScenarioError(
                f"network.distribution: a {name} delay needs its standard deviation, network.jitter."
            )
    if LAWS[compute.distribution].without_spread == "refused" and not compute.jitter:
        raise ScenarioError(
            f"compute.distribution: a {compute.distribution} cost needs its spread, compute.jitter."
        )
