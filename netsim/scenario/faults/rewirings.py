"""A graph that changes from round to round."""

from typing import Annotated

import numpy as np
from pydantic import Field

from netsim.arrays import Array
from netsim.network.timeline import Rewiring
from netsim.scenario.actions import When, action
from netsim.scenario.fields import Pair, Share
from netsim.scenario.timeline import TimelineBuilder

Subsets = Annotated[list[list[Pair]], Field(min_length=1)]


def _by_iteration(when: When) -> None:
    if when.at or when.until or when.lasts:
        raise ValueError("both ends of a link must agree on the graph: use at_iteration and until_iteration")


@action(in_advance=True, rule=_by_iteration)
def graphs(build: TimelineBuilder, when: When, subsets: Subsets) -> None:
    """Subsets of the topology's links, used in turn, one a round."""
    _rewire(build, when, np.array([build.select.between(pairs, build.key) for pairs in subsets]), 0)


@action(in_advance=True, rule=_by_iteration)
def link_share(build: TimelineBuilder, when: When, share: Share) -> None:
    """Each round uses a fresh random subset of the links, of this expected share."""
    _rewire(build, when, None, share)


def _rewire(build: TimelineBuilder, when: When, masks: Array | None, share: float) -> None:
    if not build.uses_rounds:
        raise build.refuse("a method without rounds has no graph for each round. Use `down` events or loss.")
    build.timeline.rewirings.append(Rewiring(build.window(when, "changing graph"), masks, share))
