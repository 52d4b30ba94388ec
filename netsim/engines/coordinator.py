"""The services that stand outside the network: the observer, barriers and the script. It does no I/O."""

from collections.abc import Callable
from typing import Any, Protocol

from netsim.engines.barrier import Barrier
from netsim.engines.reports import Snapshot, Standing
from netsim.network.timeline import Timeline
from netsim.observer.observer import Observer
from netsim.observer.points import Assembler
from netsim.observer.trace import Trace
from netsim.plan import Plan
from netsim.script import ScriptRunner


class Hosts(Protocol):
    """All the hosts of a run, as the coordinator addresses them."""

    @property
    def clock(self) -> Callable[[], int]: ...

    def at(self, time: int, action: Callable[[], None], *, idle: bool = False) -> None:
        """An `idle` action cannot get a waiting agent going, so it does not put off a stall."""

    def release(self, agents: list[int], time: int, value: bytes | None) -> None: ...

    def change_timeline(self, timeline: Timeline) -> None: ...

    def checkpoint(self, every: int | None) -> None: ...


class Coordinator:
    def __init__(self, plan: Plan, observer: Observer, hosts: Hosts, trace: Trace | None) -> None:
        self._observer, self._hosts = observer, hosts
        first = plan.checkpoint.iteration if plan.checkpoint else 0
        self._assembler = Assembler(plan.setup, plan.problem.dtype, first)
        self._checkpoint_every: int | None = None
        self._barrier = Barrier(plan.setup.agents, plan.setup.barrier_latency, hosts.release)
        self.script = ScriptRunner(plan, observer, hosts) if plan.script else None
        self._handlers: dict[str, Callable[..., None]] = {
            "snapshot": self._snapshot,
            "standing": self._standing,
            "checkpoint": observer.checkpoints.add,
            "arrive": self._barrier.arrive,
            "passed": lambda agent, key: self._barrier.passed(agent, key, 0),
        }
        if trace:
            self._handlers |= {"trace_round": trace.round, "trace_sends": trace.sends}

    def start(self) -> None:
        """Call it before any agent has done an iteration."""
        self._arrange_checkpoints()
        self._hosts.at(self._observer.time_limit, self._observer.overrun, idle=True)
        if self.script:
            self.script.start()

    def _arrange_checkpoints(self) -> None:
        if self._checkpoint_every != self._observer.checkpoints.every:
            self._checkpoint_every = self._observer.checkpoints.every
            self._hosts.checkpoint(self._checkpoint_every)

    def report(self, kind: str, *details: Any) -> None:
        self._handlers[kind](*details)

    def _snapshot(self, snapshot: tuple[Any, ...]) -> None:
        self._assembler.add(Snapshot._make(snapshot))
        self._measure()

    def _standing(self, agent: int, standing: int, snapshot: tuple[Any, ...] | None) -> None:
        self._assembler.standing(agent, Standing(standing), Snapshot._make(snapshot) if snapshot else None)
        self._barrier.standing(agent, Standing(standing), self._hosts.clock())
        self._measure()
        if self._assembler.all_gone and not (self.script and self.script.sleeping):
            self._observer.end("stalled", "Every agent has crashed or left, and none is due to come back.")

    def _measure(self) -> None:
        for point in self._assembler.ready():
            if self._observer.status:
                return
            row = self._observer.measure(point)
            self._arrange_checkpoints()
            if self.script and not self._observer.status:
                self.script.measured(row)
