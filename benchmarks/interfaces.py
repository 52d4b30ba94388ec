"""What a user waits for at the command line, in Python and in sweeps, ranked by its ratio to a floor."""

import argparse
import io
import itertools
import os
import pty
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stderr
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tomli_w
from matplotlib.figure import Figure

import netsim
from launch import NETSIM
from netsim.output.compare import report_on
from netsim.output.folder import read_run
from netsim.output.metrics import Metrics
from netsim.output.report import write_report
from netsim.sweep import run_sweep
from tables import print_table
from timing import best_of, processor_time

TINY: dict[str, Any] = {
    "engine": "array",
    "topology": {"kind": "ring", "agents": 6},
    "problem": {"objective": "least-squares", "dimension": 3, "l2": 0.1},
    "method": {"name": "diging"},
    "network": {"latency": "5ms", "jitter": "2ms", "loss": "10%"},
    "stop": {"iterations": 100},
}
AVERAGING = TINY | {"problem": {"objective": "average", "dimension": 2}, "method": {"name": "average"}}
clock = time.perf_counter


class Case(NamedTuple):
    name: str
    seconds: float
    floor: float
    floor_is: str


def timed(work: Callable[[], object], repeats: int = 1) -> float:
    return best_of(work, repeats, clock)


def launched(*command: str | Path) -> float:
    return timed(lambda: subprocess.run(command, check=True, capture_output=True), 3)


def bare_plots(page: Path, formats: tuple[str, ...] = ()) -> tuple[float, str]:
    """The floor of a page: as many plots as it has, each of one short line."""

    def draw() -> None:
        figure = Figure((4.8, 3.1))
        figure.add_subplot().plot([0, 1])
        for kind in ("svg", *formats):
            figure.savefig(io.BytesIO(), format=kind, dpi=300)

    return timed(draw, 3) * page.read_text("utf-8").count("<svg"), "as many bare plots"


def commands() -> Iterator[Case]:
    Path("tiny.toml").write_text(tomli_w.dumps(TINY))
    numpy = launched(sys.executable, "-c", "import numpy")
    for line in ("--help", "list", "check tiny.toml", "run tiny.toml"):
        yield Case(f"`netsim {line}`", launched(NETSIM, *line.split()), numpy, "Python importing NumPy")


