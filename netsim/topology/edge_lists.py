"""Edge lists: a row for each edge, whose first two cells are its ends unless a header says otherwise."""

import re
from array import array
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from netsim.arrays import Array
from netsim.errors import ScenarioError
from netsim.text.rows import HEAD_ROWS, Row, Table, refuse_if_data, skipped_note, usual_width
from netsim.topology.naming import in_agent_order, integer
from netsim.topology.shape import MOST_AGENTS, MOST_LINKS, Shape, check_size

_SOURCE = re.compile(r"(source|src|from|start|origin)[ _.-]?(node)?[ _.-]?(id)?", re.IGNORECASE)
_TARGET = re.compile(r"(target|tgt|dst|dest|destination|to|end)[ _.-]?(node)?[ _.-]?(id)?", re.IGNORECASE)


def named_columns(row: Row) -> tuple[int, int] | None:
    """Where a header puts the two ends, if the row is one."""
    source, target = (
        [i for i, cell in enumerate(row.cells) if name.fullmatch(cell)] for name in (_SOURCE, _TARGET)
    )
    return (source[0], target[0]) if source and target else None


def from_pairs(pairs: Iterable[tuple[object, object]], directed: bool) -> Shape:
    rows = (Row(i, [str(source), str(target)]) for i, (source, target) in enumerate(pairs, 1))
    edges = _Edges((0, 1), None)
    edges.add(rows)
    return edges.shape(directed)


def read_edge_list(table: Table, directed: bool) -> Shape:
    rows = table.rows()
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        raise ScenarioError("the file has no edges")
    header = next((i for i, row in enumerate(head) if named_columns(row)), None)
    if header is not None and not any(_joins_numbers(row) for row in head[:header]):
        edges = _Edges(named_columns(head[header]) or (0, 1), None, head[header].width)
        edges.add(head[header + 1 :])
        edges.add_rest(table, head, rows)
        return _under_header(head[:header], head[header], edges, directed)

    if len(head) == 1 and head[0].width > 1 and all(integer(cell) is None for cell in head[0].cells[:2]):
        raise ScenarioError(
            f"line {head[0].line} is the only row, and could be a header or an edge. Add the edges below it, "
            "or the header `source target` above it"
        )

    width = usual_width(row.width for row in head)
    left = min(row.margin for row in head)
    edges = _Edges((left, left + 1), width)
    edges.add_rest(table, head, rows)
    titles = _titles(head, edges)
    edges.add(head[titles:], first=True)
    shape = edges.shape(directed)
    shape.notes[:0] = skipped_note(head[:titles]) + _unused_note(width - left)
    return shape


def _under_header(titles: list[Row], header: Row, edges: "_Edges", directed: bool) -> Shape:
    for name in (header.cells[column] for column in edges.columns):
        if name in edges.nodes:
            raise ScenarioError(
                f"line {header.line} looks like a header, but {name!r} is also in a later row. Remove a "
                "repeated header, or add the header `src dst` above this line"
            )
    shape = edges.shape(directed)
    shape.notes[:0] = skipped_note(titles) + _unused_note(sum(map(bool, header.cells)))
    return shape


def _unused_note(columns: int) -> list[str]:
    note = "Only the two ends of each edge are read; W comes from `weights`, not from a column."
    return [note] if columns > 2 else []


def _joins_numbers(row: Row) -> bool:
    return len(row.cells) > 1 and all(integer(cell) is not None for cell in row.cells[:2])


def _titles(head: list[Row], later: "_Edges") -> int:
    """How many rows come before the edges. Text that touches no other edge cannot be part of the graph."""
    for i, row in enumerate(head[:-1]):
        ends = row.cells[later.columns[0] :][:2]
        nodes = {cell for below in head[i + 1 :] for cell in below.cells[later.columns[0] :][:2]}
        words = [cell for cell in ends if cell and integer(cell) is None]
        if words:
            joined = any(word in nodes or word in later.nodes for word in words)
            if row.width > 1 and (joined or (row.width == later.width and len(words) == 1)):
                return i
            refuse_if_data(row)
        elif row.width > 1 and not _gives_sizes(
            row, len(nodes | later.nodes.keys()), len(head) - i - 1 + len(later)
        ):
            return i
    return len(head) - 1


def _gives_sizes(row: Row, nodes: int, edges: int) -> bool:
    """Whether a row counts the nodes and edges below it, with more edges than any node's number."""
    return edges > nodes + 1 and [integer(cell) for cell in row.cells] == [nodes, edges]


