"""What a user should know before a run: choices made for them, and keys that will do nothing."""

from collections.abc import Iterator

import numpy as np

from netsim.network.laws import LAWS
from netsim.scenario.missing import missing_share
from netsim.scenario.network import Sync
from netsim.scenario.schema import Scenario
from netsim.setup import Setup

#: A remark that starts with this is shown as a warning.
WARNING = "Warning: "


def remarks_on(scenario: Scenario, setup: Setup) -> Iterator[str]:
    sync, values = scenario.sync, setup.conditions
    if not setup.uses_rounds and (sync.deadline or sync.barrier != "neighbors"):
        yield "This method has no rounds, so [sync] does not apply, and nothing is sent again."
    if setup.staleness and setup.on_missing == "reconcile":
        yield f"Flows may be {setup.staleness} rounds late, so weights are divided by {setup.staleness + 1}."
    if (missing := max(missing_share(values, setup.deadline), setup.constants.missing)) > 0.75:
        yield f"{WARNING}About {missing:.0%} of messages will be lost, absent or too late for their round."
    clipped = np.isin(values["law"], np.flatnonzero([law.goes_negative for law in LAWS.values()]))
    if (clipped & (values["jitter"] > values["latency"])).any():
        yield f"{WARNING}network.jitter exceeds the latency. Delays stop at 0, so their mean is higher."
    for key, needs in _idle_keys(scenario):
        yield f"{WARNING}{key} has no effect {needs}."


def _idle_keys(scenario: Scenario) -> Iterator[tuple[str, str]]:
    sync, network = scenario.sync, scenario.network
    for key, applies, needs in (
        ("every", sync.barrier == "global", 'without barrier = "global"'),
        ("staleness", sync.barrier == "stale", 'without barrier = "stale"'),
        ("on_missing", sync.deadline or sync.barrier == "stale", "on lost messages without sync.deadline"),
        ("retry", not sync.deadline, "with a deadline"),
    ):
        if not applies and getattr(sync, key) != Sync.model_fields[key].default:
            yield f"sync.{key}", needs
    if network.burst and not (network.loss or network.profile or network.links or scenario.events):
        yield "network.burst", "without network.loss"
