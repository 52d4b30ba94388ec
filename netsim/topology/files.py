"""Telling what a graph file holds, and reading it."""

from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import numpy as np

from netsim.errors import ScenarioError
from netsim.text.files import OPENERS
from netsim.text.numbers import number
from netsim.text.rows import HEAD_ROWS, Row, Table, read_rows
from netsim.text.square import square_matrix
from netsim.topology.edge_lists import named_columns, read_edge_list
from netsim.topology.shape import Shape

_BY_SUFFIX = {
    ".graphml": "graphml",
    ".xml": "graphml",
    ".gml": "gml",
    ".npy": "adjacency",
    ".npz": "adjacency",
    ".mtx": "adjacency",
}
_OTHER_FORMATS = {".json", ".dot", ".gv", ".gexf", ".net", ".adjlist", ".xlsx", ".xls", ".pkl", ".gpickle"}


def read_graph(path: Path, file_format: str | None, directed: bool | None) -> Shape:
    suffix = (Path(path.stem) if path.suffix.lower() in OPENERS else path).suffix.lower()
    if suffix in _OTHER_FORMATS and not file_format:
        raise ScenarioError(f"{suffix} is not read. Save an edge list, an adjacency matrix, GraphML or GML")
    file_format = file_format or _BY_SUFFIX.get(suffix) or _by_content(path)
    if file_format == "edges":
        shape = read_edge_list(Table(path, free_form=True), bool(directed))
    elif file_format == "adjacency":
        from netsim.topology.matrices import from_adjacency, read_matrix

        shape = from_adjacency(read_matrix(path), directed)
    else:
        from netsim.topology import attributed

        read = attributed.read_gml if file_format == "gml" else attributed.read_graphml
        shape = attributed.from_networkx(read(path), directed)
    shape.description = f"{shape.description} {path.name}"
    return shape


def _by_content(path: Path) -> str:
    rows = read_rows(path)
    head = list(islice(rows, HEAD_ROWS))
    if not head or any(named_columns(row) for row in head):
        return "edges"
    if head[0].cells[0].startswith(("<?xml", "<graphml")):
        return "graphml"
    if any("".join(row.cells).startswith(("graph[", "node[")) for row in head):
        return "gml"
    cells = max((row.cells[: row.width] for row in head[-2:]), key=len)
    numbers = sum(cell[:1].isdigit() or number(cell) is not None for cell in cells)
    if numbers <= 3:
        return "adjacency" if len(head) < HEAD_ROWS and _is_small_matrix(head) else "edges"
    # A wide table is a matrix, even a damaged one, unless it is far too long to be square.
    too_long = next(islice(chain(head, rows), 2 * numbers, None), None)
    return "edges" if too_long else "adjacency"


def _is_small_matrix(rows: list[Row]) -> bool:
    """Two or three columns are usually an edge list, so only a matrix that makes a poor one counts."""
    # Four lines about just two nodes are a matrix that has lost a column, and reading it as one says so.
    if len(rows) > 3 and all(number(cell) in (0, 1) for row in rows for cell in row.cells[: row.width]):
        return True
    with suppress(ScenarioError):
        values = square_matrix(rows).values
        symmetric, small = np.array_equal(values, values.T), ((values >= 0) & (values <= 1)).all()
        if len(values) == 3:
            return bool(small or (symmetric and not values.diagonal().any()))
        return bool(symmetric and small and len(values) == 2)
    return False
