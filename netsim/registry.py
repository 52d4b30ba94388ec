"""Finds methods and objectives: bundled ones, installed plug-ins and users' files alike."""

import importlib
import pkgutil
import sys
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from netsim.errors import ScenarioError, suggest
from netsim.units import plain_name

Kind = Literal["methods", "objectives"]


def _named_classes(kind: Kind) -> Iterator[type]:
    """Bundled classes with a `name` of their own."""
    package = importlib.import_module(f"netsim_agents.{kind}")
    for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        for value in vars(importlib.import_module(found.name)).values():
            if isinstance(value, type) and value.__module__ == found.name and vars(value).get("name"):
                yield value


@cache
def _bundled(kind: Kind) -> dict[str, type]:
    return {vars(cls)["name"]: cls for cls in _named_classes(kind)}


def _plugins(kind: Kind) -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {plain_name(entry.name): entry for entry in entry_points(group=f"netsim.{kind}")}


def known(kind: Kind) -> dict[str, type]:
    """Every method or objective that has a name. A broken plug-in must not hide the others."""
    classes = {}
    for name, entry in _plugins(kind).items():
        try:
            classes[name] = entry.load()
        except Exception as error:
            warnings.warn(f"The plug-in {name} ({entry.value}) failed to load: {error!r}", stacklevel=2)
    return dict(sorted((classes | _bundled(kind)).items()))


def find(kind: Kind, name: str | type, key: str) -> Any:
    """The class that a name or "file.py:Class" stands for. `key` is the scenario key, for errors."""
    if isinstance(name, type):
        return name
    if ":" in name:
        return load_reference(name, key)
    if plain_name(name) in _bundled(kind):
        return _bundled(kind)[plain_name(name)]
    if name.endswith(".py"):
        raise ScenarioError(f'{key}: name the class in the file too, as in "{Path(name).name}:MyClass".')
    plugins = _plugins(kind)
    if plain_name(name) not in plugins:
        raise ScenarioError(f"{key}: {name!r} is not known. {suggest(name, [*_bundled(kind), *plugins])}")
    try:
        return plugins[plain_name(name)].load()
    except Exception as error:
        raise ScenarioError(f"{key}: the plug-in {name} failed to load.\n{users_traceback(error)}") from error


def load_reference(reference: str, key: str) -> Any:
    """What "file.py:name" or "package.module:name" stands for."""
    home, _, attribute = reference.rpartition(":")
    if not attribute or not (home.endswith(".py") or all(part.isidentifier() for part in home.split("."))):
        raise ScenarioError(
            f'{key}: cannot read {reference!r}. Write "file.py:name" or "package.module:name".'
        )
    if home.endswith(".py") and not Path(home).is_file():
        raise ScenarioError(f"{key}: there is no file {home}. Paths are relative to the scenario file.")
    try:
        module = _run_file(Path(home)) if home.endswith(".py") else importlib.import_module(home)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{home}.".startswith(f"{error.name}."):
            raise ScenarioError(
                f'{key}: there is no module {home}. Install it, or name a file: "{home}.py:{attribute}".'
            ) from None
        raise ScenarioError(f"{key}: {home} failed to load.\n{users_traceback(error)}") from error
    if not hasattr(module, attribute):
        defined = [name for name, value in vars(module).items() if callable(value)]
        raise ScenarioError(f"{key}: {home} defines no {attribute!r}. {suggest(attribute, defined)}")
    return getattr(module, attribute)


def _run_file(path: Path) -> ModuleType:
    # Compiled from source each time: an edit between two runs in one notebook must take effect.
    module = ModuleType(f"netsim_user_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path.insert(0, str(path.parent))
    try:
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    finally:
        sys.path.remove(str(path.parent))
    return module


def users_traceback(error: BaseException) -> str:
    """A traceback that starts at the first frame outside the emulator."""
    import traceback

    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("netsim."):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames or error.__traceback__)).rstrip()
