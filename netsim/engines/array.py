"""The `array` engine: all agents are rows of one array, and a round is a few operations over links."""

from collections.abc import Awaitable, Coroutine
from copy import copy
from typing import Any, NoReturn

import numpy as np

from netsim.agent import Agent
from netsim.arrays import Array
from netsim.engines.array_mixing import POLICIES, Channel, MixingMatrix
from netsim.engines.reports import AgentFailure, Wait
from netsim.engines.state import load_agent, save_agent
from netsim.method import Method, checked_iterate
from netsim.network.compute import ComputeClock
from netsim.network.links import Links
from netsim.network.outages import GONE
from netsim.network.presence import Presence
from netsim.network.tally import Tally
from netsim.observer.observer import Observer
from netsim.observer.points import Point
from netsim.observer.trace import Trace
from netsim.plan import Plan
from netsim.registry import users_traceback
from netsim.rounds.channels import check_companions
from netsim.rounds.layout import Layout, layout_of
from netsim.setup import ROUND_BITS
from netsim.units import NEVER


class _Over(BaseException):
    """The run ended inside a round. It passes through the method's own handlers."""


class Everyone(Agent):
    def __init__(self, plan: Plan, observer: Observer) -> None:
        setup = self.setup = plan.setup
        ids = np.arange(setup.agents)
        super().__init__(ids, plan.problem.objective(ids), plan.problem.x0, setup.constants, setup.seed)
        self._observer = observer
        self.in_degree = np.diff(setup.first_in)[:, None].astype(plan.problem.dtype)
        self.out_degree = np.diff(setup.first_out)[:, None].astype(plan.problem.dtype)
        self.tally = Tally()
        self.links = Links(setup, slice(0, len(setup.source)), self.tally, {})
        self.compute = ComputeClock(setup, ids)
        self._presence = Presence(setup, np.arange(len(setup.source))) if Presence.varies(setup) else None
        self._matrices: dict[np.dtype[Any], MixingMatrix] = {}
        self.channels: dict[tuple[str, ...], Channel] = {}
        #: Each agent's clock.
        self.resumed = np.zeros(setup.agents, np.int64)
        #: Clocks known to be all the same.
        self._in_step = self.resumed
        self.computing = np.zeros(setup.agents, np.int64)
        self.key = self.rounds = 0
        self.billed = 0.0
        #: Messages that arrived too late for their slot, or never will.
        self.unused = 0

    def pay_for_computing(self) -> None:
        gradients, self.billed = self.gradients - self.billed, self.gradients
        if gradients and self.setup.compute.gradient:
            duration = self.compute.duration(gradients, self.resumed, self.iteration)
            self.resumed, self.computing = self.resumed + duration, self.computing + duration

    def wait_for_everyone(self) -> None:
        self.resumed = np.full_like(self.resumed, self.resumed.max() + self.setup.barrier_latency)

    def add_channel(self, layout: Layout) -> Channel:
        setup = self.setup
        policy = setup.on_missing if setup.deadline else "self"
        if policy in ("last", "reconcile"):
            check_companions(layout.names, self.channels)
        if layout.dtype not in self._matrices:
            self._matrices[layout.dtype] = MixingMatrix(setup, layout.dtype)
        self.channels[layout.names] = POLICIES[policy](layout, setup, self._matrices[layout.dtype])
        return self.channels[layout.names]

    async def _round(self, channels: dict[str, Array], own: int, size: int | None) -> Any:
        if self.setup.compute.gradient:
            self.pay_for_computing()
        channel = self.channels.get(tuple(channels)) or self.add_channel(layout_of(channels, [len(self.ids)]))
        layout = channel.layout
        self.key += 1
        self.rounds += 1
        if self.rounds % 16 == 0 and not self._observer.running():
            raise _Over
        present = self._presence.in_round(self.key) if self._presence else None
        heard = self._exchange(layout.nbytes if size is None else size, present)
        arrays, width = [], 0
        for array in channels.values():
            arrays.append(np.asarray(array, layout.dtype))
            width += arrays[-1].shape[1]
        if width != layout.width:
            raise ValueError(f"the arrays sent as {', '.join(layout.names)} changed size between rounds")
        if len(arrays) == 1:
            return channel.combine(arrays[0], own, heard, present)
        if heard is None and not self.setup.deadline:
            return [channel.combine(array, own, None, None) for array in arrays]
        return layout.split(channel.combine(np.concatenate(arrays, axis=1), own, heard, present))

    def _exchange(self, size: int, present: Array | None) -> Array | None:
        """Move the clocks to the round's end. Returns the links that were heard; None for all."""
        setup, links, clocks = self.setup, self.links, self.resumed
        # Agents that compute alike share their slots.
        in_step = clocks is self._in_step or setup.deadline or clocks.min() == clocks.max()
        sent = int(clocks[0]) if in_step else clocks.take(setup.source)
        delays = links.send(sent, self.iteration, size, present)
        common = links.common_delay
        if in_step and common is not None and 0 <= common <= (setup.deadline or NEVER - 1):
            duration = setup.deadline or common
            self.resumed = self._in_step = clocks + duration if duration else clocks
            self.tally.delivered += len(delays)
            return None
        if setup.deadline:
            self.resumed = clocks + setup.deadline
            # As unsigned, GONE is past any deadline.
            heard: Array = delays.view(np.uint64) <= setup.deadline
            self.tally.delivered += (count := int(np.count_nonzero(heard)))
            self.unused += int(np.count_nonzero(delays > setup.deadline))
            return None if count == len(heard) else heard
        if len(delays):
            due = sent + delays if present is None else (sent + delays) * present
            np.maximum.at(latest := clocks.copy(), setup.target, due)
            if latest.max() >= NEVER:
                self.unused += int(np.count_nonzero(delays != GONE))
                self._stall(due >= NEVER)
            self.resumed = latest
            self.tally.delivered += len(due) if present is None else int(np.count_nonzero(present))
        return present

    def _stall(self, blocked: Array) -> NoReturn:
        awaited: dict[int, list[int]] = {}
        for source, target in zip(self.setup.source[blocked].tolist(), self.setup.target[blocked].tolist()):
            awaited.setdefault(target, []).append(source)
        self._observer.stall([Wait(agent, self.iteration, False, peers) for agent, peers in awaited.items()])
        raise _Over

    async def allreduce(self, value: Array) -> Array:
        self.pay_for_computing()
        self.key += 1
        self.rounds += 1
        self.wait_for_everyone()
        return np.repeat(value.mean(axis=0, dtype=np.float64)[None].astype(value.dtype), len(value), axis=0)

    def send(self, to: int | None = None, /, **values: Array) -> NoReturn:
        raise ValueError("agent.send needs a method with uses_rounds = False")

    def receive(self) -> NoReturn:
        raise ValueError("agent.receive needs a method with uses_rounds = False")

    def sleep(self, seconds: float) -> Awaitable[None]:
        raise ValueError("a method that sleeps cannot run on `array`. Set rowwise = False")

    def unaccounted(self) -> int:
        """Transmissions that the links counted as posted, less those that the rounds used or passed over."""
        tally = self.tally
        return tally.posted - tally.corrupted - tally.duplicates - tally.delivered - self.unused

    def point(self, method: Method) -> Point:
        conserved = method.conserved(self)
        return Point(
            self.iteration,
            int(self.resumed.max()),
            checked_iterate(method, self).copy(),
            conserved,
            copy(self.tally),
            self.rounds,
            self.gradients,
            self.computing,
        )


