"""Figures and runs in words, for the terminal and the report alike."""

import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from netsim.plan import Plan

#: What people call the columns of metrics.csv.
LABELS = {
    "iteration": "Iterations",
    "rounds": "Communication rounds",
    "gradients": "Local gradients per agent",
    "network_seconds": "Network time (s)",
    "wall_seconds": "Wall time (s)",
    "bytes": "Bytes sent",
    "messages": "Messages sent",
    "objective": "Objective",
    "suboptimality": "Suboptimality",
    "consensus_error": "Consensus error",
    "distance": "Distance to the minimizer",
    "stationary_gap": "Stationary gap",
    "train_accuracy": "Training accuracy",
    "test_accuracy": "Test accuracy",
    "drift": "Drift of the conserved sum",
    "survivors_suboptimality": "Survivors' suboptimality",
}
#: Measures of error, the most telling first.
ERRORS = ("suboptimality", "stationary_gap", "distance", "objective")


def number(value: Any, digits: int = 3) -> str:
    if value is None:
        return "unknown"
    if not isinstance(value, int | float):
        return str(value)
    if (
        math.isfinite(value)
        and abs(value) < 1e12
        and (value == round(value) or 10**digits <= abs(value) < 1e6)
    ):
        return f"{round(value):,}"
    return f"{value:.{digits}g}"


def count(value: float | None, noun: str) -> str:
    return f"{number(value)} {noun}{'' if value == 1 else 's'}"


def size(value: float | None) -> str:
    if value is None:
        return "unknown"
    power = next((power for power in (4, 3, 2, 1) if value >= 1000**power), 0)
    return f"{number(value / 1000**power)} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def seconds(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{number(value * 1000)} ms" if 0 < value < 1 else f"{number(value)} s"


def verdict(summary: dict[str, Any]) -> str:
    """How the run ended, in one line."""
    status, iterations = str(summary["status"]).capitalize(), summary.get("iterations")
    if not iterations:
        return f"{status}."
    if status in ("Stalled", "Failed"):
        return f"{status}. The last measurement was at iteration {number(iterations)}."
    return f"{status} after {count(iterations, 'iteration')}."


def describe_plan(plan: "Plan") -> dict[str, str]:
    """A line each on the method, problem, graph, network and engine."""
    scenario = plan.scenario
    links = scenario.network.model_dump(exclude_defaults=True, exclude={"links", "sites"})
    for share in links.keys() & {"loss", "duplicate", "reorder", "corrupt"}:
        links[share] = f"{links[share] * 100:.4g}%"
    network = _settings(links | scenario.sync.model_dump(exclude_defaults=True))
    network += [count(len(scenario.network.links), "link override")] * bool(scenario.network.links)
    network += [count(len(scenario.events), "event")] * bool(scenario.events)
    network += ["a script"] * bool(scenario.script)
    workers = f", {count(plan.workers, 'worker')}" if plan.engine == "zmq" else ""
    return {
        "method": ", ".join([plan.method_name, *_settings(scenario.method.model_extra or {})]),
        "problem": plan.problem.description,
        "graph": plan.graph.description,
        "network": ", ".join(network) or "perfect",
        "engine": plan.engine + workers + (f" ({plan.engine_reason})" if plan.engine_reason else ""),
    }


def _settings(table: dict[str, Any]) -> list[str]:
    def shown(value: Any) -> str:
        if isinstance(value, dict):
            return f"({', '.join(_settings(value))})"
        return str(value).lower() if isinstance(value, bool) else number(value, 4)[:60]

    return [f"{key} {shown(value)}" for key, value in table.items() if value is not None]


def key_figures(summary: dict[str, Any]) -> dict[str, str]:
    """What a person wants to know of a run. Figures that it lacks are left out."""
    figures = {}
    for key in ("suboptimality", "stationary_gap", "distance", "consensus_error", "survivors_suboptimality"):
        if summary.get(key) is not None:
            figures[LABELS[key]] = number(summary[key])
    if summary.get("objective") is not None:
        optimum = "" if summary.get("optimum") is None else f" (optimum {number(summary['optimum'], 10)})"
        figures["Objective"] = number(summary["objective"], 10) + optimum
    for key in ("train_accuracy", "test_accuracy"):
        if summary.get(key) is not None:
            figures[LABELS[key]] = f"{summary[key]:.2%}"
    if summary.get("iterations") is not None:
        work = [count(summary.get(f"{noun}s"), noun) for noun in ("iteration", "round", "gradient")]
        figures["Work per agent"] = ", ".join(part for part in work if not part.startswith("unknown"))
    clocks = {"network_seconds": "network", "wall_seconds": "wall", "setup_seconds": "set-up"}
    if times := [f"{seconds(summary[k])} {name}" for k, name in clocks.items() if summary.get(k) is not None]:
        figures["Time"] = ", ".join(times)
    if (messages := summary.get("messages")) and messages.get("sent"):
        fates = [
            f"{number(n)} {fate.replace('_', ' ')}"
            for fate, n in messages.items()
            if n and "sent" not in fate
        ]
        resent = f", {number(messages['resent'])} resent" if messages.get("resent") else ""
        figures["Sent"] = f"{count(messages['sent'], 'message')} ({size(summary.get('bytes'))}){resent}"
        figures["Of those"] = ", ".join(fates)
    if (late := summary.get("lateness")) and late.get("p50_ms") is not None:
        figures["Behind schedule"] = (
            f"{number(late['p50_ms'], 2)} ms median, {number(late['p99_ms'], 2)} ms p99"
        )
    return figures
