"""Line plots in one style, for pages and for papers. Draw and save inside `with style():`."""

import io
import itertools
import math
import re
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator, ScalarFormatter

from netsim.arrays import Array
from netsim.output.atomic import replacing

FORMATS = ("pdf", "svg", "png")
#: Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("-", "--", "-.", ":")
_MOST_POINTS = 2000
#: Past this, matplotlib's tick arithmetic overflows.
_LARGEST = 1e100
_SETTINGS: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.titlesize": 9,
    # Fixed places spare matplotlib from measuring every tick label several times.
    "axes.titley": 1.0,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e9ec",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.4,
    "legend.fontsize": 8,
    "legend.edgecolor": "none",
    "svg.fonttype": "none",
    "svg.hashsalt": "netsim",
    # Publishers refuse Type 3 fonts.
    "pdf.fonttype": 42,
}
#: Powers are written with these, since typesetting them would take most of a report's time.
_PLAIN, _RAISED = "\u22120123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"
_lock = threading.RLock()


@dataclass
class Curve:
    label: str
    x: Array
    y: Array
    #: The lower and upper edge of a band around it.
    band: tuple[Array, Array] | None = None


@dataclass
class Window:
    """A stretch of the x axis to shade."""

    label: str
    start: float
    end: float


def _ten_to(power: str) -> str:
    return "10" + power.replace("-", _PLAIN[0]).translate(str.maketrans(_PLAIN, _RAISED))


class _LinearFormatter(ScalarFormatter):
    def get_offset(self) -> str:
        return re.sub(r"(?:^1)?e(\D?\d+)", lambda found: f"\u00d7{_ten_to(found[1])}", super().get_offset())


@contextmanager
def style() -> Iterator[None]:
    """Our look, whatever the user's settings. They are global, so one thread draws at a time."""
    defaults: Any = {key: held for key, held in matplotlib.rcParamsDefault.items() if key != "backend"}
    with _lock, matplotlib.rc_context(defaults | _SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def new_axes(xlabel: str = "", ylabel: str = "", beside: Figure | None = None) -> tuple[Figure, Axes]:
    """A new figure, or with `beside` one more panel on the right of that one."""
    figure = beside or Figure()
    axes = figure.add_axes((0, 0, 1, 1))
    panels = len(figure.axes)
    figure.set_size_inches(4.8 * panels, 3.1)
    for place, panel in enumerate(figure.axes):
        panel.set_position(((place + 0.15) / panels, 0.15, 0.82 / panels, 0.78))
    axes.set_xlabel(xlabel, parse_math=False)
    axes.set_ylabel(ylabel, parse_math=False)
    axes.xaxis.set_label_coords(0.5, -0.115)
    axes.yaxis.set_label_coords(-0.135, 0.5)
    return figure, axes


def line_figure(
    curves: Sequence[Curve],
    xlabel: str,
    ylabel: str,
    *,
    log_y: bool = True,
    log_x: bool = False,
    windows: Sequence[Window] = (),
    target: float | None = None,
    beside: Figure | None = None,
) -> Figure:
    """Curves with a legend if they have labels. `log_y` gives way if they span less than a decade."""
    figure, axes = new_axes(xlabel, ylabel, beside)
    every_y = np.concatenate([_drawable(curve.y, positive=True) for curve in curves] or [np.empty(0)])
    every_y = every_y[~np.isnan(every_y)]
    log_y = log_y and len(every_y) > 0 and every_y.max() > 10 * min(every_y.min(), target or np.inf)
    _rule_y(axes, log_y)
    _rule_x(axes, log_x, curves)

    lines = []
    for curve, colour, dash in zip(curves, itertools.cycle(COLOURS), itertools.cycle(_DASHES)):
        x, y = np.asarray(curve.x, float), _drawable(curve.y, log_y)
        kept = _outline(y)
        marker = "o" if len(y) <= 25 else ""
        lines += axes.plot(x[kept], y[kept], color=colour, linestyle=dash, marker=marker, markersize=3)
        if curve.band:
            low, high = (_drawable(edge, log_y)[kept] for edge in curve.band)
            axes.fill_between(x[kept], low, high, color=colour, alpha=0.18, linewidth=0)
    if target and log_y:
        axes.axhline(target, color="#57606a", linewidth=0.8, linestyle=":")
    if log_y:
        # A scale cannot be read from one tick.
        low, high = np.log10(axes.get_ylim())
        if np.floor(high) <= np.ceil(low):
            axes.set_ylim(10 ** np.floor(low), 10 ** np.ceil(high))
    _shade(axes, windows)
    axes.margins(x=0.02)
    axes.set_axisbelow(True)
    axes.grid(True)
    if any(curve.label for curve in curves):
        legend(axes, lines, [curve.label for curve in curves])
    return figure


def round_ticks(most: int, **options: Any) -> MaxNLocator:
    return MaxNLocator(most, steps=[1, 2, 5, 10], **options)


def _rule_y(axes: Axes, log: bool) -> None:
    if log:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(numticks=7))
        axes.yaxis.set_major_formatter(lambda y, _: _ten_to(str(round(math.log10(y)))))
        axes.yaxis.set_minor_locator(NullLocator())
    else:
        axes.yaxis.set_major_locator(round_ticks(5))
        axes.yaxis.set_major_formatter(_LinearFormatter())
        axes.ticklabel_format(axis="y", scilimits=(-3, 4), useOffset=True)


