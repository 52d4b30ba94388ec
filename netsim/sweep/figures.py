"""A sweep's plots: a panel for each point of the grid, a line for each method, a band over seeds."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.ticker import LogLocator

from netsim.arrays import Array
from netsim.output.atomic import replacing
from netsim.output.metrics import columns_of
from netsim.output.plots import Curve, line_figure
from netsim.output.words import LABELS
from netsim.sweep.grid import Sweep, describe, label_of
from netsim.sweep.schema import COSTS, FigureSettings
from netsim.sweep.store import Store
from netsim.sweep.tables import Run
from netsim.sweep.task import Record
from netsim.sweep.tuning import last

_BAND_POINTS = 1000
_SHEET_DPI = 110


def shown_axes(sweep: Sweep, settings: FigureSettings) -> tuple[dict[str, list[str]], list[str]]:
    """The values that a figure shows of each axis, and the axes that split it into panels."""
    axes = sweep.axes | {
        axis: [label for label in map(label_of, values) if label in sweep.axes[axis]]
        for axis, values in settings.only.items()
    }
    return axes, [axis for axis in axes if axis != settings.x and axis not in settings.lines]


def panels(
    sweep: Sweep, settings: FigureSettings, y: str, runs: Sequence[Run], store: Store
) -> Iterator[Figure]:
    """Draw inside `plots.style()`."""
    axes, splitting = shown_axes(sweep, settings)
    by_point = defaultdict(list)
    for run in runs:
        by_point[frozenset(run.labels.items())].append(run)

    def records(labels: dict[str, str]) -> list[Record]:
        return [store.load(run.task) for run in by_point[frozenset(labels.items())]]

    x = settings.x
    for panel in _points(axes, splitting):
        curves = []
        for line in _points(axes, settings.lines):
            label = ", ".join(
                value if axis == "method" or axis in sweep.settings.cases else describe({axis: value})
                for axis, value in line.items()
            )
            if x in axes:
                ends = [_ends(records(panel | line | {x: value}), y) for value in axes[x]]
                curves.append(_banded(label, np.arange(len(ends)), np.array(ends).T))
            else:
                curves.append(_over_seeds(label, records(panel | line), x, y, settings.log_x))
        figure = line_figure(
            curves,
            LABELS.get(x, x),
            LABELS.get(y, y),
            log_y=not y.endswith("accuracy"),
            log_x=settings.log_x and x not in axes,
        )
        plot = figure.axes[0]
        plot.set_title(describe(panel), parse_math=False)
        if plot.get_yscale() == "log" and plot.get_ylim()[1] < 300 * plot.get_ylim()[0]:
            plot.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            plot.yaxis.set_major_formatter("{x:g}")
        if x in axes:
            plot.set_xticks(range(len(axes[x])), axes[x], parse_math=False)
        elif plot.get_yscale() == "log":
            # A run that diverged would otherwise flatten all the others.
            start = max((curve.y[0] for curve in curves if len(curve.y)), default=math.nan)
            if y not in COSTS and plot.get_ylim()[0] < 1000 * start < plot.get_ylim()[1]:
                lowest = min(np.min(curve.y, where=curve.y > 0, initial=start) for curve in curves)
                plot.set_ylim(lowest / 3, 1000 * start)
        yield figure


def _points(axes: dict[str, list[str]], names: Sequence[str]) -> list[dict[str, str]]:
    return [dict(zip(names, point)) for point in itertools.product(*(axes[name] for name in names))]


def _ends(records: Sequence[Record], y: str) -> list[float]:
    """Each seed's last value. A cost counts only if it bought the run's target."""

    def counts(record: Record) -> bool:
        missed = y in COSTS and record.summary.get("targets")
        return record.summary["status"] == "converged" or (
            record.summary["status"] == "finished" and not missed
        )

    return [last(record, y) if counts(record) else math.nan for record in records]


def _over_seeds(label: str, records: Sequence[Record], x: str, y: str, log_x: bool = False) -> Curve:
    """The seeds' curves on common points. A run that has ended keeps its last value."""
    runs = [r.metrics for r in records if len(r.metrics) and {x, y} <= set(columns_of(r.metrics))]
    if log_x:
        runs = [run[run[x] > 0] for run in runs if run[x][-1] > 0]
    if len(runs) <= 1:
        return Curve(label, *((runs[0][x], runs[0][y]) if runs else (np.empty(0), np.empty(0))))
    points = np.unique(np.concatenate([run[x] for run in runs]))
    points = points[np.linspace(0, len(points) - 1, min(len(points), _BAND_POINTS)).round().astype(int)]
    return _banded(label, points, np.array([_resampled(points, run[x], run[y]) for run in runs]))


def _resampled(points: Array, x: Array, y: Array) -> Array:
    # Errors fall geometrically, so a straight line between two measurements is one in their logarithms.
    return np.exp(np.interp(points, x, np.log(y))) if (y > 0).all() else np.interp(points, x, y)


def _banded(label: str, x: Array, seeds: Array) -> Curve:
    band = (seeds.min(axis=0), seeds.max(axis=0)) if len(seeds) > 1 else None
    return Curve(label, x, np.median(seeds, axis=0), band)


def pixels(figure: Figure) -> Array:
    figure.set_dpi(_SHEET_DPI)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()  # type: ignore[no-untyped-call]
    return np.array(canvas.buffer_rgba())  # type: ignore[no-untyped-call]


def write_sheet(path: Path, tiles: Sequence[Array], across: int) -> None:
    """All of a figure's panels in one image."""
    padded = [*tiles, *[np.full_like(tiles[0], 255)] * (-len(tiles) % across)]
    rows = [np.hstack(padded[start : start + across]) for start in range(0, len(padded), across)]
    with replacing(path) as partial:
        imsave(partial, np.vstack(rows))