def _finish(coroutine: Coroutine[Any, Any, None]) -> None:
    """No call of `Everyone` ever waits."""
    try:
        coroutine.send(None)
        coroutine.throw(TypeError("a method can await only its agent's calls"))
    except StopIteration:
        pass


def _advance(everyone: Everyone, method: Method, observer: Observer) -> Point:
    """Go on to the next measurement."""
    setup = everyone.setup
    while observer.running():
        everyone.iteration += 1
        everyone.key = everyone.iteration << ROUND_BITS
        _finish(method.iterate(everyone))
        if setup.compute.gradient:
            everyone.pay_for_computing()
        if setup.barrier_every and everyone.iteration % setup.barrier_every == 0:
            everyone.wait_for_everyone()
        if everyone.iteration % setup.measure_every == 0 or everyone.iteration == setup.iterations:
            return everyone.point(method)
    raise _Over


def run(plan: Plan, observer: Observer, trace: Trace | None) -> None:
    everyone, method = Everyone(plan, observer), plan.make_method()
    if plan.checkpoint:
        load_agent(everyone, method, plan.checkpoint.states[0])
        everyone.unused = everyone.unaccounted()
    observer.begin()
    point = None
    while not observer.status:
        try:
            if point is None and not plan.checkpoint:
                _finish(method.start(everyone))
                everyone.pay_for_computing()
            point = everyone.point(method) if point is None else _advance(everyone, method, observer)
        except _Over:
            break
        except (Exception, SystemExit) as error:
            where = f"The agents, all in one array, failed in iteration {everyone.iteration}."
            raise AgentFailure(f"{where}\n{users_traceback(error)}") from error
        if observer.checkpoints.is_due(point.iteration):
            observer.checkpoints.add(0, point.iteration, save_agent(everyone, method))
        observer.measure(point)
    observer.audit(everyone.unaccounted())
