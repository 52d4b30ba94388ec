"""Scenario scripts: the timeline from Python, able to react to the run."""

from collections.abc import Callable, Generator, Sequence
from types import coroutine
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from netsim.errors import ScenarioError
from netsim.outcome import Row
from netsim.registry import users_traceback
from netsim.scenario.events import Event
from netsim.units import SECOND, parse_duration

if TYPE_CHECKING:
    from netsim.engines.coordinator import Hosts
    from netsim.observer.observer import Observer
    from netsim.plan import Plan

Links = Sequence[Sequence[int]] | str
Condition = Callable[[Row], bool]


class Script:
    """What a script is handed. Each action takes effect at once, and takes an event's other keys too.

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
            problem = error.errors()[0]
            raise ScenarioError(f"script: {'.'.join(map(str, problem['loc']))} {problem['msg']}") from None
        if event.action in ("join", "graphs", "link_share"):
            raise ScenarioError(
                f"script: agents must know of `{event.action}` in advance. Put it in [[events]]."
            )
        setup = self._plan.setup
        if event.slow and setup.uses_rounds and not setup.compute.gradient:
            raise ScenarioError("script: slow agents need computing to cost time. Give compute.gradient.")
        if self._plan.events.add(event, "script"):
            self._hosts.change_timeline(self._plan.events.timeline)

    def partition(self, *groups: Sequence[int], **keys: Any) -> None:
        self.event(partition=[list(group) for group in groups], **keys)

    def heal(self) -> None:
        self.event(heal=True)

    def down(self, links: Links = "all", **keys: Any) -> None:
        self.event(down=links, **keys)

    def up(self, links: Links = "all", **keys: Any) -> None:
        self.event(up=links, **keys)

    def hold(self, links: Links = "all", **keys: Any) -> None:
        self.event(hold=links, **keys)

    def release(self, links: Links = "all", **keys: Any) -> None:
        self.event(release=links, **keys)

    def crash(self, *agents: int, **keys: Any) -> None:
        self.event(crash=agents, **keys)

    def restart(self, *agents: int, **keys: Any) -> None:
        self.event(restart=agents, **keys)

    def leave(self, *agents: int) -> None:
        self.event(leave=agents)

    def slow(self, *agents: int, **keys: Any) -> None:
        self.event(slow=agents, **keys)

    def network(self, lasts: str | None = None, **settings: Any) -> None:
        """Change link conditions, as in `run.network(loss="20%", between=[0, 1])`."""
        self.event(network=settings, lasts=lasts)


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
