"""Graphs that carry attributes: networkx's own, GraphML and GML."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import networkx
import numpy as np

from netsim.errors import ScenarioError
from netsim.text.files import check_file_size, open_file, read_lines
from netsim.topology.naming import in_agent_order
from netsim.topology.shape import Shape, check_size

# The Internet Topology Zoo's names come first.
_LATITUDE = ("Latitude", "latitude", "lat")
_LONGITUDE = ("Longitude", "longitude", "lon", "lng")
_SPEED = ("LinkSpeedRaw",)


def read_graphml(path: Path) -> Any:
    check_file_size(path)
    try:
        with open_file(path, "rb") as file:
            return networkx.read_graphml(file, force_multigraph=True)
    except Exception as error:  # The reader lets out whatever its parsers and conversions raise.
        raise ScenarioError(f"this is not valid GraphML: {error}") from None


def read_gml(path: Path) -> Any:
    # Files repeat labels and edges without saying so, which networkx's defaults refuse.
    text = re.sub(r"(?m)^[^#\n]*?\bgraph\s*\[", r"\g<0> multigraph 1 ", "".join(read_lines(path)), count=1)
    try:
        return networkx.parse_gml(text, label=None)
    except Exception as error:
        raise ScenarioError(f"this is not valid GML: {str(error)[:200]}") from None


def from_networkx(graph: Any, directed: bool | None) -> Shape:
    check_size(len(graph), graph.number_of_edges())
    if directed not in (None, graph.is_directed()):
        graph = graph.to_directed() if directed else graph.to_undirected()
    place = {node: i for i, node in enumerate(graph)}
    edges = list(graph.edges(data=True))
    shape = Shape(
        len(place),
        np.array([place[edge[0]] for edge in edges], np.int64),
        np.array([place[edge[1]] for edge in edges], np.int64),
        "graph",
        graph.is_directed(),
    )
    speed = np.array([_attribute(edge[2], _SPEED) for edge in edges])
    if (speed > 0).any():
        shape.speed = np.where(speed > 0, speed, np.nan)
    nodes = [attributes for _, attributes in graph.nodes(data=True)]
    degrees = np.array([[_attribute(node, _LATITUDE), _attribute(node, _LONGITUDE)] for node in nodes])
    on_earth = (np.abs(degrees.reshape(-1, 2)) <= (90, 360)).all(axis=1)
    if on_earth.any():
        shape.coordinates = np.where(on_earth[:, None], degrees, np.nan)
    ids = [str(node) for node in graph]
    if any("label" in node for node in nodes):
        labels = [str(node.get("label", "")) or name for node, name in zip(nodes, ids)]
        uses = Counter(labels)
        shape.names = [label if uses[label] == 1 else f"{label} ({name})" for label, name in zip(labels, ids)]
    return in_agent_order(shape, ids)


def _attribute(attributes: Mapping[str, Any], names: tuple[str, ...]) -> float:
    try:
        value = float(next((attributes[name] for name in names if name in attributes), math.nan))
    except (TypeError, ValueError):
        return math.nan
    return value if math.isfinite(value) else math.nan


def write_graphml(graph: Any, directed: bool | None, path: Path) -> None:
    """Writes just what netsim reads of a graph, since GraphML cannot hold every Python attribute."""
    shape = from_networkx(graph, directed)
    plain = networkx.MultiDiGraph() if shape.directed else networkx.MultiGraph()
    plain.add_nodes_from(range(shape.agents))
    if shape.names:
        networkx.set_node_attributes(plain, dict(enumerate(shape.names)), "label")
    if shape.coordinates is not None:
        for name, column in zip((_LATITUDE[0], _LONGITUDE[0]), shape.coordinates.T):
            networkx.set_node_attributes(plain, dict(enumerate(column.tolist())), name)
    ends = (shape.source.tolist(), shape.target.tolist())
    if shape.speed is None:
        plain.add_edges_from(zip(*ends))
    else:
        plain.add_weighted_edges_from(zip(*ends, shape.speed.tolist()), _SPEED[0])
    networkx.write_graphml(plain, path)
