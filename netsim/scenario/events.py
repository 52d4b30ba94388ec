"""The `[[events]]` table, whose keys come from the actions that `faults/` declares."""

import importlib
import inspect
import pkgutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args

from pydantic import Field, create_model, model_validator

from netsim.scenario import faults
from netsim.scenario.actions import ACTIONS, Action, When
from netsim.scenario.keys import keys_of, section_in

for _family in pkgutil.iter_modules(faults.__path__, f"{faults.__name__}."):
    importlib.import_module(_family.name)

#: Each key that modifies actions, and the actions that take it.
_TAKERS = {
    key: [taker for taker in ACTIONS.values() if key in taker.modifiers]
    for action in ACTIONS.values()
    for key in action.modifiers
}


def _fields() -> Iterator[tuple[str, Any]]:
    for name, action in ACTIONS.items():
        yield name, (action.value.annotation | None, Field(None, description=inspect.getdoc(action.apply)))
        for key, modifier in action.modifiers.items():
            if any(taker.modifiers[key] != modifier for taker in _TAKERS[key]):
                raise TypeError(f"The actions that take `{key}` must give it one type and one default.")
            if action is _TAKERS[key][-1]:
                takers = ", ".join(f"`{taker.name}`" for taker in _TAKERS[key])
                meaning = f"{get_args(modifier.annotation)[-1]} It applies to {takers}."
                yield key, (modifier.annotation, Field(modifier.default, description=meaning))


if TYPE_CHECKING:
    _Keys = When
else:
    _Keys = create_model("_Keys", __base__=When, **dict(_fields()))


def with_table(action: Action, keys: dict[str, Any]) -> dict[str, Any]:
    """These keys, with those of the action's table moved inside it."""
    section = section_in(action.value.annotation)
    assert section
    inner = {*keys_of(section), *section.model_fields}
    outer = {key: value for key, value in keys.items() if key not in inner}
    return outer | {action.name: {key: value for key, value in keys.items() if key in inner}}


class Event(_Keys):
    """One action, and when it holds. With no start it holds from the beginning; with no end, for good."""

    @property
    def action(self) -> Action:
        return self._actions()[0]

    def _actions(self) -> list[Action]:
        return [action for name, action in ACTIONS.items() if getattr(self, name) is not None]

    def stored(self, folder: Path) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_defaults=True)

    @model_validator(mode="before")
    @classmethod
    def _implied_action(cls, keys: Any) -> Any:
        if isinstance(keys, dict):
            for name, action in ACTIONS.items():
                if name not in keys and not action.implied_by.isdisjoint(keys):
                    return with_table(action, keys)
        return keys

    @model_validator(mode="after")
    def _one_action(self) -> Self:
        if len(actions := self._actions()) != 1:
            found = " and ".join(action.name for action in actions) or "none"
            raise ValueError(f"an event takes one action of {', '.join(ACTIONS)}, but has {found}")
        (action,) = actions
        for key, takers in _TAKERS.items():
            if key not in action.modifiers and getattr(self, key) != takers[0].modifiers[key].default:
                names = ", ".join(taker.name for taker in takers)
                raise ValueError(f"{key} applies to {names}, and not to {action.name}")
        if action.instant and self.ends_given:
            raise ValueError(f"{action.name} happens at one moment, so it takes no end")
        if action.rule:
            action.rule(self)
        return self
