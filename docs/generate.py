"""Writes scenario-reference.md and methods.md from the code: `python docs/generate.py`."""

import ast
import dataclasses
import inspect
import itertools
import json
import textwrap
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from netsim import registry, units
from netsim.catalogue import first_line
from netsim.scenario.expect import NUMBERS, WORDS
from netsim.scenario.fields import OneOf, Section
from netsim.scenario.keys import keys_of, section_in, tables
from netsim.scenario.network import LinkOverride, LinkSettings
from netsim.scenario.reference import written_default
from netsim.scenario.schema import Scenario

NOTICE = "<!-- Written by docs/generate.py from the code. Edit the docstrings, then run it. -->"
QUANTITIES = {units.parse_duration: "duration", units.parse_rate: "rate", units.parse_share: "share"}
PLAIN = {int: "integer", float: "number", str: "text", bool: "boolean", tuple: "pair", dict: "table"}

SCENARIO_OPENING = """\
# Scenario reference

A scenario is a TOML file in UTF-8. It needs `[topology]`, `[problem]` and `[method]`; everything else has a
default. Paths are relative to the file, and written with `/`. Letter case does not matter in the keys
listed here. `netsim schema` prints the same facts as a JSON Schema, for editors.

| value | examples |
|---|---|
| duration | `"250us"`, `"20ms"`, `"1.5s"`, `"2min"`, `"1h"` |
| rate | `"10Mbit"`, `"10 Mbps"`, `"1.25MB/s"` |
| share | `0.05`, `"5%"` |
| pair | `[0, 1]`: two agents, counted from 0 |
"""
EXPECT = """\
## `[expect]`

Conditions on the summary. If one fails, the exit code is 1 and `expect.failures` in summary.json says why.
A run that diverges, stalls or fails exits with 0 only if `status` expects that. An unknown figure, such as
the suboptimality of a problem with no known optimum, fails every condition on it.

```toml
[expect]
status = ["converged", "finished"]   # one of these
iterations = { min = 100, max = 400 }
suboptimality = "< 1e-8"             # also <=, >, >=, == and !=
messages.late = 0
```
"""
METHODS_OPENING = """\
# Methods

`[method]` takes a `name` from this page, and that method's parameters. A parameter with no default is
worked out from the problem and the graph; `netsim check` shows the values. The columns say whether a method
reaches the optimum on a perfect network, whether it handles `l1`, what it needs of the mixing matrix W, and
which `on_missing` policies it accepts under a deadline.
"""


def table(header: list[str], rows: list[list[str]]) -> str:
    cells = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in [header, *rows]]
    lines = [f"| {' | '.join(row)} |" for row in cells]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]]) + "\n"


def kind_of(annotation: Any, metadata: Any = ()) -> str:
    """A type in a scenario writer's words."""
    origin, inner = get_origin(annotation), get_args(annotation)
    for note in metadata:
        if getattr(note, "func", None) in QUANTITIES:
            return QUANTITIES[note.func]
        if isinstance(note, OneOf):
            return kind_of(Literal[*note.names])
    if origin is Annotated:
        return kind_of(inner[0], inner[1:])
    if origin is Literal:
        return ", ".join(f"`{json.dumps(value)}`" for value in inner)
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(kind_of(member) for member in inner if member is not NoneType))
    if origin is list:
        return f"[{kind_of(inner[0])}, ...]"
    return "table" if section_in(annotation) else PLAIN.get(origin or annotation, "see meaning")


def shown(default: Any) -> str:
    return "" if default in (None, "", [], {}) else f"`{json.dumps(default)}`"


def key_rows(section: type[Section]) -> list[list[str]]:
    rows = []
    for key, field in keys_of(section).items():
        if section is Scenario and (section_in(field.annotation) or key == "expect"):
            continue
        if section is LinkOverride and key in keys_of(LinkSettings):
            continue
        default_cell = "required" if field.is_required() else shown(written_default(field))
        rows.append(
            [f"`{key}`", kind_of(field.annotation, field.metadata), default_cell, field.description or ""]
        )
    return rows


def scenario_reference() -> str:
    parts, seen = [NOTICE + "\n", SCENARIO_OPENING], set()
    for path, section in tables(Scenario).items():
        if section in seen:
            continue
        seen.add(section)
        title = (
            f"`[[{path}]]`" if path in ("events", "network.links") else f"`[{path}]`" if path else "Top level"
        )
        parts.append(f"## {title}\n\n{inspect.getdoc(section)}\n")
        if section is LinkOverride:
            parts.append(
                "It also takes the keys of `[network]` up to `queue`. So does an event's `network`.\n"
            )
        parts.append(table(["key", "value", "default", "meaning"], key_rows(section)))
        if path == "method":
            parts.append("[Methods](methods.md) lists the names and their parameters.\n")
    figures = "Figures: " + ", ".join(f"`{name}`" for name in (*WORDS, *NUMBERS)) + "."
    return "\n".join([*parts, EXPECT, textwrap.fill(figures, 110) + "\n"])


def field_docs(cls: type) -> dict[str, str]:
    """The strings that follow the fields of a dataclass and of its parents."""
    docs = {}
    for parent in filter(dataclasses.is_dataclass, reversed(cls.__mro__)):
        for field, after in itertools.pairwise(ast.parse(inspect.getsource(parent)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                docs[field.target.id] = ast.literal_eval(after.value)
    return docs


def method_section(name: str, cls: type) -> str:
    hints, docs = get_type_hints(cls), field_docs(cls)
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    defaults = {f.name: None if f.default is dataclasses.MISSING else f.default for f in fields if f.init}
    rows = [[f"`{key}`", kind_of(hints[key]), shown(d), docs.get(key, "")] for key, d in defaults.items()]
    parameters = (
        table(["parameter", "value", "default", "meaning"], rows) if rows else "It has no parameters.\n"
    )
    return f"## {name}\n\n{inspect.getdoc(cls)}\n\n{parameters}"


def methods_reference() -> str:
    methods = {
        name: cls for name, cls in registry.known("methods").items() if "netsim_agents" in cls.__module__
    }
    rows = [
        [
            f"[`{name}`](#{name})",
            first_line(cls),
            "yes" if cls.exact else "no",
            "yes" if cls.proximal else "no",
            cls.needs_weights,
            (", ".join(cls.policies) or "none") if cls.uses_rounds else "has no rounds",
        ]
        for name, cls in methods.items()
    ]
    overview = table(["name", "what it is", "exact", "l1", "W", "`on_missing`"], rows)
    return "\n".join(
        [NOTICE + "\n", METHODS_OPENING, overview, *itertools.starmap(method_section, methods.items())]
    )


PAGES = {"scenario-reference.md": scenario_reference, "methods.md": methods_reference}

if __name__ == "__main__":
    for file, text in PAGES.items():
        Path(__file__).with_name(file).write_text(text(), encoding="utf-8")
