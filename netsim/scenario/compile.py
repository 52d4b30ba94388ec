"""From a scenario's network, timeline and rules of synchrony to the `Setup` that engines run."""

import math
from collections.abc import Iterator

import numpy as np

from netsim.arrays import Array
from netsim.errors import ScenarioError
from netsim.method import Constants, Method
from netsim.network.conditions import Conditions, overridden
from netsim.network.fates import draw_flights
from netsim.network.laws import LAW_NUMBER
from netsim.network.tally import HEADER_BYTES
from netsim.network.timeline import Timeline
from netsim.problem import Problem
from netsim.randomness import address
from netsim.scenario.schema import Scenario
from netsim.setup import ComputeCost, Setup
from netsim.topology.graph import Graph, one_way_margin
from netsim.units import MILLISECOND, SECOND

#: The iteration budget of a run that has another.
UNLIMITED = 10**12
_SPREAD_NEEDED = ("normal", "log-normal", "pareto")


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
    states = [Conditions(values, sync.retry) for values in _states(conditions, timeline)]
    _check(states, scenario, rounds and deadline is None)
    size = problem.dimension * problem.dtype.itemsize + HEADER_BYTES
    # A passing spell in which most messages go missing is an outage: more mixing would not carry it.
    lasting = [True, *(change.window.endless for change in timeline.changes)]
    estimates = [missing_share(state, deadline, size) for state in states]
    missing, burst = max(
        (each for each, lasts in zip(estimates, lasting) if each[0] < (1 if lasts else 0.5)),
        default=(0.0, 1.0),
    )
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
        lambda2=float(graph.lambda2 if pace == 1 or graph.agents == 1 else 1 - pace * (1 - graph.lambda2)),
        lambda_min=float(
            graph.lambda_min if pace == 1 or graph.agents == 1 else 1 - pace * (1 - graph.lambda_min)
        ),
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
    tick = compute.tick or _longest_delay(states[0], size)
    mean_iteration = max(compute.gradient, tick) / float(np.mean(1 / slowdown))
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
        checksums=scenario.script is not None or any(state.corrupt.any() for state in states),
        iterations=scenario.stop.iterations or UNLIMITED,
        measure_every=scenario.measure.every,
        measure_interval=scenario.measure.interval or math.ceil(scenario.measure.every * mean_iteration),
        trace=scenario.measure.trace,
    )


def _longest_delay(conditions: Conditions, size: int) -> int:
    """Agents that run faster than this act on values many iterations old, and flood slow links."""
    # Two vectors a message.
    delay = conditions.latency + 16 * size * SECOND / conditions.bandwidth
    return math.ceil(np.max(delay, initial=MILLISECOND))


def _states(conditions: dict[str, Array], timeline: Timeline) -> Iterator[dict[str, Array]]:
    yield conditions
    for change in timeline.changes:
        yield overridden(conditions, change.links, change.values)


def _check(states: list[Conditions], scenario: Scenario, reliable: bool) -> None:
    compute, base = scenario.compute, states[0]
    for law in _SPREAD_NEEDED:
        if ((base.law == LAW_NUMBER[law]) & (base.jitter == 0) & (base.latency > 0)).any():
            raise ScenarioError(
                f"network.distribution: a {law} delay needs its standard deviation, network.jitter."
            )
    if compute.distribution in _SPREAD_NEEDED and not compute.jitter:
        raise ScenarioError(
            f"compute.distribution: a {compute.distribution} cost needs its spread, compute.jitter."
        )
    if reliable and any(((state.corrupt > 0.99) & (state.corrupt < 1)).any() for state in states):
        raise ScenarioError("network.corrupt: above 99%, retransmission takes too many attempts. Lower it.")


def missing_share(conditions: Conditions, deadline: int | None, size: int) -> tuple[float, float]:
    """The share of messages that a slot will lack, and their mean run, from a sample of the link model."""
    if deadline is None:
        return 0.0, 1.0
    links = max(len(values) for values in vars(conditions).values() if isinstance(values, np.ndarray))
    keys = address(0, np.arange(links), np.arange(max(1, 20_000 // links))[:, None])
    flight = draw_flights(keys, conditions)
    in_time = (flight + 8 * size * SECOND / conditions.bandwidth <= deadline).mean(axis=0)
    missing = 1 - float(np.mean(in_time * (1 - conditions.loss) * (1 - conditions.corrupt)))
    stays_lost = np.where(conditions.to_bad > 0, conditions.loss_bad * (1 - conditions.to_good), 0)
    return round(missing, 12), 1 / max(1 - float(stays_lost.max()), 1e-9)
