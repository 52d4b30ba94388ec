"""The JSON Schema of scenario files."""

from typing import Any

from pydantic import PlainSerializer
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from netsim import registry
from netsim.scenario.expect import NUMBERS, WORDS
from netsim.scenario.fields import Section
from netsim.scenario.keys import keys_of, tables
from netsim.scenario.schema import Scenario
from netsim.topology.kinds import KINDS


class _ForToml(GenerateJsonSchema):
    """TOML has no null."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def written_default(field: FieldInfo) -> Any:
    """A key's default as a file would give it, or None if there is nothing to write."""
    default = None if field.is_required() else field.get_default(call_default_factory=True)
    if default is None or isinstance(default, Section):
        return None
    writer: Any = next((note.func for note in field.metadata if isinstance(note, PlainSerializer)), None)
    return writer(default) if writer else default


def json_schema() -> dict[str, Any]:
    schema = Scenario.model_json_schema(schema_generator=_ForToml)
    described = schema["$defs"]
    for section in tables(Scenario).values():
        for key, field in keys_of(section).items():
            entry = described.get(section.__name__, schema)["properties"][key]
            entry["default"] = written_default(field)
            if entry["default"] is None:
                del entry["default"]
    described["TopologySettings"]["properties"]["kind"]["enum"] = list(KINDS)
    described["MethodSettings"]["properties"]["name"]["examples"] = list(registry.known("methods"))
    described["ProblemSettings"]["properties"]["objective"]["examples"] = list(registry.known("objectives"))
    figures = dict.fromkeys([*WORDS, *NUMBERS, *(name.partition(".")[0] for name in NUMBERS)])
    schema["properties"]["expect"] |= {"properties": {f: {} for f in figures}, "additionalProperties": False}
    return {"$schema": _ForToml.schema_dialect, **schema}
