"""`[expect]`: conditions on the summary, which make a scenario a regression test."""

import operator
import re
import reprlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, get_args

from netsim.errors import ScenarioError, suggest
from netsim.scenario.schema import Status
from netsim.units import NUMBER

_MESSAGES = "sent delivered lost late resent corrupted duplicates dropped cut discarded in_flight"
_LATENESS = "p50_ms p99_ms max_ms within_1ms host_share missed_deadlines"
_TRANSPORT = "recoveries resent_frames malformed_frames refused_clients absences restarts died_messages"
#: Of the iterates of all agents, and again of the survivors'.
_MEASURED = (
    *("agents", "objective", "optimum", "suboptimality", "consensus_error", "distance", "stationary_gap"),
    *("train_accuracy", "test_accuracy"),
)
#: The figures that are words, and the words they can be. None allows any.
WORDS = {"status": get_args(Status), "engine": ("zmq", "discrete", "array"), "method": None}
NUMBERS = (
    *_MEASURED,
    *("drift", "survivors_suboptimality"),
    *("workers", "iterations", "rounds", "gradients", "bytes", "unaccounted_messages"),
    *("network_seconds", "wall_seconds", "setup_seconds"),
    *(f"messages.{name}" for name in _MESSAGES.split()),
    *(f"lateness.{name}" for name in _LATENESS.split()),
    *(f"transport.{name}" for name in _TRANSPORT.split()),
    *(f"survivors.{name}" for name in _MEASURED),
)
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "one of": lambda found, allowed: found in allowed,
}
_ERRORS = ("suboptimality", "consensus_error", "distance", "stationary_gap", "drift")
_BOUNDS = {"min": ">=", "max": "<="}
_COMPARISON = re.compile(rf"\s*(<=|>=|==|!=|<|>)\s*({NUMBER})\s*")


@dataclass(frozen=True)
class Condition:
    figure: str
    comparison: str
    value: Any

    def failure(self, summary: dict[str, Any]) -> str | None:
        found = figure_of(summary, self.figure)
        if found is not None and _COMPARISONS[self.comparison](found, self.value):
            return None
        wanted = " or ".join(map(str, self.value)) if self.comparison == "one of" else self.value
        sign = "" if self.comparison in ("one of", "==") else f"{self.comparison} "
        return f"{self.figure} is {'unknown' if found is None else found}, but {sign}{wanted} was expected."


def figure_of(summary: dict[str, Any], dotted: str) -> Any:
    """A summary's figure, or None. A list counts as its length."""
    found: Any = summary
    for part in dotted.split("."):
        found = found.get(part) if isinstance(found, dict) else None
    return len(found) if isinstance(found, list) else found


def conditions(expect: dict[str, Any], above: str = "") -> Iterator[Condition]:
    """What an `[expect]` table asks. Raises ScenarioError for what no run could answer."""
    for key, wanted in expect.items():
        figure = f"{above}{key}".lower()
        group = [name for name in NUMBERS if name.startswith(f"{figure}.")]
        if figure in WORDS:
            yield Condition(figure, "one of", _words(figure, wanted))
        elif figure in NUMBERS:
            yield from _on_number(figure, wanted)
        elif group and isinstance(wanted, dict) and not wanted.keys() & _BOUNDS:
            yield from conditions(wanted, f"{figure}.")
        else:
            hint = f"Choose from: {', '.join(group)}." if group else suggest(figure, _alongside(figure))
            raise ScenarioError(f"expect: {figure[:80]!r} is not a figure of the summary. {hint}")


def _alongside(figure: str) -> list[str]:
    """The figures of its table if it names one, and otherwise the summary's own keys."""
    inside = [name for name in NUMBERS if name.startswith(f"{figure.partition('.')[0]}.")]
    return inside or [*WORDS, *dict.fromkeys(name.partition(".")[0] for name in NUMBERS)]


def _words(figure: str, wanted: Any) -> list[str]:
    words = wanted if isinstance(wanted, list) and wanted else [wanted]
    known = WORDS[figure]
    for word in words:
        if not isinstance(word, str) or (known and word.lower() not in known):
            hint = suggest(str(word), known) if known else "Give its name in quotes."
            raise ScenarioError(f"expect.{figure}: it is never {word!r}. {hint}")
    return [word.lower() if known else word for word in words]


def _on_number(figure: str, wanted: Any) -> list[Condition]:
    def numbers(values: Any) -> bool:
        return bool(values) and all(isinstance(v, int | float) and not isinstance(v, bool) for v in values)

    if numbers([wanted]):
        # Nobody expects an error or an accuracy to equal a number.
        comparison = "<=" if figure.endswith(_ERRORS) else ">=" if figure.endswith("accuracy") else "=="
        return [Condition(figure, comparison, wanted)]
    if isinstance(wanted, list) and numbers(wanted):
        return [Condition(figure, "one of", wanted)]
    if isinstance(wanted, str) and (match := _COMPARISON.fullmatch(wanted)):
        return [Condition(figure, match[1], int(match[2]) if match[2].isdecimal() else float(match[2]))]
    if isinstance(wanted, dict) and wanted.keys() <= _BOUNDS.keys() and numbers(wanted.values()):
        if len(wanted) == 2 and wanted["min"] > wanted["max"]:
            raise ScenarioError(f"expect.{figure}: min is above max, so no run could pass. Swap them.")
        return [Condition(figure, _BOUNDS[bound], value) for bound, value in wanted.items()]
    raise ScenarioError(
        f"expect.{figure}: cannot read {reprlib.repr(wanted)}. "
        'Give a number, a list of numbers, {min = 1, max = 2} or "< 1e-8".'
    )


def judge(expect: dict[str, Any], summary: dict[str, Any]) -> tuple[int, list[str]]:
    """The exit code, and a sentence for each condition that does not hold."""
    asked = list(conditions(expect))
    failures = [failure for condition in asked if (failure := condition.failure(summary))]
    if summary["status"] == "interrupted":
        return 130, failures
    ended_well = summary["status"] in ("converged", "finished") or any(c.figure == "status" for c in asked)
    return (0 if ended_well and not failures else 1), failures
