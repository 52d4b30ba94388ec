"""From `[network]` to the conditions of each link."""

from collections.abc import Sequence

import numpy as np

from netsim.arrays import Array
from netsim.errors import ScenarioError
from netsim.network import measured
from netsim.network.conditions import PERFECT, overridden
from netsim.network.laws import LAW_NUMBER
from netsim.network.profiles import PROFILES
from netsim.scenario.network import LinkOverride, LinkSettings, Network
from netsim.topology.graph import Graph


def check_agents(agents: Sequence[int], graph: Graph, key: str) -> None:
    for agent in agents:
        if agent >= graph.agents:
            raise ScenarioError(
                f"{key}: there is no agent {agent}. They are numbered 0 to {graph.agents - 1}."
            )


def links_between(pairs: Sequence[tuple[int, int]], graph: Graph, key: str, one_way: bool = False) -> Array:
    """A mask over the links."""
    check_agents([agent for pair in pairs for agent in pair], graph, key)
    codes = graph.source.astype(np.int64) * graph.agents + graph.target
    first, second = np.array(pairs, np.int64).reshape(-1, 2).T
    wanted = [first * graph.agents + second] + ([] if one_way else [second * graph.agents + first])
    for pair, exists in zip(pairs, np.atleast_1d(np.isin(wanted, codes).any(axis=0))):
        if not exists:
            neighbours = graph.target[graph.source == pair[0]][:12].tolist()
            raise ScenarioError(
                f"{key}: no link joins {pair[0]} to {pair[1]}. Agent {pair[0]} has links to {neighbours}."
            )
    return np.isin(codes, wanted)


def selected_links(override: LinkOverride, graph: Graph, key: str) -> Array:
    if override.between:
        return links_between([override.between], graph, f"{key}.between")
    mask = np.ones(len(graph.source), bool)
    for name, agents, ends in (("from", override.source, graph.source), ("to", override.to, graph.target)):
        if agents is not None:
            check_agents(np.atleast_1d(agents).tolist(), graph, f"{key}.{name}")
            mask &= np.isin(ends, agents)
    if len(mask) and not mask.any():
        raise ScenarioError(
            f"{key}: no link goes from {override.source} to {override.to}. Check the topology."
        )
    return mask


def link_values(settings: LinkSettings, traces: list[Array]) -> dict[str, float]:
    """The conditions that these settings name. A trace that they name is appended to `traces`."""
    values: dict[str, float] = {}
    if settings.profile:
        profile = {name: value for name, value in PROFILES[settings.profile].items() if name != "description"}
        values = {"burst": 0} | link_values(LinkSettings.model_validate(profile), traces)
    for name in ("latency", "jitter", "loss", "burst", "duplicate", "reorder", "corrupt", "ordered", "queue"):
        if getattr(settings, name) is not None:
            values[name] = float(getattr(settings, name))
    if settings.distribution:
        values["law"] = LAW_NUMBER[settings.distribution]
    if settings.loss is not None or settings.burst is not None:
        values["to_bad"] = PERFECT["to_bad"]
    if settings.gilbert_elliott:
        values |= settings.gilbert_elliott.model_dump()
    if settings.bandwidth:
        values |= {"bandwidth": settings.bandwidth, "trace": PERFECT["trace"]}
    if settings.trace:
        chances = measured.read_trace(settings.trace)
        number = next((k for k, known in enumerate(traces) if np.array_equal(known, chances)), len(traces))
        traces[number : number + 1] = [chances]
        values |= {"bandwidth": PERFECT["bandwidth"], "trace": number}
    return values


def link_conditions(network: Network, graph: Graph, traces: list[Array]) -> dict[str, Array]:
    """Each condition as one value for all links, or as one a link."""
    values = {
        name: np.array([value], float) for name, value in (PERFECT | link_values(network, traces)).items()
    }
    if network.sites is not None and not network.round_trips:
        raise ScenarioError("network.sites: they are rows of a matrix, so give network.round_trips too.")
    if network.round_trips and network.from_topology:
        raise ScenarioError("network: round_trips and from_topology both set the latency. Keep one.")
    if not len(graph.source):
        return values
    # A latency given beside a measured one is the way to and from the measured network.
    access = network.latency or 0
    if network.round_trips:
        values["latency"] = access + 1.0 * measured.round_trip_latencies(
            network.round_trips, network.sites, graph
        )
    if network.from_topology:
        values["latency"] = access + np.rint(measured.geographic_latencies(graph))
        if graph.speed is not None and not network.trace:
            values["bandwidth"] = np.where(graph.speed > 0, graph.speed, values["bandwidth"])
    for number, override in enumerate(network.links):
        links = selected_links(override, graph, f"network.links[{number}]")
        values = overridden(values, links, link_values(override, traces))
    return values
