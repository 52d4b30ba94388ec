"""The `discrete` engine: a coroutine an agent, on a virtual clock that jumps from event to event."""

from contextlib import closing
from heapq import heappop

import numpy as np

from netsim.engines.coordinator import Coordinator
from netsim.engines.host import Host, few_collections
from netsim.observer.observer import Observer
from netsim.observer.trace import Trace
from netsim.plan import Plan

#: Events between two looks at the cancel flag. It is also looked at after each shared turn.
_STRIDE = 64


def run(plan: Plan, observer: Observer, trace: Trace | None) -> None:
    now = 0
    host = Host(plan.setup, lambda: now, lambda *report: coordinator.report(*report))
    coordinator = Coordinator(plan, observer, host, trace)
    problem = plan.problem
    with closing(host), few_collections():
        agents = range(plan.setup.agents)
        host.populate(
            ((k, problem.objective(np.array([k])), *plan.start_of(k)) for k in agents), plan.make_method
        )
        observer.begin()
        host.start()
        coordinator.start()
        agenda, lives, fire, limit = host.agenda, host.lives, host.fire, observer.time_limit
        while agenda and observer.running():
            for _ in range(_STRIDE):
                if agenda[0][0] >= limit and host.is_idle():
                    agenda.clear()
                    break
                time, key, who = heappop(agenda)
                if time > now:
                    now = time
                if agenda and agenda[0][0] == time and agenda[0][1] == key and who in lives:
                    host.fire_together(time, key, who, now)
                    break
                fire(time, who, now)
                if observer.status or not agenda:
                    break
        if not observer.status:
            observer.stall(host.waits())
        observer.audit(host.unaccounted())