def _refuse_two_spellings(names: list[str]) -> None:
    spelling: dict[str, str] = {}
    for name in names:
        other = spelling.setdefault(name.casefold().rstrip("."), name)
        if other != name:
            raise ScenarioError(
                f"{other!r} and {name!r} may or may not be one node. Spell them alike, or rename one"
            )


class _Edges:
    """Edges as they are read, with each name held once."""

    def __init__(self, columns: tuple[int, int], width: int | None, widest: int | None = None) -> None:
        self.columns = columns
        #: Without a header every row is as wide, or a list of neighbours would pass for an edge.
        self.width = width
        self.widest = widest or width
        self.nodes: dict[str, int] = {}
        self._ends = array("i")
        self._lines = array("i")

    def __len__(self) -> int:
        return len(self._lines)

    def add(self, rows: Iterable[Row], first: bool = False) -> None:
        nodes, ends, lines = self.nodes, array("i"), array("i")
        one, other = self.columns
        needed = max(self.columns) + 1
        for row in rows:
            cells = row.cells
            if len(cells) < needed or not (cells[one] and cells[other]):
                raise ScenarioError(
                    f"line {row.line}: an edge needs two nodes, such as `0 1`, but this is "
                    f"{' '.join(cells).strip()[:40]!r}. Mend the line, or start it with #"
                )
            if len(cells) != self.widest:
                self._check_width(row)
            ends.append(nodes.setdefault(cells[one], len(nodes)))
            ends.append(nodes.setdefault(cells[other], len(nodes)))
            lines.append(row.line)
            if len(nodes) > MOST_AGENTS or len(lines) > MOST_LINKS:
                check_size(len(nodes), len(lines))
        self._ends = ends + self._ends if first else self._ends + ends
        self._lines = lines + self._lines if first else self._lines + lines

    def add_rest(self, table: Table, head: list[Row], rows: Iterator[Row]) -> None:
        """The rows after the head: all at once, if their nodes are numbers."""
        # NumPy would read 07 as 7, and so part it from an 07 in the head.
        cells = (cell for row in head for k, cell in enumerate(row.cells) if k in self.columns)
        plain = all((value := integer(cell)) is None or str(value) == cell for cell in cells)
        grid = table.grid(head[-1]) if plain and len(head[-1].cells) > max(self.columns) else None
        ends = None if grid is None else grid[1:, self.columns].ravel()
        if ends is None or (ends % 1).any() or (abs(ends) > 2**53 - 1).any():
            self.add(rows)
            return
        numbers, places = np.unique(ends.astype(np.int64), return_inverse=True)
        check_size(len(numbers), len(ends) // 2)
        nodes = [self.nodes.setdefault(str(number), len(self.nodes)) for number in numbers.tolist()]
        self._ends.frombytes(np.array(nodes, np.intc)[places].tobytes())
        self._lines += array("i", [0]) * (len(ends) // 2)  # Only a line with text on it is ever named.

    def _check_width(self, row: Row) -> None:
        if self.widest and not (self.width or 0) <= row.width <= self.widest:
            raise ScenarioError(
                f"line {row.line} has {row.width} cells, where other rows have {self.widest}. Write one "
                "edge to a line, and quote a name that holds a space or a comma"
            )

    def shape(self, directed: bool) -> Shape:
        ends = np.array(self._ends, np.int64)
        names = list(self.nodes)
        values = [integer(name) for name in names]
        if None in values:
            self._refuse_stray_text(ends, names, values)
            _refuse_two_spellings(names)
        else:  # 7, 07 and 7.0 are one node.
            names = [str(value) for value in values]
        _, first = np.unique(ends, return_index=True)
        place: dict[str, int] = {}
        node = np.zeros(len(names), np.int64)
        for held in np.argsort(first).tolist():
            node[held] = place.setdefault(names[held], len(place))
        shape = Shape(len(place), node[ends[::2]], node[ends[1::2]], "edge list", directed)
        return in_agent_order(shape, list(place))

    def _refuse_stray_text(self, ends: Array, names: list[str], values: list[int | None]) -> None:
        """A total, a typo or a title among numbered nodes would add an agent and reorder the rest."""
        text = np.array([value is None for value in values])
        strays = np.flatnonzero(text[ends])
        if len(strays) == text.sum() and 2 * len(strays) < len(names):
            raise ScenarioError(
                f"line {self._lines[strays[0] // 2]}: {names[ends[strays[0]]]!r} is not a node number, "
                "as the others are. Mend the line, or start it with #"
            )
