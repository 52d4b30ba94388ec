"""Times netsim beside plain NumPy and its peers, and prints Markdown tables.

Needs a9a under $NETSIM_DATA, and the environments that peers/install.sh makes.
"""

import argparse
import sys
from dataclasses import dataclass
from statistics import median

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

import numpy_loops
from contenders import Contender, Loop, Netsim, Peer
from job import Job, Timed
from tables import print_table, verdict
from workloads import W1, W1_LOSSY, W5, W16, Workload

LOOP, TVOPT, DECENT_BENCH, DISROPT = "plain NumPy loop", "tvopt", "decent-bench", "DISROPT"
ARRAY, DISCRETE = "netsim array", "netsim discrete"
TWO_WORKERS, PER_AGENT = "netsim zmq, 2 workers", "netsim zmq, a process per agent"
PACKED = ", both vectors in one message"


@dataclass(frozen=True)
class Target:
    ours: str
    baseline: str
    speedup: float

    def __str__(self) -> str:
        if self.speedup < 1:
            return f"{self.ours}: at most {1 / self.speedup:g}x the time of the {self.baseline}"
        return f"{self.ours}: at least {self.speedup:g}x the speed of {self.baseline}"

    def row(self, milliseconds: dict[str, float]) -> list[str]:
        if not {self.ours, self.baseline} <= milliseconds.keys():
            return [str(self), "", "not run"]
        speedup = milliseconds[self.baseline] / milliseconds[self.ours]
        ratio = 1 / speedup if self.speedup < 1 else speedup
        return [str(self), f"{ratio:.2f}x", verdict(speedup >= self.speedup)]


@dataclass(frozen=True)
class Comparison:
    workload: Workload
    contenders: dict[str, Contender]
    """The first is the unit of the ratios. Iteration counts give each a second or two."""
    targets: list[Target]


COMPARISONS = {
    "w1": Comparison(
        W1,
        {
            LOOP: Loop(numpy_loops.plain, 400),
            "NumPy loop, dense shards": Loop(numpy_loops.dense, 200),
            "NumPy floor, one block-diagonal matrix": Loop(numpy_loops.block_diagonal, 400),
            "NumPy floor, each agent mixing for itself": Loop(numpy_loops.agent_by_agent, 400),
            TVOPT: Peer("tvopt", 150),
            TVOPT + PACKED: Peer("tvopt", 150, packed=True),
            DECENT_BENCH: Peer("decent-bench", 100),
            DECENT_BENCH + PACKED: Peer("decent-bench", 100, packed=True),
            ARRAY: Netsim("array", 1500),
            DISCRETE: Netsim("discrete", 400),
            TWO_WORKERS: Netsim("zmq", 400, workers=2),
        },
        [
            Target(ARRAY, LOOP, 2),
            Target(ARRAY, TVOPT, 5),
            Target(ARRAY, TVOPT, 10),
            Target(DISCRETE, TVOPT, 2),
            Target(TWO_WORKERS, LOOP, 1 / 3),
            Target(TWO_WORKERS, LOOP, 1 / 2),
        ],
    ),
    "w1-lossy": Comparison(
        W1_LOSSY,
        {
            TVOPT: Peer("tvopt", 150),
            TVOPT + PACKED: Peer("tvopt", 150, packed=True),
            DECENT_BENCH: Peer("decent-bench", 100),
            DECENT_BENCH + PACKED: Peer("decent-bench", 100, packed=True),
            ARRAY: Netsim("array", 800),
            DISCRETE: Netsim("discrete", 300),
        },
        [Target(ARRAY, TVOPT, 3), Target(DISCRETE, DECENT_BENCH, 2)],
    ),
    "w16": Comparison(
        W16,
        {
            LOOP: Loop(numpy_loops.plain, 1000),
            DISROPT: Peer("disropt", 500),
            PER_AGENT: Netsim("zmq", 1000, workers="per-agent"),
        },
        [Target(PER_AGENT, DISROPT, 2), Target(PER_AGENT, DISROPT, 3)],
    ),
    "w5": Comparison(
        W5,
        {
            LOOP: Loop(numpy_loops.plain, 40),
            DISROPT: Peer("disropt", 100),
            TWO_WORKERS: Netsim("zmq", 200, workers=2),
        },
        [Target(TWO_WORKERS, DISROPT, 1), Target(TWO_WORKERS, DISROPT, 2)],
    ),
}


def check_same_work(label: str, job: Job, timed: Timed) -> None:
    """Without loss, every contender must end where the plain loop does."""
    expected = numpy_loops.plain(job).x
    error = np.abs(timed.x - expected).max() / np.abs(expected).max()
    tolerance = 1e-4 if expected.dtype == np.float32 else 1e-9
    if not error <= tolerance:
        sys.exit(f"{label} did other work: its last iterate is off the plain loop's by {error:.1e}.")


def measure(workload: Workload, contenders: dict[str, Contender], repeats: int) -> dict[str, list[float]]:
    """Milliseconds an iteration. Contenders take turns, so that the machine's drift falls on all."""
    samples: dict[str, list[float]] = {label: [] for label in contenders}
    for repeat in range(repeats):
        for label, contender in contenders.items():
            job, timed = contender.run(workload)
            if repeat == 0 and not workload.loss:
                check_same_work(label, job, timed)
            samples[label].append(1000 * timed.seconds / job.iterations)
    return samples


def report(name: str, comparison: Comparison, samples: dict[str, list[float]]) -> None:
    medians = {label: median(times) for label, times in samples.items()}
    unit = next(iter(medians))
    print(f"### {name.upper()}: {comparison.workload.description}\n")
    print_table(
        ["", "ms an iteration (median)", "range", f"time / {unit}"],
        (
            [label, f"{ms:.3g}", f"{min(times):.3g} to {max(times):.3g}", f"{ms / medians[unit]:.2f}"]
            for (label, ms), times in zip(medians.items(), samples.values())
        ),
    )
    print_table(["target", "measured", ""], (target.row(medians) for target in comparison.targets))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", type=str.lower, help=f"of {', '.join(COMPARISONS)}; default all")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="time only contenders whose label has this"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - COMPARISONS.keys():
        parser.error(f"there is no comparison {min(unknown)}. Choose from {', '.join(COMPARISONS)}")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")

    # MPI ranks that yield lose their turn to any other work, so a busy machine flatters netsim.
    if (busy := psutil.cpu_percent(interval=1)) > 10:
        print(f"The cores are already {busy:.0f}% busy, so these ratios will mislead.", file=sys.stderr)

    for name in arguments.names or COMPARISONS:
        comparison, chosen = COMPARISONS[name], {}
        for label, contender in comparison.contenders.items():
            if arguments.only.lower() not in label.lower():
                continue
            if isinstance(contender, Peer) and not contender.programs.is_dir():
                print(f"Leaving out {label}: run benchmarks/peers/install.sh first.", file=sys.stderr)
            else:
                chosen[label] = contender
        if chosen:
            with threadpool_limits(1):
                report(name, comparison, measure(comparison.workload, chosen, arguments.repeats))


if __name__ == "__main__":
    main()
