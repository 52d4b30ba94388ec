"""What the commands print. It is plain text, so nothing in a user's names is taken for markup."""

import math
import shutil
import textwrap
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from netsim.output.words import describe_plan, key_figures, number, size

if TYPE_CHECKING:
    from netsim.plan import Plan


def wrapped(text: str, first: str = "") -> str:
    """Text that hangs from `first`. A traceback keeps its own lines."""
    if "\n" in text:
        return first + text
    width = max(min(shutil.get_terminal_size((120, 24)).columns, 120), len(first) + 30)
    hanging = " " * len(first)
    return (
        textwrap.fill(
            text,
            width,
            initial_indent=first,
            subsequent_indent=hanging,
            break_long_words=False,
            break_on_hyphens=False,
        )
        or first.rstrip()
    )


def aligned(named: Mapping[str, str]) -> str:
    width = max(map(len, named), default=0)
    return "\n".join(wrapped(text, f"  {name:<{width}}  ") for name, text in named.items())


def plan_text(plan: "Plan", more: Mapping[str, str] | None = None) -> str:
    """What is about to run."""
    lines = {key.capitalize(): line for key, line in describe_plan(plan).items()}
    parts = [wrapped(plan.scenario.description), aligned(lines | dict(more or {}))]
    parts += [wrapped(note, "Note: ") for note in plan.notes]
    parts += [wrapped(warning, "Warning: ") for warning in plan.warnings]
    return "\n".join(filter(None, parts))


def plan_figures(plan: "Plan") -> dict[str, Any]:
    """What `netsim check --json` gives."""
    graph = plan.graph
    return {
        "engine": plan.engine,
        "workers": plan.workers,
        "method": plan.method_name,
        "parameters": plan.scenario.method.model_extra,
        "agents": graph.agents,
        "links": len(graph.source),
        "spectral_gap": 1 - graph.lambda2,
        "constants": asdict(plan.constants),
        "stop": plan.scenario.stop.model_dump(exclude_none=True),
        "memory_bytes": plan.memory_bytes,
        "setup": describe_plan(plan),
        "notes": plan.notes,
        "warnings": plan.warnings,
    }


def check_text(plan: "Plan") -> str:
    def known(figures: Mapping[str, float]) -> str:
        return ", ".join(f"{name} {number(v, 4)}" for name, v in figures.items() if not math.isnan(v))

    c = plan.constants
    stop = plan.scenario.stop.model_dump(exclude_none=True)
    more = {
        "Spectrum": known({"gap": 1 - c.lambda2, "lambda2": c.lambda2, "lambda_min": c.lambda_min}),
        "Curvature": known(
            {name: getattr(c, name) for name in ("L_global", "mu_global", "L_local", "mu_local")}
        ),
        "Stops at": " or ".join(f"{key} {number(value)}" for key, value in stop.items()),
        "Memory": f"about {size(plan.memory_bytes)}",
    }
    return plan_text(plan, {name: line for name, line in more.items() if line})


def closing_text(summary: dict[str, Any]) -> str:
    """What follows the verdict."""
    parts = [wrapped(said) for said in (summary.get("message"), *(summary.get("diagnosis") or [])) if said]
    parts.append(aligned(key_figures(summary)))
    parts += [wrapped(warning, "Warning: ") for warning in summary.get("warnings") or []]
    if expect := summary.get("expect"):
        parts += [wrapped(failure, "Not as expected: ") for failure in expect["failures"]] or ["As expected."]
    return "\n".join(filter(None, parts))
