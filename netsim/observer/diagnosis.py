"""Why a run went wrong: which invariant broke, when, and what to change."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from netsim.arrays import Array
from netsim.errors import name_some
from netsim.network.conditions import Conditions
from netsim.observer.history import History
from netsim.plan import TARGETS, Plan

#: An error this small, relative to the first, is as good as exact.
_EXACT = 1e-11
_OUTAGES = {"partition": "A partition", "hold": "A hold", "network": "A total loss"}


def diagnose(plan: Plan, history: History, status: str, messages: dict[str, int]) -> list[str]:
    if status == "stalled":
        return list(_stall(plan))
    if history.last is None or status in ("failed", "interrupted"):
        return []
    findings = list(_drift(plan, history, status))
    if status == "diverged":
        findings += _divergence(plan, history, messages)
    elif status == "finished":
        findings += _shortfall(plan, history, messages, explained=bool(findings))
    if history.gone:
        findings.append(
            f"Gone for good: agent {name_some(history.gone)}. That data has left the problem, "
            "so the figures under `survivors` are the ones to judge by."
        )
    return findings


def _stall(plan: Plan) -> Iterator[str]:
    timeline, setup = plan.events.timeline, plan.setup
    or_deadline = "."
    if setup.reliable and plan.method.policies and not setup.staleness:
        or_deadline = ", or set sync.deadline so that rounds go on without the missing messages."
    for outage in timeline.outages:
        if outage.window.endless:
            what = _OUTAGES.get(outage.cause, "A link outage")
            yield f"{what} never ends, and agents wait for what it blocks. End it with `until`{or_deadline}"
            break
    if crashed := {down.agent for down in timeline.downtimes if down.window.endless and not down.leaves}:
        names = name_some(sorted(crashed))
        yield f"Agent {names} crashed and never restarts. End the crash with `until`{or_deadline}"
    conditions = Conditions(setup.conditions, setup.retry)
    if (np.maximum(conditions.loss, conditions.corrupt) >= 1).any():
        yield f"Some links lose every message, however often it is sent. Lower their loss{or_deadline}"


def _drift(plan: Plan, history: History, status: str) -> Iterator[str]:
    setup, timeline, last, since = plan.setup, plan.events.timeline, history.last, history.drift_since
    assert last
    if since is None or not math.isfinite(last.drift):
        return
    misses = setup.deadline or setup.staleness
    # Flows still to be settled put the sum off by as much as the agents disagree, and only for now.
    if misses and setup.on_missing == "reconcile" and (status != "finished" or not _has_settled(history)):
        return
    if misses and setup.on_missing != "reconcile":
        cause = f'Under on_missing = "{setup.on_missing}", one end of a link moves when the other does not. '
        allowed = "reconcile" in plan.method.policies
        cause += 'Use "reconcile", or retransmit.' if allowed else "Retransmit: leave [sync] out."
    elif (
        any(down.loses_state or down.window.endless for down in timeline.downtimes) and not setup.keeps_flows
    ):
        cause = "An agent lost its state or went for good, and took its part of the sum along. "
        cause += 'Keep its state, or use a method with rounds under on_missing = "reconcile".'
    elif (misses and last.drift < 100 * last.consensus_error) or (setup.keeps_flows and since == last):
        return
    elif misses or setup.keeps_flows:
        cause = "A link fell silent with a flow unsettled. Let it come back, or end it with a `down` event."
    elif status == "diverged":
        return
    else:
        lossy = (
            "if messages are lost or repeated"
            if not setup.uses_rounds
            else "even though every message arrived"
        )
        cause = f"The method's own update does not keep it {lossy}. Check `iterate` against `conserved`."
    yield (
        f"The invariant broke: {plan.method.conserves} has drifted since iteration {since.iteration} "
        f"({since.seconds:.3g} s), and is off by {last.drift:.2g}. {cause}"
    )


def _divergence(plan: Plan, history: History, messages: dict[str, int]) -> Iterator[str]:
    if parts := _parts(plan, history):
        yield f"The network ends in {parts} parts that do not hear each other both ways. Heal it."
        return
    yield plan.method.advice(plan.constants)
    missing = 1 - messages["delivered"] / max(messages["sent"], 1)
    if plan.setup.deadline and missing > 0.01:
        yield f"{missing:.0%} of messages went missing, which weakens mixing. Lengthen sync.deadline."
    if plan.setup.staleness:
        yield "Stale values narrow the stable range. Lower sync.staleness."


def _rate(history: History) -> float:
    """Decades of error gained in each iteration, over the last third of the run."""
    samples = history.samples
    third = max(1, len(samples) // 3)
    if len(samples) < 6:
        return math.nan
    earlier, later = (
        max(max(sample.error for sample in part), 1e-300)
        for part in (samples[-2 * third : -third], samples[-third:])
    )
    return math.log10(earlier / later) / max(1, samples[-1].iteration - samples[-1 - third].iteration)


def _has_settled(history: History) -> bool:
    """The error hardly falls, and not because it has been that slow all along."""
    samples, rate = history.samples, _rate(history)
    if not rate * samples[-1].iteration < 0.2:
        return False
    errors = [max(sample.error, 1e-300) for sample in samples]
    recent = errors[-len(errors) // 3 - 1 :]
    overall = math.log10(max(errors) / errors[-1]) / samples[-1].iteration
    return rate < overall / 10 or any(later >= earlier for earlier, later in pairwise(recent))


def _shortfall(plan: Plan, history: History, messages: dict[str, int], explained: bool) -> Iterator[str]:
    last, first, stop = history.last, history.samples[0], plan.scenario.stop
    assert last
    has_target = any(getattr(stop, target) is not None for target in TARGETS)
    if plan.problem.optimum is None or math.isnan(rate := _rate(history)):
        return
    if not _has_settled(history):
        slowly = rate * last.iteration < 0.2
        if stop.suboptimality and not explained and last.error > stop.suboptimality and rate > 0:
            more = math.log10(last.error / stop.suboptimality) / rate
            advice = " A longer method.step may be faster." * slowly
            yield f"The error was still falling, and needs about {more:,.0f} more iterations.{advice}"
        return
    floor = _EXACT * max(first.error, abs(plan.problem.optimum))
    if last.error < floor * (1e6 if plan.problem.dtype == np.float32 else 1):
        if has_target:
            yield "The error is as small as rounding allows. Loosen the target."
        return
    settled = f"The run settled at a wrong point, with an error of {last.error:.2g}."
    if explained:
        yield settled
    elif plan.setup.deadline and messages["delivered"] < 0.05 * messages["sent"]:
        yield f"{settled} Hardly any message came in time. Lengthen sync.deadline, or lower the loss."
    elif parts := _parts(plan, history):
        yield f"{settled} The network ends in {parts} parts that do not hear each other both ways. Heal it."
    elif not plan.setup.uses_rounds and (lost := _lost_for_good(plan, history)):
        yield f"{settled} {lost} gone for good, and the last values sent stay in the sums. Let them return."
    elif not plan.method.exact:
        yield f"{settled} {plan.method_name} does that on any network at a constant step. Lower method.step."
    else:
        advice = plan.method.advice(plan.constants)
        yield f"The error stopped falling at {last.error:.2g}, with no invariant broken. {advice}"


def _lost_for_good(plan: Plan, history: History) -> str:
    setup, dead = plan.setup, _dead_links(plan, history)
    if gone := history.gone:
        return f"Agent {name_some(gone)} is"
    links = [f"{source} to {target}" for source, target in zip(setup.source[dead], setup.target[dead])]
    return f"The link from {name_some(links)} is" if links else ""


def _dead_links(plan: Plan, history: History) -> Array:
    setup, gone = plan.setup, history.gone
    conditions = Conditions(setup.conditions, setup.retry)
    dead: Array = np.isin(setup.source, gone) | np.isin(setup.target, gone) | (conditions.loss >= 1)
    for outage in plan.events.timeline.outages:
        dead |= outage.links & (outage.window.endless and history.began(outage.window))
    return dead


def _parts(plan: Plan, history: History) -> int:
    """Into how many parts faults without an end split the survivors; 0 if they stay connected."""
    from scipy.sparse import coo_array, csgraph

    setup, dead = plan.setup, _dead_links(plan, history)
    if not setup.directed:
        dead |= dead[setup.by_target]
    ends = setup.source[~dead], setup.target[~dead]
    links = coo_array((np.ones(len(ends[0])), ends), shape=(setup.agents, setup.agents))
    parts: int = csgraph.connected_components(links, connection="strong")[0] - len(history.gone)
    return parts if parts > 1 else 0
