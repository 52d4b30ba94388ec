"""Names a class or function from Python in a way that a scenario file can find again."""

import ast
import inspect
import linecache
import math
import sys
import textwrap
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

_LARGEST_CONSTANT = 100_000


class _NoSourceError(Exception):
    pass


def reference_to(thing: Any, spare_file: Path) -> str | None:
    """A bundled name or "home:name". What a script or notebook defined is copied to `spare_file`."""
    if not (inspect.isclass(thing) or inspect.isfunction(thing)):
        return None
    if thing.__module__.startswith("netsim_agents.") and vars(thing).get("name"):
        return str(vars(thing)["name"])
    if module := _importable_home(thing):
        in_package = module.__package__ or not getattr(module, "__file__", None)
        return f"{module.__name__ if in_package else module.__file__}:{thing.__name__}"
    pieces: dict[str, str] = {}
    try:
        _define(thing.__name__, thing, pieces)
    except _NoSourceError:
        return None
    spare_file.write_text("\n".join(["from __future__ import annotations\n", *pieces.values()]), "utf-8")
    return f"{spare_file.name}:{thing.__name__}"


def _importable_home(thing: Any) -> ModuleType | None:
    # Loading a script again would run all of it, so it does not count.
    module = sys.modules.get(getattr(thing, "__module__", "__main__"))
    if module is None or module.__name__ == "__main__":
        return None
    return module if getattr(module, getattr(thing, "__name__", ""), None) is thing else None


def _define(name: str, value: Any, pieces: dict[str, str]) -> None:
    """Add the statement that gives `name` this value, after those of the names that it uses."""
    if name in pieces:
        return
    if inspect.ismodule(value):
        pieces[name] = f"import {value.__name__} as {name}"
    elif home := _importable_home(value):
        pieces[name] = f"from {home.__name__} import {value.__name__} as {name}"
    elif inspect.isclass(value) or inspect.isfunction(value):
        source, scope = _source_and_scope(value)
        pieces[name] = ""
        for used in _outer_names(source):
            if used in scope:
                _define(used, scope[used], pieces)
        del pieces[name]
        pieces[name] = f"\n{source}" + ("" if name == value.__name__ else f"{name} = {value.__name__}\n")
    else:
        pieces[name] = f"{name} = {_literal(value)}"


def _outer_names(source: str) -> list[str]:
    """The names in a definition that are not its functions' parameters or local variables."""
    nodes = list(ast.walk(ast.parse(source)))
    inner = [n for f in nodes if isinstance(f, ast.FunctionDef | ast.AsyncFunctionDef) for n in ast.walk(f)]
    own = {n.arg for n in inner if isinstance(n, ast.arg)}
    own |= {n.id for n in inner if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return [n.id for n in nodes if isinstance(n, ast.Name) and n.id not in own]


def _literal(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic) and value.size <= _LARGEST_CONSTANT:
        return f"__import__('numpy').array({_literal(value.tolist())}, {str(value.dtype)!r})[()]"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    try:
        ast.literal_eval(repr(value))
    except (ValueError, SyntaxError):
        raise _NoSourceError from None
    return repr(value)


def _source_and_scope(thing: Any) -> tuple[str, dict[str, Any]]:
    # inspect.getsource cannot find a class from a notebook's cell, but the class's functions know the cell.
    members = list(vars(thing).values()) if inspect.isclass(thing) else [thing]
    functions = [member for member in members if inspect.isfunction(member)]
    for function in functions:
        lines, line = linecache.getlines(function.__code__.co_filename), function.__code__.co_firstlineno
        try:
            tree = compile("".join(lines), "", "exec", ast.PyCF_ONLY_AST | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        except SyntaxError:
            continue
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
                first = min(part.lineno for part in [node, *node.decorator_list])
                if node.name == thing.__name__ and first <= line <= (node.end_lineno or line):
                    scope = dict(function.__globals__)
                    for member in functions:
                        scope |= inspect.getclosurevars(member).nonlocals
                    return textwrap.dedent("".join(lines[first - 1 : node.end_lineno])), scope
    raise _NoSourceError
