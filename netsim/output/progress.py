"""Shows how a run is going, on standard error: live on a terminal, and in plain lines elsewhere."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from netsim.outcome import Row
from netsim.output.terminal import plan_text
from netsim.output.words import ERRORS, number, seconds, size
from netsim.plan import Plan
from netsim.scenario.schema import Stop
from netsim.units import SECOND


@contextmanager
def show_progress(plan: Plan) -> Iterator[Callable[[Row], None]]:
    """Gives the function to call with each row."""
    print(plan_text(plan), end="\n\n", file=sys.stderr, flush=True)
    if sys.stderr.isatty():
        with _live(plan.scenario.stop) as on_row:
            yield on_row
    else:
        yield _plain_lines()


def _state(row: Row) -> str:
    error = next((key for key in ERRORS if not math.isnan(row.get(key, math.nan))), "objective")
    return (
        f"iteration {number(row['iteration'])}  {error.replace('_', ' ')} {row[error]:.2e}  "
        f"consensus {row['consensus_error']:.1e}  {size(row['bytes'])}  {seconds(row['network_seconds'])}"
    )


def _plain_lines() -> Callable[[Row], None]:
    began = due = time.monotonic()

    def on_row(row: Row) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            # Ever rarer, so that a long run's log stays short.
            due = now + min(max(1, (now - began) / 5), 60)
            print(_state(row), file=sys.stderr, flush=True)

    return on_row


def share_done(stop: Stop, first: Row, row: Row) -> float:
    """The way gone to the nearest end: linear for a budget, and by decades for a target."""
    budgets = {
        "iteration": stop.iterations,
        "rounds": stop.rounds,
        "gradients": stop.epochs,
        "network_seconds": (stop.time or 0) / SECOND,
        "wall_seconds": (stop.wall_time or 0) / SECOND,
    }
    shares = [row[key] / budget for key, budget in budgets.items() if budget]
    for key in ("suboptimality", "distance", "consensus_error", "stationary_gap"):
        target = getattr(stop, key)
        if target and target < first.get(key, 0) < math.inf and row[key] < math.inf:
            shares.append(math.log(first[key] / max(row[key], target)) / math.log(first[key] / target))
    return min(1.0, max([0.0, *shares]))


@contextmanager
def _live(stop: Stop) -> Iterator[Callable[[Row], None]]:
    from rich.console import Console, Group
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    began = time.monotonic()
    ends: list[Row] = []  # the first row and the latest

    def on_row(row: Row) -> None:
        ends[:] = (ends[0] if ends else row, row)

    def view() -> Group:
        rows = ends[:]
        done = share_done(stop, *rows) if rows else 0
        bar = Table.grid(padding=(0, 2))
        bar.add_row(
            ProgressBar(1, done, 40, complete_style="blue"),
            f"{done:.0%}",
            f"{time.monotonic() - began:.0f} s",
        )
        return Group(bar, Text(_state(rows[1]) if rows else "Starting the agents", no_wrap=True))

    with Live(
        console=Console(stderr=True),
        get_renderable=view,
        # Drawing takes the interpreter from the agents, so it is rare.
        refresh_per_second=4,
        transient=True,
        # rich would move a method's prints to the terminal even if they are bound for a file.
        redirect_stdout=sys.stdout.isatty(),
    ):
        yield on_row
