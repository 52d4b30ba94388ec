"""What the methods for lossy and one-way links share."""

import numpy as np

import netsim

#: Added to a method's advice: none of them can tell a neighbour that is gone from a slow one.
WAITS_FOR_EVERYONE = "It needs every agent and link to come back in the end."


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


def tracking_step(constants: netsim.Constants) -> tuple[float, str]:
    """A step for gradient tracking on a graph whose spectrum is not known: at most 0.2/L_local.

    On a one-way ring of n the limit is about 15/(n^3 L). Each link beyond a ring's shortens the way round.
    """
    agents = constants.agents
    way_round = agents / max(1.0, agents * (constants.mean_degree - 1) + 1)
    share = min(0.2, 4 / way_round**3)
    return share / constants.L_local, f"{share:.3g}/L_local"
