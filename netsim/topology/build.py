"""From `[topology]` to a `Graph`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from netsim.errors import ScenarioError, name_some
from netsim.text.files import blaming
from netsim.topology.drawing import draw_connected, draw_to_gap
from netsim.topology.edge_lists import from_pairs
from netsim.topology.graph import Graph
from netsim.topology.kinds import FAMILIES
from netsim.topology.shape import Shape, check_size
from netsim.topology.weights import weigh, with_spectrum

if TYPE_CHECKING:
    from netsim.scenario.topology import TopologySettings


def build_graph(settings: "TopologySettings", seed: int, *, uniform_weights: bool = False) -> Graph:
    """The graph, its weights and their spectrum: a pure function of the arguments.

    With `uniform_weights` an agent weighs itself and all that it hears from equally, which needs no symmetry.
    """
    given = [key for key in ("file", "edges", "graph", "matrix") if getattr(settings, key) is not None]
    path = settings.matrix if isinstance(settings.matrix, str) else settings.file
    with blaming(".".join(["topology", *given]) + (f": {path}" if path else "")):
        return _build(settings, seed, uniform_weights)


def _build(settings: "TopologySettings", seed: int, uniform_weights: bool) -> Graph:
    rule = settings.weights or "laplacian"
    resolved: dict[str, Any] = {}
    given_weight = None
    if settings.kind:
        shape, resolved = _generated(settings, seed, rule)
    elif settings.matrix is not None:
        from netsim.topology.matrices import mixing_matrix

        shape, given_weight = mixing_matrix(settings.matrix)
    else:
        shape = _one_component(_simplified(_given(settings)), bool(settings.largest_component))
    if settings.agents not in (None, shape.agents):
        raise ScenarioError(
            f"the graph has {shape.agents} nodes, but agents = {settings.agents}. Remove `agents`"
        )

    if uniform_weights:
        weights = weigh(shape, "uniform")
        if settings.weights or given_weight is not None:
            shape.notes.append("The method sets its own weights, so those of [topology] are not used.")
    elif shape.directed:
        raise ScenarioError(
            "the graph is directed, but this method needs a symmetric W. Use push-sum, push-pull or "
            "asy-sonata, or set directed = false"
        )
    elif given_weight is not None:
        weights = with_spectrum(shape, given_weight)
        if weights.lambda_min <= -1 + 1e-12:
            raise ScenarioError(
                f"W has the eigenvalue {weights.lambda_min:.6g}, so mixing never settles. Use (I + W)/2"
            )
    else:
        weights = weigh(shape, rule)
        resolved["weights"] = rule
    return Graph(
        agents=shape.agents,
        source=shape.source,
        target=shape.target,
        directed=shape.directed,
        weight=weights.weight,
        lambda2=weights.lambda2,
        lambda_min=weights.lambda_min,
        description=("directed " if shape.directed else "") + shape.description,
        names=shape.names,
        coordinates=shape.coordinates,
        speed=shape.speed,
        notes=shape.notes,
        resolved=resolved,
    )


def _generated(settings: "TopologySettings", seed: int, rule: str) -> tuple[Shape, dict[str, Any]]:
    """A graph of some kind, and the defaults that it took."""
    assert settings.kind and settings.agents
    family, agents = FAMILIES[settings.kind], settings.agents
    check_size(agents)
    given = {key: getattr(settings, key) for key in family.arguments if getattr(settings, key) is not None}
    defaults = {key: default(agents) for key, default in family.defaults.items() if key not in given}
    if agents == 1:
        none = np.zeros(0, np.int64)
        return Shape(1, none, none, "one agent", bool(settings.directed)), {}
    if settings.spectral_gap is None:
        return draw_connected(family, agents, given | defaults, seed), defaults
    if settings.directed:
        raise ScenarioError(f"a directed graph has no spectral gap to draw to. Give `{family.dial}` instead")
    shape = draw_to_gap(family, agents, given | defaults, seed, settings.spectral_gap, rule)
    return shape, {key: value for key, value in defaults.items() if key != family.dial}


def _given(settings: "TopologySettings") -> Shape:
    if settings.file:
        from netsim.topology.files import read_graph

        return read_graph(Path(settings.file), settings.file_format, settings.directed)
    if settings.edges is not None:
        return from_pairs(settings.edges, bool(settings.directed))
    from netsim.topology.attributed import from_networkx

    return from_networkx(settings.graph, settings.directed)


def _simplified(shape: Shape) -> Shape:
    """Tidied, with a note of each thing that was dropped."""
    if not shape.agents:
        raise ScenarioError("the graph has no nodes")
    tidy = shape.tidied()
    loops = int(np.count_nonzero(shape.source == shape.target))
    repeats = len(shape.source) - loops - len(tidy.source) // (1 if shape.directed else 2)
    if loops:
        tidy.notes.append(f"Self-loops left out: {loops:,}.")
    if repeats:
        tidy.notes.append(f"Repeated edges merged: {repeats:,}.")
    return tidy


def _one_component(shape: Shape, keep_largest: bool) -> Shape:
    if not shape.is_connected():
        labels = shape.components()
        sizes = np.bincount(labels)
        largest = labels == labels[np.argmax(sizes[labels])]
        others = name_some(shape.name(node) for node in np.flatnonzero(~largest).tolist())
        if not keep_largest:
            raise ScenarioError(
                f"the graph is not {'strongly ' if shape.directed else ''}connected: it has {len(sizes):,} "
                f"parts, and the largest leaves out {others}. Join them, or set largest_component = true "
                f"to keep that part's {sizes.max():,} of {shape.agents:,} nodes"
            )
        shape.notes.append(f"Kept the largest of {len(sizes):,} parts, which leaves out {others}.")
        shape = shape.restricted(largest)
    return replace(shape, description=f"{shape.description}, {shape.agents} nodes")