def _rule_x(axes: Axes, log: bool, curves: Sequence[Curve]) -> None:
    if log:
        axes.set_xscale("log")
        return
    whole = all(np.array_equal(curve.x, np.round(curve.x)) for curve in curves)
    axes.xaxis.set_major_locator(round_ticks(6, integer=whole))
    if any(np.nanmax(curve.x, initial=0) >= 1e4 for curve in curves):
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def legend(axes: Axes, handles: Sequence[Any], labels: Sequence[str], **placement: Any) -> None:
    # Labelled afterwards, since matplotlib hides a label that starts with _ and typesets one with $.
    box = axes.legend(handles, ["label"] * len(handles), **({"ncols": 1 + len(handles) // 11} | placement))
    for text, label in zip(box.get_texts(), labels):
        shown = "".join(c if c.isprintable() else " " for c in label)
        text.set(text=shown if len(shown) <= 60 else f"{shown[:59]}\u2026", parse_math=False)


def _drawable(values: Array, positive: bool) -> Array:
    values = np.asarray(values, float)
    return np.where(
        (values > (1 / _LARGEST if positive else -_LARGEST)) & (values < _LARGEST), values, np.nan
    )


def _outline(y: Array) -> Array:
    """Which points to draw: of a long curve, the ends and each stretch's extremes, so spikes survive."""
    if len(y) <= _MOST_POINTS:
        return np.arange(len(y))
    width = -(-2 * len(y) // _MOST_POINTS)
    stretches = np.pad(y, (0, -len(y) % width), constant_values=np.nan).reshape(-1, width)
    starts = np.arange(len(stretches)) * width
    lowest = starts + np.nan_to_num(stretches, nan=np.inf).argmin(axis=1)
    highest = starts + np.nan_to_num(stretches, nan=-np.inf).argmax(axis=1)
    return np.unique(np.concatenate([[0, len(y) - 1], lowest, highest]))


def _shade(axes: Axes, windows: Sequence[Window]) -> None:
    if not windows:
        return
    spans = [(window.start, window.end - window.start) for window in windows]
    across = axes.get_xaxis_transform()
    # Many faults overlap, and must not add up to a solid colour.
    alpha = max(0.04, min(0.2, 2 / len(spans)))
    axes.broken_barh(
        spans, (0, 1), transform=across, color=COLOURS[4], alpha=alpha, linewidth=0.8, zorder=0.6
    )
    if len(windows) <= 10:
        for middle, together in itertools.groupby(windows, lambda window: (window.start + window.end) / 2):
            label = ",".join(window.label for window in together)
            axes.text(middle, 1.015, label, transform=across, ha="center", size=8, parse_math=False)


def to_svg(figure: Figure) -> str:
    """An <svg> element to put in a page."""
    text = io.StringIO()
    figure.savefig(text, format="svg", dpi=150, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = text.getvalue()

    def raised(power: re.Match[str]) -> str:
        plain = power[1].translate(str.maketrans(_RAISED, _PLAIN))
        return f'10<tspan dy="-0.5em" font-size="75%">{plain}</tspan></text>'

    # The reader's font may lack the raised digits.
    return re.sub(f"10([{_RAISED}]+)</text>", raised, svg[svg.index("<svg") :])


def export(figure: Figure, stem: Path, formats: Iterable[str] = FORMATS) -> list[Path]:
    """Save as stem.pdf and so on."""
    paths = [stem.with_name(f"{stem.name}.{suffix}") for suffix in formats]
    for path in paths:
        # Outlines, so that the file looks the same where the font is missing.
        with replacing(path) as partial, matplotlib.rc_context({"svg.fonttype": "path"}):
            figure.savefig(partial, dpi=300)
    return paths
