"""Turns what pydantic found into one sentence that names the key and the mend."""

import re
import reprlib
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from netsim.errors import suggest
from netsim.scenario.fields import Section
from netsim.scenario.keys import keys_of, tables

#: What other tools and papers call our keys.
_OTHER_NAMES = {
    "delay": "latency",
    "drop": "loss",
    "drop_rate": "loss",
    "packet_loss": "loss",
    "nodes": "agents",
    "n": "agents",
    "type": "kind",
    "dataset": "data",
    "algorithm": "method",
    "graph": "topology",
    "max_iter": "iterations",
    "tol": "suboptimality",
    "tolerance": "suboptimality",
    "timeout": "deadline",
}
_EXPECTED = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a finite number",
    "bool": "true or false",
    "string": "text in quotes",
    "list": "a list in [brackets]",
    "tuple": "a pair such as [0, 1]",
    "dict": "a table",
}


def explain(error: ValidationError, table: dict[str, Any], root: type[Section]) -> str:
    found = [(_place(detail, table), detail) for detail in error.errors(include_url=False)]
    # A misspelt key also shows as a missing one, and is the cause.
    place, first = min(found, key=lambda item: item[1]["type"] != "extra_forbidden")
    if first["type"] == "extra_forbidden":
        return f"{_dotted(place)}: {_unknown(place, root)}"
    # A key that takes several kinds of value fails once for each; the kind that got furthest is meant.
    place = max((other for other, _ in found if other[: len(place)] == place), key=len)
    details = [detail for other, detail in found if other == place]
    if worded := next((d for d in details if d["type"] == "value_error"), None):
        cause = _path_hint(worded["msg"].removeprefix("Value error, "), worded["input"])
    elif details[0]["type"] == "missing" and isinstance(place[-1], str):
        is_table = _dotted(place) in tables(root)
        cause = f"is missing. Add {f'a [{_dotted(place)}] table' if is_table else f'{place[-1]} = ...'}"
    else:
        cause = _wrong_value(place, details)
    cause += "" if cause.endswith((".", "?")) else "."
    return printable(f"{_dotted(place)}: {cause}" if place else cause)


def printable(message: str) -> str:
    """One line, whatever the value quoted in it."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in message)


def _place(detail: ErrorDetails, table: Any) -> tuple[str | int, ...]:
    """The error's location, without the labels pydantic adds for the members of a union."""
    place: list[str | int] = []
    for part in detail["loc"]:
        if (isinstance(table, dict) and part in table) or (
            isinstance(table, list | tuple) and isinstance(part, int) and part < len(table)
        ):
            place.append(part)
            table = table[part]  # type: ignore[index]
    if detail["type"] == "missing" and isinstance(detail["loc"][-1], str):
        place.append(detail["loc"][-1])
    return tuple(place)


def _dotted(place: tuple[str | int, ...]) -> str:
    return ".".join(printable(str(part)[:80]) for part in place)


def _unknown(place: tuple[str | int, ...], root: type[Section]) -> str:
    sections = tables(root)
    here = ".".join(part for part in place[:-1] if isinstance(part, str))
    written = str(place[-1]).lower()
    key = _OTHER_NAMES.get(written, written)
    known = keys_of(sections[here]) if here in sections else {}
    if near := get_close_matches(key, known, n=1, cutoff=0.8):
        return f"is not a known key. Did you mean {near[0]!r}?"
    homes = [path for path, section in sections.items() if key in keys_of(section)]
    if homes:
        home = min(homes, key=lambda path: path.count("."))
        where = f"under [{home}]" if home else "at the top of the file, above the first [table]"
        return f"is not a key of this table. Put {key} {where}."
    if written in ("step", "mix_rounds", "mixer"):
        return f"is not a key of this table. Put {written} under [method]."
    return f"is not a known key. {suggest(key, known)}"


def _wrong_value(place: tuple[str | int, ...], details: list[ErrorDetails]) -> str:
    value = details[0]["input"]
    shown = str(value).lower() if isinstance(value, bool) else reprlib.repr(value)
    choices = [
        name for d in details if d["type"] == "literal_error" for name in re.findall("'(.*?)'", d["msg"])
    ]
    if choices and isinstance(value, str) and (len(details) == 1 or get_close_matches(value, choices)):
        return f"{shown} is not known. {suggest(value, choices)}"
    wanted = dict.fromkeys(_wanted(place, detail) for detail in details)
    return f"must be {' or '.join(wanted)}, not {shown}"


def _wanted(place: tuple[str | int, ...], detail: ErrorDetails) -> str:
    kind, context = detail["type"], detail.get("ctx", {})
    if kind == "model_type":
        return "a table of keys" + (
            "" if isinstance(place[-1], int) else f", under a line [{_dotted(place)}]"
        )
    if kind == "list_type" and isinstance(detail["input"], dict):
        return f"a list of tables, each under a line [[{_dotted(place)}]] with double brackets"
    if kind == "missing" or (kind == "too_long" and context.get("field_type") == "Tuple"):
        return _EXPECTED["tuple"]
    if kind == "too_short":
        return f"a list of at least {context['min_length']}"
    return _EXPECTED.get(kind.split("_")[0]) or re.sub(r"^\w+ should (be )?", "", detail["msg"])


def _path_hint(cause: str, value: Any) -> str:
    # In "data\new.csv" TOML reads \n as a line break, so the file that is missed is not the one typed.
    if isinstance(value, str) and re.search(r"[\\\b\t\n\f\r]", value) and "file" in cause:
        return f"there is no file {value!r}. Write paths with /, not with backslashes"
    return cause
