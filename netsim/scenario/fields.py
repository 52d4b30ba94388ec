"""The kinds of value that scenario keys take."""

from collections.abc import Iterable
from os.path import expanduser
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationInfo,
    WithJsonSchema,
)
from pydantic_core import core_schema

from netsim import units


class Section(BaseModel):
    """A table of a scenario file."""

    model_config = ConfigDict(
        extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False, arbitrary_types_allowed=True
    )

    def stored(self, folder: Path) -> dict[str, Any]:
        """This table for `folder`/scenario.toml."""
        return self.model_dump(by_alias=True)


class OneOf:
    """Annotates a str as Literal would, with names that are declared elsewhere."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)

    def __get_pydantic_core_schema__(self, *_: Any) -> core_schema.CoreSchema:
        return core_schema.literal_schema(self.names)


def beside_scenario(path: str | Path, info: ValidationInfo) -> Path:
    """A path made absolute. Validation's context gives the scenario's folder as `base`."""
    base: Path = (info.context or {}).get("base", Path.cwd())
    return (base / expanduser(path)).resolve()


def _existing_file(value: Any, info: ValidationInfo) -> str:
    if not isinstance(value, str | Path):
        raise ValueError(f"{value!r} is not a path")
    path = beside_scenario(value, info)
    if not path.is_file():
        raise ValueError(f"there is no file {path}. Paths are relative to the scenario file")
    return str(path)


def _reference(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str) and ".py:" in value:
        file, _, attribute = value.rpartition(":")
        return f"{_existing_file(file, info)}:{attribute}"
    return value


def _choice(value: Any) -> Any:
    return units.plain_name(value) if isinstance(value, str) else value


_TEXT_OR_NUMBER = WithJsonSchema({"type": ["string", "number"]})

Duration = Annotated[
    int, BeforeValidator(units.parse_duration), PlainSerializer(units.format_duration), _TEXT_OR_NUMBER
]
Rate = Annotated[
    float, BeforeValidator(units.parse_rate), PlainSerializer(units.format_rate), _TEXT_OR_NUMBER
]
Share = Annotated[float, BeforeValidator(units.parse_share), _TEXT_OR_NUMBER]
File = Annotated[str, BeforeValidator(_existing_file)]
#: A name, "file.py:name", or from Python the object itself.
Reference = Annotated[Any, BeforeValidator(_reference), WithJsonSchema({"type": "string"})]
Count = Annotated[int, Field(ge=1, le=10**12)]
Positive = Annotated[float, Field(gt=0)]
AgentNumber = Annotated[int, Field(ge=0)]
Pair = tuple[AgentNumber, AgentNumber]
#: Annotates a choice of names.
AnyCase = BeforeValidator(_choice)
