"""Which node becomes which agent: by value if all names are integers, else by first appearance."""

import re
from dataclasses import replace

import numpy as np

from netsim.topology.shape import Shape

#: Spreadsheets and numpy.savetxt write integers as 7.0 and 7.000e+00.
_DECIMAL = re.compile(r"[-+]?\d{1,15}([.,]0{1,2}|\.0*|(\.\d+)?[eE]\+?\d\d)")


def integer(name: str) -> int | None:
    if len(name) < 100 and (name[1:] if name[:1] in "+-" else name).isdecimal():
        return int(name)
    if _DECIMAL.fullmatch(name) and (value := float(name.replace(",", "."))).is_integer():
        return int(value)
    return None


def in_agent_order(shape: Shape, ids: list[str]) -> Shape:
    """Renumbers nodes that come in order of first appearance. `ids` names them, unless the shape does."""
    values = [value for value in map(integer, ids) if value is not None]
    if len(values) < len(ids) or len(set(values)) < len(ids):
        return replace(shape, names=shape.names or ids)
    order = sorted(range(len(ids)), key=values.__getitem__)
    agent = np.argsort(order)
    names = shape.names or [str(value) for value in values]
    renumbered = sorted(values) != list(range(len(ids)))
    if renumbered:
        shape.notes.append(f"Agents are numbered from 0, so node {values[order[0]]} is agent 0, and so on.")
    return replace(
        shape,
        source=agent[shape.source],
        target=agent[shape.target],
        names=[names[node] for node in order] if shape.names or renumbered else None,
        coordinates=None if shape.coordinates is None else shape.coordinates[order],
    )
