"""The graph coloured by what its links did, and where the agents' time went."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure

from netsim.arrays import Array
from netsim.output import plots
from netsim.output.words import number

#: Past these a drawing is a tangle, so the graph is shown as a matrix.
_MOST_LAID_OUT = 128
_MOST_ON_A_MAP = 1000
_MOST_LINKS = 3000
_MOST_NAMED = 32
_MATRIX_CELLS = 100
_MOST_BARS = 200


def positions(agents: int, details: dict[str, Array]) -> Array | None:
    """Where to draw each agent, or None if the graph is too large to draw."""
    source, target = details["source"], details["target"]
    if len(source) > _MOST_LINKS:
        return None
    coordinates = details.get("coordinates")
    if coordinates is not None and agents <= _MOST_ON_A_MAP and np.isfinite(coordinates).mean() > 0.5:
        return _on_a_map(coordinates, source, target)
    return _by_hops(agents, source, target) if agents <= _MOST_LAID_OUT else None


def _by_hops(agents: int, source: Array, target: Array) -> Array:
    """Places whose distances are close to the hops between agents, by stress majorization.

    Importing networkx and an optimizer for this would cost more than the rest of the page.
    """
    hops = np.full((agents, agents), np.inf)
    hops[source, target] = hops[target, source] = 1
    for via in range(agents):
        hops = np.minimum(hops, hops[:, via, None] + hops[via])
    np.fill_diagonal(hops, np.inf)
    apart = ~np.eye(agents, dtype=bool)
    hops[apart & np.isinf(hops)] = hops.max(where=np.isfinite(hops), initial=1) + 1

    def laplacian(weights: Array) -> Array:
        return np.asarray(np.diag(weights.sum(axis=1)) - weights)

    angles = 2 * np.pi * np.arange(agents) / agents
    places: Array = np.column_stack([np.cos(angles), np.sin(angles)])
    inverse = np.linalg.inv(laplacian(hops**-2) + 1 / agents)
    for _ in range(200):
        squares = sum(np.subtract.outer(along, along) ** 2 for along in places.T)
        places = inverse @ (laplacian(1 / (hops * np.sqrt(squares + 1e-18))) @ places)
    return places


def _on_a_map(coordinates: Array, source: Array, target: Array) -> Array:
    latitude, longitude = coordinates.T
    places = np.column_stack([longitude * np.cos(np.radians(np.nanmean(latitude))), latitude])
    unknown = np.isnan(places).any(axis=1)
    places[unknown] = np.nanmean(places, axis=0)
    # An agent with no coordinates settles amid its neighbours.
    degree = np.maximum(np.bincount(target, minlength=len(places)), 1)
    for axis in (0, 1) * 20:
        places[unknown, axis] = (np.bincount(target, places[source, axis], len(places)) / degree)[unknown]
    return places


def link_figure(
    agents: int, details: dict[str, Array], places: Array | None, values: Array, name: str, unit: str
) -> Figure:
    """The graph with a colour for each link's value."""
    figure, axes = plots.new_axes()
    known = values[np.isfinite(values)]
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
    # Darker is worse. The palest part of the map would vanish on white.
    colours = ListedColormap(colormaps["viridis_r"](np.linspace(0.15, 1, 64)))
    scale = ScalarMappable(Normalize(0, high or 1), colours)
    if places is None:
        _matrix(axes, agents, details, values, scale)
    else:
        _drawing(axes, details, places, values, scale)
    spread = (
        f"{number(high)}{unit} on every link" if low == high else f"{number(low)} to {number(high)}{unit}"
    )
    figure.text(0.45, 0.95, f"{name}: {spread}", ha="center")
    if low < high:
        bar = figure.colorbar(scale, figure.add_axes((0.86, 0.15, 0.022, 0.72)), ticks=plots.round_ticks(4))
        bar.set_label(f"{name} ({unit.strip()})")
    return figure


def _drawing(
    axes: Axes, details: dict[str, Array], places: Array, values: Array, scale: ScalarMappable
) -> None:
    source, target = details["source"].astype(int), details["target"].astype(int)
    two_way = np.isin(target * len(places) + source, source * len(places) + target)
    # Each direction of a link gets the half nearest its sender.
    ends = places[source] + np.where(two_way, 0.5, 1)[:, None] * (places[target] - places[source])
    few = len(places) <= _MOST_NAMED
    lines = LineCollection(
        list(np.stack([places[source], ends], axis=1)),
        colors=scale.to_rgba(values),
        linewidths=1.6 if len(source) < 200 else 0.7,
    )
    axes.add_collection(lines)
    names = details.get("names")
    named = names is not None and max(map(len, names)) > 3
    dot = 130 if few and not named else 14
    axes.scatter(places[:, 0], places[:, 1], s=dot, c="white", edgecolors="#1c2128", linewidths=0.6, zorder=3)
    for agent, (x, y) in enumerate(places if few else []):
        name = "".join(filter(str.isprintable, str(agent if names is None else names[agent])[:18]))
        shift = (0, 6 if named else -0.4)
        axes.annotate(
            name,
            (x, y),
            shift,
            textcoords="offset points",
            ha="center",
            va="center",
            size=6,
            parse_math=False,
        )
    axes.set_position((0.03, 0.02, 0.8, 0.9))
    axes.margins(0.07)
    axes.set_aspect("equal", "datalim")
    axes.set_axis_off()


def _matrix(axes: Axes, agents: int, details: dict[str, Array], values: Array, scale: ScalarMappable) -> None:
    cells = min(agents, _MATRIX_CELLS)
    row, column = (details[end].astype(np.int64) * cells // agents for end in ("source", "target"))
    worst = np.full((cells, cells), np.nan)
    np.fmax.at(worst, (row, column), values)
    axes.imshow(
        scale.to_rgba(np.ma.masked_invalid(worst)), interpolation="none", extent=(0, agents, agents, 0)
    )
    axes.set(xlabel="To agent", ylabel="From agent")
    axes.set_position((0.17, 0.15, 0.6, 0.75))
    axes.yaxis.set_label_coords(-0.27, 0.5)
    axes.spines[:].set_visible(True)
    axes.locator_params(nbins=4)


def time_figure(computing: Array, waiting: Array) -> Figure:
    """A stacked bar for each agent. Of many agents, an even sample in order of computing time."""
    agents = len(computing)
    many = agents > _MOST_BARS
    figure, axes = plots.new_axes(
        "Agents, from least to most computing" if many else "Agent", "Network time (s)"
    )
    shown = np.argsort(computing)[np.linspace(0, agents - 1, _MOST_BARS).astype(int)] if many else slice(None)
    busy, total = np.nan_to_num(computing[shown]), np.nan_to_num((computing + waiting)[shown])
    edges = np.linspace(0, agents, len(busy) + 1) - 0.5
    idle = axes.stairs(total, edges, fill=True, color="#c9d3dc")
    work = axes.stairs(busy, edges, fill=True, color=plots.COLOURS[0])
    if agents <= 64:
        axes.vlines(edges[1:-1], 0, total.max(), color="white", linewidth=1)
    axes.set_xlim(edges[0], edges[-1])
    axes.xaxis.set_major_locator(plots.round_ticks(6, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(plots.round_ticks(5))
    place = {"loc": "lower right", "bbox_to_anchor": (1, 0.98), "ncols": 2, "borderaxespad": 0}
    plots.legend(axes, [work, idle], ["Computing", "Waiting"], **place)
    return figure
