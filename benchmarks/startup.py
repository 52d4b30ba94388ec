"""How long netsim takes to start, and the memory of all its processes, on W1 with 2 workers.

Needs a9a under $NETSIM_DATA, and Linux for the proportional set size (PSS).
"""

import argparse
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from statistics import median
from time import perf_counter, sleep

import psutil

from launch import MEGABYTE, NETSIM, finish, launch
from tables import print_table, verdict
from workloads import W1

START_LIMIT_SECONDS = 3
MEMORY_LIMIT_MEGABYTES = 500


def seconds_to_help() -> float:
    started = perf_counter()
    subprocess.run([NETSIM, "--help"], check=True, capture_output=True)
    return perf_counter() - started


def seconds_to_first_iteration(folder: Path) -> float:
    """Until metrics.csv has the row of iteration 1: every agent has done it, and the observer knows."""
    scenario = W1.scenario(20, engine="zmq", workers=2) | {"measure": {"every": 1}}
    started = perf_counter()
    process = launch(scenario, folder)
    while not _has_iterated(folder / "run" / "metrics.csv") and process.poll() is None:
        sleep(0.005)
    seconds = perf_counter() - started
    finish(process, folder)
    return seconds


def _has_iterated(metrics: Path) -> bool:
    rows = metrics.read_text().splitlines()[1:] if metrics.exists() else []
    return any(not row.startswith("0,") for row in rows)


def peak_megabytes(folder: Path) -> tuple[float, float]:
    """The peaks of RSS and of PSS, summed over the process tree, from launch to the written report."""
    process = launch(W1.scenario(500, engine="zmq", workers=2) | {"measure": {}}, folder)
    launcher = psutil.Process(process.pid)
    rss = pss = 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            sizes = [member.memory_full_info() for member in (launcher, *launcher.children(recursive=True))]
            rss = max(rss, sum(size.rss for size in sizes))
            pss = max(pss, sum(size.pss for size in sizes))
        sleep(0.02)
    finish(process, folder)
    return rss / MEGABYTE, pss / MEGABYTE


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        start = median(seconds_to_first_iteration(Path(tempfile.mkdtemp(dir=scratch))) for _ in range(5))
        rss, pss = peak_megabytes(Path(scratch))
    help_seconds = median(seconds_to_help() for _ in range(5))
    time_target, memory_target = f"under {START_LIMIT_SECONDS} s", f"under {MEMORY_LIMIT_MEGABYTES} MB"
    print_table(
        ["W1 on 2 workers", "measured", "target", ""],
        [
            [
                "launch to first iteration (median of 5)",
                f"{start:.2f} s",
                time_target,
                verdict(start < START_LIMIT_SECONDS),
            ],
            [
                "peak memory, sum of RSS",
                f"{rss:.0f} MB",
                memory_target,
                verdict(rss < MEMORY_LIMIT_MEGABYTES),
            ],
            ["peak memory, sum of PSS", f"{pss:.0f} MB", "", ""],
            ["`netsim --help` (median of 5)", f"{help_seconds:.2f} s", "", ""],
        ],
    )


if __name__ == "__main__":
    main()
