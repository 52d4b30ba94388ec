"""From a file, a name or a dict to a checked Scenario."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import BaseModel, ValidationError

from netsim.errors import ScenarioError
from netsim.scenario.expect import conditions
from netsim.scenario.files import locate
from netsim.scenario.keys import as_table, override
from netsim.scenario.schema import Scenario
from netsim.scenario.toml import read_toml
from netsim.scenario.wording import explain, printable

Source: TypeAlias = str | Path | dict[str, Any] | Scenario


def check_format(table: Mapping[str, Any], schema: type[BaseModel], kind: str) -> None:
    """Before the keys are checked, since a newer format may have others."""
    newest = schema.model_fields["format"].default
    if isinstance(table.get("format"), int) and table["format"] > newest:
        raise ScenarioError(
            f"format: the {kind} is in format {table['format']}, and this netsim reads format {newest}. "
            "Upgrade it: pip install --upgrade netsim-opt."
        )


def load_scenario(source: Source, overrides: Mapping[str, Any] | None = None) -> Scenario:
    """Read and check a scenario. `overrides` maps dotted keys to values; None removes a key."""
    if isinstance(source, str | Path):
        path = locate(source)
        written, base = read_toml(path), path.resolve().parent
    elif isinstance(source, dict | Scenario):
        written, base = source, Path.cwd()  # type: ignore[assignment]
    else:
        raise ScenarioError(f"A scenario is a path, a bundled name, a dict or a Scenario, not {source!r}.")
    with naming(source):
        table = as_table(written, Scenario)
        override(table, overrides or {}, Scenario, base)
        check_format(table, Scenario, "scenario")
        try:
            scenario = Scenario.model_validate(table, context={"base": base})
        except ValidationError as error:
            raise ScenarioError(explain(error, table, Scenario)) from None
        except (OSError, RuntimeError) as error:
            raise ScenarioError(f"a path cannot be followed: {printable(str(error))}") from None
        list(conditions(scenario.expect))
    return scenario


@contextmanager
def naming(source: Source) -> Iterator[None]:
    """Puts the scenario's file in front of any complaint about it."""
    try:
        yield
    except ScenarioError as error:
        if isinstance(source, str | Path):
            error.args = (f"{source}: {error}",)
        raise
