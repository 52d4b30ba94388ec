"""Writes the resolved scenario, so that running it repeats the run."""

from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from netsim.scenario.fields import Section
from netsim.scenario.schema import Scenario
from netsim.scenario.sources import reference_to


def stored_text(scenario: Scenario, folder: Path) -> str:
    """The TOML of a scenario. Graphs, data and code that came from Python go into files in `folder`."""
    missing: list[str] = []
    table = _plain({key: held for key, held in scenario if held not in ([], {}, "")}, "", folder, missing)
    header = [f"# {key} came from Python and could not be stored. Fill it in.\n" for key in missing]
    return "".join(header) + tomli_w.dumps(table)


def _plain(value: Any, key: str, folder: Path, missing: list[str]) -> Any:
    if isinstance(value, Section):
        value = value.stored(folder)
    if isinstance(value, dict):
        return {
            name: _plain(held, f"{key}.{name}".lstrip("."), folder, missing)
            for name, held in value.items()
            if held is not None
        }
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item, key, folder, missing) for item in value]
    if isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Path):
        return str(value.resolve())
    if callable(value) and (reference := reference_to(value, folder / f"{key.replace('.', '_')}.py")):
        return reference
    missing.append(key)
    return f"<{getattr(value, '__name__', type(value).__name__)}>"
