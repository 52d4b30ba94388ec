"""Scenario scripts: the timeline from Python, able to react to the run."""

from collections.abc import Callable, Generator
from functools import partial
from types import coroutine
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from netsim.errors import ScenarioError, suggest
from netsim.outcome import Row
from netsim.registry import users_traceback
from netsim.scenario.actions import ACTIONS, Action
from netsim.scenario.events import Event, with_table
from netsim.scenario.keys import section_in
from netsim.scenario.wording import explain
from netsim.units import SECOND, parse_duration

if TYPE_CHECKING:
    from netsim.engines.coordinator import Hosts
    from netsim.observer.observer import Observer
    from netsim.plan import Plan

Condition = Callable[[Row], bool]


class Script:
    """What a script is handed. Each action of `[[events]]` is a method, which takes effect at once.

    async def cut_when_close(run: netsim.Script):
        await run.until(lambda metrics: metrics["suboptimality"] < 1e-4)
        run.partition([0, 1, 2])
        await run.sleep("2s")
        run.heal()
    """

    def __init__(self, plan: "Plan", observer: "Observer", hosts: "Hosts") -> None:
        self._plan, self._observer, self._hosts = plan, observer, hosts
        self.agents = plan.setup.agents
        #: The latest measurement: a row of metrics.csv.
        self.metrics: Row = {}

    @property
    def now(self) -> float:
        """Network time, in seconds."""
        return self._hosts.clock() / SECOND

    def neighbors(self, agent: int) -> list[int]:
        setup = self._plan.setup
        return list(setup.target[setup.source == agent].tolist())

    @coroutine
    def until(self, condition: Condition) -> Generator[Any, None, Row]:
        """Wait for the next measurement that meets a condition, and return it."""
        yield condition
        return self.metrics

    @coroutine
    def sleep(self, duration: str) -> Generator[Any, None, None]:
        """Wait for some network time, such as "2s"."""
        yield parse_duration(duration)

    def stop(self, message: str = "The script stopped the run.") -> None:
        self._observer.end("finished", message)

    def event(self, **keys: Any) -> None:
        """Add what an `[[events]]` table would. With no `at` or `at_iteration`, it starts now."""
        now = self._hosts.clock()
        if "at_iteration" not in keys and parse_duration(keys.get("at", 0)) < now:
            keys["at"] = f"{now}ns"
        try:
            event = Event.model_validate(keys)
        except ValidationError as error:
            raise ScenarioError(f"script: {explain(error, keys, Event)}") from None
        if event.action.in_advance:
            raise ScenarioError(
                f"script: agents must know of `{event.action.name}` in advance. Put it in [[events]]."
            )
        if self._plan.events.amend(event):
            self._hosts.change_timeline(self._plan.events.timeline)

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name not in ACTIONS:
            members = [member for member in dir(self) if not member.startswith("_")]
            raise AttributeError(f"A script has no {name!r}. {suggest(name, members)}")
        return partial(self._act, ACTIONS[name])

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *ACTIONS]

    def _act(self, action: Action, /, *values: Any, **keys: Any) -> None:
        if values:
            keys[action.name] = values[0] if len(values) == 1 else values
        elif section_in(action.value.annotation):
            keys = with_table(action, keys)
        elif (value := keys.pop(action.value.name, action.value.default)) is not action.value.empty:
            keys[action.name] = value
        else:
            raise ScenarioError(f"script: {action.name} needs its {action.value.name}.")
        self.event(**keys)


class ScriptRunner:
    """Drives a script's coroutine from measurements and the hosts' clock."""

    def __init__(self, plan: "Plan", observer: "Observer", hosts: "Hosts") -> None:
        assert plan.script
        self._function, self._observer, self._hosts = plan.script, observer, hosts
        self._script = Script(plan, observer, hosts)
        self._coroutine: Any = None
        self._condition: Condition | None = None
        #: It will act again even if nothing else happens.
        self.sleeping = False

    def start(self) -> None:
        self._hosts.at(0, self._resume)

    def measured(self, row: Row) -> None:
        self._script.metrics = row
        if self._condition:
            self._resume()

    def _resume(self) -> None:
        try:
            if self._condition and not self._condition(self._script.metrics):
                return
            self._condition, self.sleeping = None, False
            self._coroutine = self._coroutine or self._function(self._script)
            awaited = self._coroutine.send(None)
            if isinstance(awaited, int):
                self.sleeping = True
                self._hosts.at(self._hosts.clock() + max(awaited, 1), self._resume)
            elif callable(awaited):
                self._condition = awaited
            else:
                self._coroutine.throw(TypeError("a script can await only run.until and run.sleep"))
        except StopIteration:
            pass
        except Exception as error:
            self._observer.end("failed", f"The script failed.\n{users_traceback(error)}")
