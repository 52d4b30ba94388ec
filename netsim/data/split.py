"""Deals rows to agents."""

import numpy as np

from netsim.arrays import Array


def even_offsets(rows: int, agents: int) -> Array:
    """Shards that differ by at most a row, the longer ones first."""
    size, longer = divmod(rows, agents)
    numbers = np.arange(agents + 1)
    return numbers * size + np.minimum(numbers, longer)


def deal(
    labels: Array, used: int, agents: int, split: str, concentration: float, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """The rows used, in the agents' order; where each agent's start; and the rows left over."""
    order = np.arange(len(labels)) if split == "contiguous" else rng.permutation(len(labels))
    order, rest = order[:used], order[used:]
    offsets = even_offsets(used, agents)
    if split in ("by-label", "dirichlet"):
        order = order[np.argsort(labels[order], kind="stable")]
    if split == "dirichlet":
        owners = _dirichlet_owners(
            np.unique(labels[order], return_counts=True)[1], agents, concentration, rng
        )
        order = order[np.argsort(owners, kind="stable")]
        offsets[1:] = np.bincount(owners, minlength=agents).cumsum()
    return order, offsets, rest


def _dirichlet_owners(counts: Array, agents: int, concentration: float, rng: np.random.Generator) -> Array:
    """An agent for each row of each class in turn. Every class has its own shares of the agents."""
    shares = np.full(agents, concentration)
    owners = np.concatenate([rng.choice(agents, count, p=rng.dirichlet(shares)) for count in counts])
    # An agent needs a row to have an f_i. It takes one from an agent that has more than one.
    if len(empty := np.flatnonzero(np.bincount(owners, minlength=agents) == 0)):
        spare = np.delete(np.arange(len(owners)), np.unique(owners, return_index=True)[1])
        owners[rng.choice(spare, len(empty), replace=False)] = empty
    return owners
