"""The `[method]` table: from its keys to a method, and back once the method has chosen its defaults."""

from pathlib import Path
from typing import Any, Self, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from netsim import registry
from netsim.errors import ScenarioError, suggest
from netsim.method import Method, parameter_names, parameters_of
from netsim.scenario.fields import Reference, Section

_CHECKING = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)


class MethodSettings(Section):
    """The method. Other keys are its parameters."""

    model_config = ConfigDict(extra="allow")

    name: Reference
    """A name from `netsim list`, or "my_file.py:MyMethod"."""

    def build(self) -> Method:
        given, named = dict(self.model_extra or {}), self.name
        if isinstance(named, Method):
            given, named = parameters_of(named) | given, type(named)
        if not isinstance(named, str | type):
            raise ScenarioError(f'method.name: {named!r} is not a name. Give one such as "mudag".')
        kind = registry.find("methods", named, "method.name")
        if not (isinstance(kind, type) and issubclass(kind, Method)):
            raise ScenarioError(f"method.name: {named} is not a subclass of netsim.Method.")
        parameters = {key: _checked(kind, key, value) for key, value in given.items()}
        try:
            return kind(**parameters)
        except Exception as error:
            raise ScenarioError(f"method: {registry.users_traceback(error)}") from error

    def resolved(self, method: Method) -> Self:
        """This table with every parameter that the method runs with."""
        name = type(self.name) if isinstance(self.name, Method) else self.name
        chosen = {key: value for key, value in parameters_of(method).items() if value is not None}
        return self.model_construct(name=name, **chosen)

    def stored(self, folder: Path) -> dict[str, Any]:
        # Not dumped: pydantic would take a user's dataclass or array apart.
        return {"name": self.name, **(self.model_extra or {})}


def _checked(kind: type[Method], key: str, value: Any) -> Any:
    if key not in (fields := parameter_names(kind)):
        hint = suggest(key, fields) if fields else "It has none; parameters are the fields of a @dataclass."
        raise ScenarioError(f"method.{key}: {kind.name or kind.__name__} has no such parameter. {hint}")
    annotation = get_type_hints(kind, include_extras=True)[key]
    try:
        return TypeAdapter(annotation, config=_CHECKING).validate_python(value)
    except ValidationError as error:
        expected = " or ".join(each["msg"].removeprefix("Input should be ") for each in error.errors())
        raise ScenarioError(f"method.{key}: {value!r} should be {expected}.") from None
