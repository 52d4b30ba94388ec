"""What the methods for lossy and one-way links share."""

import numpy as np

import netsim

#: Opens a method's advice: none of them can tell a neighbour that is gone from a slow one.
NEEDS_EVERYONE = "If an agent or link is gone for good, the method cannot reach the optimum: bring it back."


def nothing_heard(agent: netsim.Agent) -> netsim.Array:
    """The starting state for `news`."""
    return np.full(len(agent.in_neighbors), -1)


def news(agent: netsim.Agent, heard: netsim.Array) -> dict[int, dict[str, netsim.Array]]:
    """Each neighbour's newest message, unless it is a repeat or was overtaken.

    `heard` holds the highest sequence number from each neighbour, and is brought up to date.
    """
    newest = {}
    for sender, sequence, values in agent.receive():
        if sequence > heard[sender]:
            heard[sender], newest[sender] = sequence, values
    return newest


def tracking_share(constants: netsim.Constants) -> float:
    """Gradient tracking's step times L. On one-way rings its limit is twice the margin."""
    return min(0.2, constants.one_way_margin / 3)
