"""Writes the resolved scenario, so that running it repeats the run."""

from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from netsim.scenario.schema import Scenario
from netsim.scenario.sources import reference_to


def stored_text(scenario: Scenario, folder: Path) -> str:
    """The TOML of a scenario. Graphs, data and code that came from Python go into files in `folder`."""
    # Dumped key by key: pydantic would take a user's dataclass or array apart.
    table = {
        **scenario.model_dump(include={"format", "description", "seed", "engine", "workers"}),
        "script": scenario.script,
        "topology": scenario.topology.stored(folder),
        "problem": scenario.problem.stored(folder),
        "method": {"name": scenario.method.name, **(scenario.method.model_extra or {})},
    }
    table |= scenario.model_dump(exclude={*table, "events"}, by_alias=True)
    table["events"] = [event.model_dump(by_alias=True, exclude_defaults=True) for event in scenario.events]
    missing: list[str] = []
    table = _plain(
        {key: held for key, held in table.items() if held not in ([], {}, "")}, "", folder, missing
    )
    header = [f"# {key} came from Python and could not be stored. Fill it in.\n" for key in missing]
    return "".join(header) + tomli_w.dumps(table)


def _plain(value: Any, key: str, folder: Path, missing: list[str]) -> Any:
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