def python() -> Iterator[Case]:
    own = min(netsim.run(TINY, out=False).summary["wall_seconds"] for _ in range(5))
    yield Case(
        "`netsim.run`, no folder", timed(lambda: netsim.run(TINY, out=False), 5), own, "its iterations"
    )
    page = netsim.run(TINY, out="python").folder / "report.html"
    yield Case("`netsim.run`, with a folder", timed(lambda: netsim.run(TINY), 3), *bare_plots(page))

    often = TINY | {"stop": {"iterations": 2000}, "measure": {"every": 1}}
    quiet = timed(lambda: netsim.run(often, out=False), 2)
    screen, terminal = pty.openpty()
    with subprocess.Popen(["cat"], stdin=screen, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        with open(terminal, "w") as stream, redirect_stderr(stream):
            live = timed(lambda: netsim.run(often, out=False, progress=True), 2)
        os.close(screen)
    yield Case("the live display, 2,000 rows", live, quiet, "the same run, quiet")


def reports() -> Iterator[Case]:
    folder, formats = netsim.run(TINY, out="one").folder, ("pdf", "svg", "png")
    seconds = timed(lambda: report_on([folder], None, formats, []))
    yield Case("a report with exports", seconds, *bare_plots(folder / "report.html", formats))
    seconds = timed(lambda: report_on([folder] * 20, Path("many"), formats, list("abcdefghijklmnopqrst")))
    yield Case("20 runs compared, with exports", seconds, *bare_plots(Path("many/report.html"), formats))
    for kind, agents in (("ring", 128), ("ring", 100_000), ("complete", 1000)):
        source = AVERAGING | {"topology": {"kind": kind, "agents": agents}, "stop": {"iterations": 2}}
        run = read_run(netsim.run(source, set={"method.mixer": "gossip", "method.mix_rounds": 1}).folder)
        seconds = timed(lambda run=run: write_report(run))
        yield Case(f"a report, {kind} graph of {agents:,}", seconds, *bare_plots(run.folder / "report.html"))


def rows() -> Iterator[Case]:
    result = netsim.run(TINY, out="long")
    names = result.metrics.dtype.names
    table = np.random.default_rng(0).random((100_000, len(names)))
    table[:, :3] = np.arange(len(table))[:, None]
    measured = [dict(zip(names, row)) for row in table.tolist()]

    def write() -> None:
        metrics = Metrics(result.folder)
        for row in measured:
            metrics.add(row)
        metrics.close()

    floor = timed(lambda: repr(table.tolist()))
    yield Case("writing metrics.csv, 100,000 rows", timed(write), floor, "`repr` of its figures")
    header, _, body = (file := result.folder / "metrics.csv").read_text().partition("\n")
    file.write_text(f"{header}\n{body * 10}")
    floor = timed(lambda: np.loadtxt(file, delimiter=",", skiprows=1))
    yield Case(
        "a report, a million rows", timed(lambda: write_report(read_run(file.parent))), floor, "`loadtxt`"
    )


def checkpoints() -> Iterator[Case]:
    def write(content: bytes) -> None:
        with open("same", "wb") as file:
            file.write(content)
            os.fsync(file.fileno())

    source = AVERAGING | {"stop": {"iterations": 8}, "measure": {"every": 1}}
    keys = {"problem.dimension": 10**6, "method.mixer": "gossip", "method.mix_rounds": 1}
    plain = timed(lambda: netsim.run(source, set=keys), 2)
    saving = timed(lambda: netsim.run(source, out="saved", set=keys | {"measure.checkpoint": 1}))
    content = Path("saved/checkpoint.msgpack").read_bytes()
    floor = plain + 8 * timed(lambda: write(content), 2)
    yield Case(f"8 checkpoints of {len(content) / 1e6:.0f} MB", saving, floor, "the run, and the same bytes")
    floor = timed(lambda: netsim.run(source, set=keys | {"stop.iterations": 1}))
    seconds = timed(lambda: netsim.resume("saved", set={"stop.iterations": 9}))
    yield Case("resuming it for an iteration", seconds, floor, "a new run of one iteration")


def swept(name: str, sweep: dict[str, Any], out: str, **options: Any) -> Case:
    began = clock()
    result = run_sweep(sweep, out, progress=False, **options)
    cores = 1 if clock is processor_time else len(os.sched_getaffinity(0))
    own = sum(row["cpu_seconds"] for row in result.rows)
    return Case(name, clock() - began, own / cores, "the runs' own time, over the cores")


def sweeps() -> Iterator[Case]:
    sweep = {"base": TINY, "seeds": range(50), "methods": ["diging", "nids"]}
    sweep["grid"] = {"network.loss": ["0%", "5%", "10%"]}
    yield swept("a sweep of 300 tiny runs", sweep, "tiny")
    seconds = timed(lambda: run_sweep(sweep, "tiny", progress=False))
    yield Case(
        "that sweep again: tables and report", seconds, *bare_plots(Path("tiny/report.html"), ("png",))
    )
    large = {"topology.agents": 100, "problem.dimension": 50, "stop.iterations": 3000, "measure.every": 1}
    yield swept("a sweep of 4 long runs", {"base": TINY, "set": large, "seeds": range(4)}, "large")


def dask() -> Iterator[Case]:
    from distributed import LocalCluster

    sweep = {"base": TINY, "seeds": range(300)}
    with LocalCluster(threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        yield swept("a sweep of 300 tiny runs on Dask", sweep, "dask", scheduler=cluster.scheduler_address)


def main() -> None:
    global clock
    groups = {f.__name__: f for f in (commands, python, reports, rows, checkpoints, sweeps, dask)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=groups, default=groups)
    parser.add_argument("--cpu", action="store_true", help="count processor time, as on a busy machine")
    arguments = parser.parse_args()
    clock = processor_time if arguments.cpu else clock
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        cases = list(itertools.chain.from_iterable(groups[name]() for name in arguments.only))
    print_table(
        ["case", "time", "floor", "ratio", "the floor is"],
        [
            [name, f"{seconds:.3g} s", f"{floor:.3g} s", f"{seconds / floor:.1f}", floor_is]
            for name, seconds, floor, floor_is in sorted(cases, key=lambda case: case.floor / case.seconds)
        ],
    )


if __name__ == "__main__":
    main()
