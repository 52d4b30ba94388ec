"""Everything that a scenario can name, for `netsim list`."""

import inspect
from collections.abc import Callable
from typing import Any

from netsim import registry
from netsim.scenario.files import bundled
from netsim.scenario.toml import read_toml


def first_line(thing: Any) -> str:
    """The opening paragraph of a docstring."""
    return " ".join((inspect.getdoc(thing) or "").split("\n\n")[0].split())


def _files(sweeps: bool) -> dict[str, str]:
    return {name: read_toml(path).get("description", "") for name, path in bundled(sweeps).items()}


def _classes(kind: registry.Kind) -> dict[str, str]:
    return {name: first_line(cls) for name, cls in registry.known(kind).items()}


def _topologies() -> dict[str, str]:
    from netsim.topology.kinds import KINDS

    return KINDS


def _data_sets() -> dict[str, str]:
    from netsim.data.named import DATASETS

    return {name: data.description for name, data in DATASETS.items()}


def _profiles() -> dict[str, str]:
    from netsim.network.profiles import PROFILES

    def line(profile: dict[str, Any]) -> str:
        figures = ", ".join(f"{key} {value}" for key, value in profile.items() if key != "description")
        return f"{profile['description'].rstrip('.')}: {figures}"

    return {name: line(profile) for name, profile in PROFILES.items()}


#: For each group, what gives its names and a line on each.
GROUPS: dict[str, Callable[[], dict[str, str]]] = {
    "scenarios": lambda: _files(sweeps=False),
    "sweeps": lambda: _files(sweeps=True),
    "methods": lambda: _classes("methods"),
    "objectives": lambda: _classes("objectives"),
    "topologies": _topologies,
    "data": _data_sets,
    "profiles": _profiles,
}
