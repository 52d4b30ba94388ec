"""Dotted keys: which ones a scenario has, and setting them."""

from collections.abc import Mapping
from functools import cache
from os.path import exists
from pathlib import Path
from typing import Any, get_args

from pydantic.fields import FieldInfo

from netsim.errors import ScenarioError
from netsim.scenario.fields import Section
from netsim.scenario.toml import MOST_DEPTH, parse_toml

#: Keys whose value may be a path, or "file.py:name".
PATH_KEYS = {
    *("file", "matrix", "data", "test_data", "x0", "trace", "round_trips"),
    *("name", "objective", "script"),
}


@cache
def keys_of(section: type[Section]) -> dict[str, FieldInfo]:
    return {field.alias or name: field for name, field in section.model_fields.items()}


def section_in(annotation: Any) -> type[Section] | None:
    """The kind of table that a key holds, alone or in a list."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(section_in, get_args(annotation))), None)


@cache
def tables(section: type[Section], path: str = "") -> dict[str, type[Section]]:
    """A table and every table inside it, by their dotted names."""
    found = {path: section}
    for key in keys_of(section):
        if inner := _inner(section, key):
            found |= tables(inner, f"{path}.{key}".lstrip("."))
    return found


def spelling(key: Any, section: type[Section] | None) -> Any:
    """The schema's spelling of a key that differs from it only in case, hyphens or spaces."""
    plain = str(key).strip().lower().replace("-", "_").replace(" ", "_")
    return plain if section and plain in keys_of(section) else key


@cache
def _inner_tables(section: type[Section]) -> dict[str, type[Section] | None]:
    return {key: section_in(field.annotation) for key, field in keys_of(section).items()}


def _inner(section: type[Section] | None, key: Any) -> type[Section] | None:
    return _inner_tables(section).get(key) if section else None


def as_table(value: Any, section: type[Section] | None) -> Any:
    """A copy in dicts and lists with keys in the schema's spelling. What is not a table is not copied."""
    if isinstance(value, Section):
        section = type(value)
        given = {
            # Durations and rates are held as plain numbers, and dumped with their units.
            name: value.model_dump(include={name})[name] if isinstance(held, int | float) else held
            for name in section.model_fields
            if (held := getattr(value, name)) is not None
            and (name in value.model_fields_set or isinstance(held, Section | list | dict))
        }
        aliases = {name: field.alias or name for name, field in section.model_fields.items()}
        value = {aliases[name]: held for name, held in given.items()} | (value.model_extra or {})
    if section is None:
        return value
    if isinstance(value, list):
        return [as_table(item, section) for item in value]
    if not isinstance(value, dict):
        return value
    table: dict[Any, Any] = {}
    for written, held in value.items():
        key = spelling(written, section)
        held = as_table(held, _inner(section, key))
        if key not in table:
            table[key] = held
        elif isinstance(held, dict) and isinstance(table[key], dict) and not held.keys() & table[key].keys():
            table[key] = table[key] | held
        else:
            raise ScenarioError(f"{key}: is given twice, in different spellings. Keep one.")
    return table


def parse_assignments(assignments: list[str]) -> dict[str, Any]:
    """`--set KEY=VALUE` options. A value is TOML or else text; an empty one removes the key."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not key:
            raise ScenarioError(f"--set {assignment}: write it as KEY=VALUE, such as network.loss=5%.")
        try:
            assignment.encode()
        except UnicodeEncodeError:
            raise ScenarioError(f"--set {assignment!r}: is not UTF-8 text.") from None
        try:
            overrides[key] = parse_toml(f"value = {text}")["value"] if text else None
        except (ValueError, RecursionError):
            overrides[key] = text
    return overrides


def override(table: dict[str, Any], overrides: Mapping[str, Any], section: type[Section], base: Path) -> None:
    """Set dotted keys in a table. A number picks from a list, or appends to it; None removes the key."""
    for dotted, value in overrides.items():
        parts = dotted.replace("[", ".").replace("]", "").split(".")
        if len(parts) > MOST_DEPTH:
            raise ScenarioError(f"{dotted}: is nested too deeply.")
        holder: Any = table
        inner: type[Section] | None = section
        misspelt = False
        for depth, part in enumerate(parts):
            above = ".".join(parts[:depth])
            if isinstance(holder, list):
                if not part.isdecimal() or len(part) > 9 or int(part) > len(holder):
                    raise ScenarioError(
                        f"{dotted}: {above} is a list of {len(holder)}. "
                        f"Pick an entry by its number from 0, or add one as {above}.{len(holder)}."
                    )
                key: Any = int(part)
                if key == len(holder):
                    holder.append({})
            elif isinstance(holder, dict):
                key = spelling(part, inner)
                closed = inner is not None and inner.model_config["extra"] == "forbid"
                misspelt = inner is not None and closed and key not in keys_of(inner)
                inner = _inner(inner, key)
                next_is_index = depth + 1 < len(parts) and parts[depth + 1].isdecimal()
                if holder.get(key) is None:
                    holder[key] = [] if next_is_index else {}
            else:
                raise ScenarioError(f"{dotted}: {above} is a single value, with no keys inside it.")
            if depth + 1 < len(parts):
                # What `as_table` did not copy is still the caller's.
                if isinstance(held := holder[key], dict | list):
                    holder[key] = held.copy()
                holder = holder[key]
        # A misspelt key stays, for validation to report.
        if value is None and not misspelt:
            del holder[key]
        else:
            holder[key] = _from_here(value, base) if key in PATH_KEYS else as_table(value, inner)


def _from_here(value: Any, base: Path) -> Any:
    """A path typed in a command is relative to the current folder, unless only the scenario's has it."""
    if not isinstance(value, str):
        return value
    file = value.rpartition(":")[0] if ".py:" in value else value
    if ":" in file or not ("." in file or "/" in file) or file.startswith("~"):
        return value
    return value if exists(base / file) and not exists(file) else str(Path.cwd() / value)
