"""From `[network]` to the conditions of each link."""

from functools import cache

import numpy as np

from netsim.arrays import Array
from netsim.errors import ScenarioError
from netsim.network import measured
from netsim.network.conditions import PERFECT, overridden
from netsim.network.laws import LAW_NUMBER
from netsim.network.profiles import PROFILES
from netsim.scenario.network import LinkSettings, Network
from netsim.scenario.selection import Selector
from netsim.topology.graph import Graph

#: The keys whose value is the condition of the same name.
_AS_WRITTEN = [name for name in LinkSettings.model_fields if name in PERFECT and name != "trace"]


class Traces:
    """Numbers the Mahimahi traces that a scenario names, and reads each once."""

    def __init__(self) -> None:
        self._read: dict[str, tuple[int, Array]] = {}

    def number(self, path: str) -> int:
        if path not in self._read:
            self._read[path] = len(self._read), measured.read_trace(path)
        return self._read[path][0]

    def chances(self) -> list[Array]:
        return [chances for _, chances in self._read.values()]


@cache
def _profile(name: str) -> LinkSettings:
    return LinkSettings.model_validate(
        {k: value for k, value in PROFILES[name].items() if k != "description"}
    )


def link_values(settings: LinkSettings, traces: Traces) -> dict[str, float]:
    """The conditions that these settings name."""
    values: dict[str, float] = {}
    if settings.profile:
        values = {"burst": 0} | link_values(_profile(settings.profile), traces)
    values |= {name: float(value) for name in _AS_WRITTEN if (value := getattr(settings, name)) is not None}
    if settings.distribution:
        values["law"] = LAW_NUMBER[settings.distribution]
    if settings.loss is not None or settings.burst is not None:
        values["to_bad"] = PERFECT["to_bad"]
    if settings.gilbert_elliott:
        values |= settings.gilbert_elliott.model_dump()
    if settings.bandwidth:
        values["trace"] = PERFECT["trace"]
    if settings.trace:
        values |= {"bandwidth": PERFECT["bandwidth"], "trace": traces.number(settings.trace)}
    return values


def link_conditions(network: Network, graph: Graph, traces: Traces) -> dict[str, Array]:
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
    select = Selector(graph)
    for number, override in enumerate(network.links):
        links, new = select.links(override, f"network.links[{number}]"), link_values(override, traces)
        if links.all() or any(len(values[name]) < len(links) for name in new):
            values = overridden(values, links, new)
        else:  # In place, since there may be an override for every link.
            chosen = np.flatnonzero(links)
            for name, value in new.items():
                values[name][chosen] = value
    return values
