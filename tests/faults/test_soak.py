"""Random fault schedules. NETSIM_SOAK sets how many; the full soak is 1000."""

import gc
import os
import tracemalloc
from dataclasses import dataclass

import pytest
from random_scenarios import any_faults, any_faults_in_step
from support import run, scenario

import netsim


def can_stall(source):
    """Only a fault without an end can stop a run for good."""
    blocking, ends = {"crash", "leave", "partition", "down", "hold"}, {"until", "lasts", "until_iteration"}
    return any(blocking & set(event) and not ends & set(event) for event in source["events"])


def check(source, **options):
    summary = run(source, **options).summary
    assert summary["status"] in ("finished", "diverged", *["stalled"] * can_stall(source)), summary["message"]
    assert summary["unaccounted_messages"] == 0


@pytest.mark.parametrize("seed", range(int(os.environ.get("NETSIM_SOAK", "100"))))
@pytest.mark.parametrize("schedule", [any_faults, any_faults_in_step])
def test_a_random_schedule_ends_with_every_message_accounted_for(schedule, seed):
    check(schedule(seed))


@pytest.mark.parametrize("seed", range(int(os.environ.get("NETSIM_SOAK", "100")) // 25))
def test_so_it_does_over_sockets(seed):
    check(any_faults(seed), engine="zmq", workers=2)


def live_memory(source, iterations, monkeypatch):
    """The bytes in use at each measurement past these iterations."""
    found, wanted = [], list(iterations)

    def look(self, row):
        if wanted and row["iteration"] >= wanted[0]:
            wanted.pop(0)
            gc.collect()
            found.append(tracemalloc.get_traced_memory()[0])

    monkeypatch.setattr("netsim.output.metrics.Metrics.add", look)
    monkeypatch.setattr("netsim.observer.history._MOST_SAMPLES", 16)
    tracemalloc.start()
    try:
        netsim.run(source, out=False, set={"stop.iterations": iterations[-1]})
    finally:
        tracemalloc.stop()
    return found


STRAGGLER = {"gradient": "1ms", "slowdown": [100_000, 1, 1]}
SLOTS = {"network": {"latency": "1ms", "loss": "10%"}, "sync": {"deadline": "2ms"}}


@pytest.mark.parametrize(
    "tables",
    [
        SLOTS | {"engine": "array"},
        SLOTS | {"compute": STRAGGLER},
        SLOTS | {"compute": {"gradient": "1ms", "slowdown": [20, 1, 1]}, "events": [{"partition": [[0]]}]},
        SLOTS | {"events": [{"crash": [0], "at": "9ms"}, {"hold": [[1, 2]], "at": "9ms"}]},
        {"method": {"name": "asy-sonata", "step": 0.01}, "compute": STRAGGLER},
        {"network": {"latency": "1ms"}, "sync": {"barrier": "stale", "staleness": 3}},
    ],
    ids=["array", "straggler", "straggler cut off", "crash and hold", "no rounds", "stale"],
)
def test_memory_does_not_grow_with_iterations(tables, monkeypatch):
    early, late = live_memory(scenario(3, measure={"every": 2}, **tables), [600, 1200], monkeypatch)
    # Keeping one small object for each of these iterations would take more.
    assert late - early < 30_000


@dataclass
class GrowingBatches(netsim.Method):
    async def iterate(self, agent):
        self.x = self.x - 0.1 * agent.gradient(self.x, agent.sample(agent.iteration))
        agent.random(agent.iteration)


def test_memory_does_not_grow_with_the_sizes_of_batch_asked_for(monkeypatch):
    early, late = live_memory(scenario(2, method={"name": GrowingBatches}), [300, 600], monkeypatch)
    # Each size's draws take 130 kB, and a few sizes are kept.
    assert late - early < 3_000_000
