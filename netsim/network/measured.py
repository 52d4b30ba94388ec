"""Links taken from measurements: round-trip matrices, Mahimahi traces and places on the Earth."""

import json
from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from netsim.arrays import Array
from netsim.errors import ScenarioError, name_some, suggest
from netsim.text.files import blaming, read_lines
from netsim.text.rows import read_rows
from netsim.text.square import MOST_COLUMNS, Square, square_matrix
from netsim.topology.graph import Graph
from netsim.units import LONGEST, MILLISECOND, SECOND

EARTH_RADIUS = 6_371_008.8
#: Metres a second: two thirds of the speed in a vacuum.
LIGHT_IN_FIBRE = 299_792_458 * 2 / 3
_LONGEST_MS = LONGEST // MILLISECOND


def round_trip_latencies(path: str | Path, sites: Sequence[str | int] | None, graph: Graph) -> Array:
    """Each link's latency in ns: half of the round trip, in ms, from its source's site to its target's."""
    with blaming(f"network.round_trips: {path}"):
        trips, names, _ = _read_round_trips(Path(path))
        row = _rows_of(sites, names, len(trips), graph.agents)
        source, target = row[graph.source], row[graph.target]
        milliseconds = trips[source, target]
        unusable = np.flatnonzero(~((milliseconds >= 0) & (milliseconds <= _LONGEST_MS)))
        if len(unusable):
            link = unusable[0]
            one, other = (repr(names[i]) if names else f"row {i}" for i in (source[link], target[link]))
            value = "missing" if np.isnan(milliseconds[link]) else f"{milliseconds[link]:g} ms"
            raise ScenarioError(
                f"the round trip from {one} to {other} is {value}, and agents {graph.source[link]} and "
                f"{graph.target[link]} need it. Fill it in, or choose other `sites`"
            )
    latencies: Array = np.rint(milliseconds * (MILLISECOND / 2)).astype(np.int64)
    return latencies


def _read_round_trips(path: Path) -> Square:
    opening = next((line.strip() for line in read_lines(path) if line.strip()), "")
    if not opening.startswith(("{", "[")):
        return square_matrix(read_rows(path))
    text = "".join(read_lines(path))
    try:
        table = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ScenarioError(f"this is not valid JSON: {error}") from None
    names: list[str] | None = None
    rows: Any = table
    if isinstance(table, dict) and all(isinstance(row, dict) for row in table.values()):
        # A site may be measured only as a destination.
        names = list(dict.fromkeys([*table, *(name for row in table.values() for name in row)]))
        if len(names) > MOST_COLUMNS:
            raise ScenarioError(f"{len(names):,} sites are past the limit of {MOST_COLUMNS:,}")
        rows = [[table.get(source, {}).get(target) for target in names] for source in names]
    try:
        values = np.array(rows, float).reshape(len(rows), -1)
        if values.shape[0] == values.shape[1]:
            return Square(values, names, [])
    except (TypeError, ValueError, OverflowError):
        pass
    raise ScenarioError(
        'round trips in JSON are plain numbers, as {"a": {"b": 12.5}, "b": {"a": 12.5}} '
        "or a square list of rows"
    )


def _rows_of(sites: Sequence[str | int] | None, names: list[str] | None, rows: int, agents: int) -> Array:
    if sites is None:
        if rows < agents:
            raise ScenarioError(
                f"it has {rows} rows for {agents} agents. Use fewer agents, or list `sites`, which may repeat"
            )
        return np.arange(agents)
    if len(sites) != agents:
        raise ScenarioError(f"`sites` lists {len(sites)} for {agents} agents. Give one site for each agent")
    named = {name: row for row, name in enumerate(names or [])}
    any_case = {name.casefold(): row for name, row in named.items()}

    def row_of(site: str | int) -> int:
        if isinstance(site, int):
            if not 0 <= site < rows:
                raise ScenarioError(f"`sites` has {site}, but the rows are numbered 0 to {rows - 1}")
            return site
        if (row := named.get(site, any_case.get(site.strip().casefold()))) is not None:
            return row
        mend = suggest(site, named) if named else "Its rows have no names, so give numbers without quotes."
        raise ScenarioError(f"it has no site {site!r}. {mend}")

    return np.array([row_of(site) for site in sites], np.int64)


def read_trace(path: str | Path) -> Array:
    """The times, in ns, at which a Mahimahi trace can deliver a packet. It repeats after the last."""
    times = array("q")
    with blaming(f"network.trace: {path}"):
        for line, cells in read_rows(Path(path)):
            text = " ".join(cells).strip()
            if not (text.isdecimal() and len(text) < 15 and int(text) <= _LONGEST_MS):
                raise ScenarioError(
                    f"line {line} is {text[:40]!r}, but a Mahimahi trace has one whole number to a line: "
                    "milliseconds from its start. Mend the line, or start it with #"
                )
            if times and int(text) < times[-1]:
                raise ScenarioError(f"line {line}: {text} comes after {times[-1]}. Sort the times")
            times.append(int(text))
        if not times or not times[-1]:
            raise ScenarioError("the trace needs a time above 0, since its last time is its period")
    return np.array(times, np.int64) * MILLISECOND


def geographic_latencies(graph: Graph) -> Array:
    """Each link's latency in ns, for light in a fibre that follows the great circle."""
    if graph.coordinates is None or np.isnan(graph.coordinates).any(axis=1).all():
        raise ScenarioError(
            "network.from_topology: no node of the graph has a Latitude and a Longitude. Use a GraphML or "
            "GML file that gives them, or set `latency`"
        )
    latitude, longitude = np.radians(graph.coordinates).T
    points = np.column_stack(
        [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    )
    if np.isnan(points).any():
        _place_among_neighbours(points, graph)
    one, other = points[graph.source], points[graph.target]
    angle = np.arctan2(np.linalg.norm(np.cross(one, other), axis=1), (one * other).sum(axis=1))
    latencies: Array = angle * (EARTH_RADIUS / LIGHT_IN_FIBRE * SECOND)
    return latencies


def _place_among_neighbours(points: Array, graph: Graph) -> None:
    """Working outwards from the known nodes, puts each other at the centre of its nearer neighbours."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    unknown = np.isnan(points).any(axis=1)
    ends = (graph.source.astype(np.int32), graph.target.astype(np.int32))
    joined = csr_array((np.ones(len(graph.source)), ends), shape=(graph.agents, graph.agents))
    joined = joined + joined.T
    hops = dijkstra(joined, indices=np.flatnonzero(~unknown), unweighted=True, min_only=True)
    for node in np.argsort(hops)[np.count_nonzero(~unknown) :]:
        neighbours = joined.indices[joined.indptr[node] : joined.indptr[node + 1]]
        nearer = points[neighbours[hops[neighbours] < hops[node]]]
        centre = nearer.sum(axis=0)
        points[node] = centre / np.linalg.norm(centre) if centre.any() else nearer[0]
    names = name_some(graph.names[node] if graph.names else node for node in np.flatnonzero(unknown))
    note = f"Nodes without coordinates were placed among their neighbours: {names}."
    if note not in graph.notes:
        graph.notes.append(note)
