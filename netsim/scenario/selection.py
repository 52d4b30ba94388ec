"""Finds the agents and links that a scenario names."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from netsim.arrays import Array
from netsim.errors import ScenarioError
from netsim.scenario.network import LinkOverride
from netsim.topology.graph import Graph


class Selector:
    """Links come as masks. `key` is the scenario key, for errors."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    @cached_property
    def _codes(self) -> Array:
        """A number for each link, in rising order, and one past them all."""
        graph = self._graph
        return np.append(graph.source.astype(np.int64) * graph.agents + graph.target, graph.agents**2)

    def check_agents(self, agents: Iterable[int], key: str) -> None:
        for agent in agents:
            if agent >= self._graph.agents:
                raise ScenarioError(
                    f"{key}: there is no agent {agent}. They are numbered 0 to {self._graph.agents - 1}."
                )

    def agents(self, agents: Sequence[int], key: str) -> Array:
        self.check_agents(agents, key)
        mask = np.zeros(self._graph.agents, bool)
        mask[agents] = True
        return mask

    def between(self, pairs: Sequence[tuple[int, int]], key: str, one_way: bool = False) -> Array:
        graph = self._graph
        self.check_agents((agent for pair in pairs for agent in pair), key)
        first, second = np.array(pairs, np.int64).reshape(-1, 2).T
        wanted = np.array([first * graph.agents + second, second * graph.agents + first][: 2 - one_way])
        places = np.searchsorted(self._codes, wanted)
        found = self._codes[places] == wanted
        if not (joined := found.any(axis=0)).all():
            one, other = pairs[int(joined.argmin())]
            neighbours = graph.target[graph.source == one][:12].tolist()
            raise ScenarioError(
                f"{key}: no link joins {one} to {other}. Agent {one} has links to {neighbours}."
            )
        mask = np.zeros(len(graph.source), bool)
        mask[places[found]] = True
        return mask

    def links(self, override: LinkOverride, key: str) -> Array:
        if override.between:
            return self.between([override.between], f"{key}.between")
        graph = self._graph
        mask = np.ones(len(graph.source), bool)
        for name, agents, ends in (
            ("from", override.source, graph.source),
            ("to", override.to, graph.target),
        ):
            if agents is not None:
                mask &= self.agents([agents] if isinstance(agents, int) else agents, f"{key}.{name}")[ends]
        if len(mask) and not mask.any():
            raise ScenarioError(
                f"{key}: no link goes from {override.source} to {override.to}. Check the topology."
            )
        return mask
