"""How the virtual engines' time and memory grow with agents and with iterations. Needs Linux.

The job is FastMix averaging on a 4-regular graph, d = 10, with 1% loss and retransmission.
"""

import argparse
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from timeit import repeat

from launch import MEGABYTE, finish, launch
from tables import print_table, verdict

ROUNDS_PER_ITERATION = 10
#: What "about ten times" and "does not grow" are taken to mean.
TENFOLD_LIMIT = 15
FLAT_LIMIT = 1.1


@dataclass(frozen=True)
class Run:
    engine: str
    agents: int
    rounds: int
    total_seconds: float
    round_seconds: float
    megabytes: float

    def row(self) -> list[str]:
        times = [f"{self.total_seconds:.1f}", f"{self.round_seconds:.2f}"]
        return [self.engine, f"{self.agents:,}", f"{self.rounds:,}", *times, f"{self.megabytes:.0f}"]


def run(engine: str, agents: int, rounds: int) -> Run:
    scenario = {
        "engine": engine,
        "topology": {"kind": "regular", "agents": agents, "degree": 4},
        "problem": {"objective": "average", "dimension": 10},
        "method": {"name": "average", "mixer": "fastmix", "mix_rounds": ROUNDS_PER_ITERATION},
        "network": {"latency": "20ms", "loss": "1%"},
        "stop": {"iterations": rounds // ROUNDS_PER_ITERATION},
    }
    with tempfile.TemporaryDirectory() as folder:
        started = perf_counter()
        process = launch(scenario, Path(folder))
        # A child's peak is at least its parent's size, which is why this script imports nothing large.
        _, status, usage = os.wait4(process.pid, 0)
        seconds = perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        summary = finish(process, Path(folder))
    megabytes = usage.ru_maxrss * 1024 / MEGABYTE
    return Run(engine, agents, summary["rounds"], seconds, summary["wall_seconds"], megabytes)


def median_run(engine: str, agents: int, rounds: int) -> Run:
    return sorted((run(engine, agents, rounds) for _ in range(3)), key=lambda each: each.round_seconds)[1]


def ratio_target(base: Run, change: str, cost: str, ratio: float, limit: float) -> list[str]:
    target = f"{base.engine}, from {base.agents:,} agents: {change} takes at most {limit}x the {cost}"
    return [target, f"{ratio:.2f}x", verdict(ratio <= limit)]


def wider_target(base: Run, wider: Run) -> list[str]:
    ratio = wider.round_seconds / base.round_seconds
    return ratio_target(base, "10x the agents", "time in rounds", ratio, TENFOLD_LIMIT)


def growth_targets(base: Run, wider: Run, longer: Run) -> list[list[str]]:
    time, memory = longer.round_seconds / base.round_seconds, longer.megabytes / base.megabytes
    return [
        wider_target(base, wider),
        ratio_target(base, "10x the iterations", "time in rounds", time, TENFOLD_LIMIT),
        ratio_target(base, "10x the iterations", "peak memory", memory, FLAT_LIMIT),
    ]


def product_seconds(agents: int) -> float:
    """One bare product with W. How it grows shows what the machine's caches add."""
    import networkx as nx
    import numpy as np

    w = nx.to_scipy_sparse_array(nx.random_regular_graph(4, agents, seed=0), range(agents), dtype=float)
    x = np.ones((agents, 10))
    return min(repeat(lambda: w @ x, number=10, repeat=5)) / 10


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    array = [median_run("array", *size) for size in [(10_000, 100), (100_000, 100), (10_000, 1000)]]
    discrete = [median_run("discrete", *size) for size in [(1000, 100), (10_000, 100), (1000, 1000)]]
    # 1,000 agents fit a processor's cache and 10,000 do not. Neither of these two does.
    uncached = [run("discrete", agents, 30) for agents in (10_000, 100_000)]
    print_table(
        ["engine", "agents", "rounds", "s, launch to exit", "s in rounds", "peak MB"],
        (each.row() for each in array + discrete + uncached),
    )
    largest, job = array[1], "array: 100 rounds on 100,000 agents"
    seconds, megabytes = largest.total_seconds, largest.megabytes
    print_table(
        ["target", "measured", ""],
        [
            [f"{job} in under 30 s with set-up", f"{seconds:.1f} s", verdict(seconds < 30)],
            [f"{job} in under 2 GB", f"{megabytes:.0f} MB", verdict(megabytes < 2000)],
            [
                "discrete: runs 10,000 agents",
                f"{discrete[1].rounds} rounds",
                verdict(discrete[1].rounds == 100),
            ],
            *growth_targets(*array),
            *growth_targets(*discrete),
            wider_target(*uncached),
        ],
    )
    growth = product_seconds(100_000) / product_seconds(10_000)
    print(f"From 10,000 to 100,000 agents, a bare sparse product with W takes {growth:.1f}x the time.")


if __name__ == "__main__":
    main()
