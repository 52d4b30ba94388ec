"""What a run that has ended comes to: summary.json, the last iterates, and the figures by link and agent."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from netsim.arrays import Array
from netsim.network.conditions import Conditions
from netsim.network.tally import OUTCOMES, Tally
from netsim.observer.diagnosis import diagnose
from netsim.observer.observer import Observer
from netsim.observer.points import Point
from netsim.outcome import Outcome
from netsim.plan import Plan
from netsim.setup import Setup
from netsim.units import SECOND


def sum_up(plan: Plan, observer: Observer) -> Outcome:
    point, row, setup = observer.point, observer.row, plan.setup
    messages = _messages(point.tally if point else Tally(), setup)
    summary: dict[str, Any] = {
        "status": observer.status,
        "message": observer.message,
        "engine": plan.engine,
        "method": plan.method_name,
        "agents": setup.agents,
        "workers": plan.workers,
        "iterations": row.get("iteration", 0),
        **dict.fromkeys(("rounds", "gradients", "network_seconds", "wall_seconds", "bytes"), 0),
        **dict.fromkeys(("objective", "suboptimality", "consensus_error")),
        **{name: value for name, value in row.items() if name != "iteration"},
        "optimum": plan.problem.optimum,
        "setup_seconds": observer.setup_seconds,
        "messages": messages,
        "faults": plan.events.faults(),
        "diagnosis": diagnose(plan, observer.history, observer.status, messages),
        "warnings": [*plan.warnings, *observer.warnings, *_afterthoughts(plan, observer, messages)],
        **observer.extras,
    }
    if point and point.gone:
        theirs = observer.gauge.survivors_problem
        summary["survivors"] = {
            "agents": len(point.x) - len(point.gone),
            "gone": list(point.gone),
            "optimum": theirs and theirs.optimum,
            "suboptimality": None,
            **observer.figures,
        }
    x = point.x if point else np.broadcast_to(plan.problem.x0, (setup.agents, plan.problem.dimension))
    return Outcome(summary, np.array(x), _details(setup, point))


def _messages(tally: Tally, setup: Setup) -> dict[str, int]:
    counts = {name: count for name, count in asdict(tally).items() if name != "bytes"}
    # Every receiver is past these rounds, so with slots what has no outcome yet can only be late.
    pending = tally.sent - sum(counts[outcome] for outcome in OUTCOMES)
    late = pending if setup.deadline else 0
    return counts | {"late": late, "in_flight": pending - late}


def _afterthoughts(plan: Plan, observer: Observer, messages: dict[str, int]) -> Iterator[str]:
    events = plan.events
    missed = {
        events.labels[each.number] for each in events.timeline.windows if not observer.history.began(each)
    }
    if observer.status in ("converged", "finished") and (missed := missed - events.recurring):
        timeless = not observer.row.get("network_seconds")
        why = " Nothing in the scenario takes time, so the clock stayed at 0." if timeless else ""
        yield f"The run ended before these events began: {'; '.join(sorted(missed)[:8])}.{why}"
    if messages["late"] > messages["sent"] / 2:
        yield f"{messages['late'] / messages['sent']:.0%} of the messages missed sync.deadline."


def _details(setup: Setup, point: Point | None) -> dict[str, Array]:
    conditions = Conditions(setup.conditions, setup.retry)
    clock, computing = (point.clock, point.computing) if point else (0, np.zeros(setup.agents))
    return {
        "source": setup.source,
        "target": setup.target,
        "loss": np.broadcast_to(conditions.loss, setup.source.shape),
        "latency_seconds": np.broadcast_to(conditions.latency / SECOND, setup.source.shape),
        "computing_seconds": computing / SECOND,
        "waiting_seconds": np.maximum(clock - computing, 0) / SECOND,
    }
