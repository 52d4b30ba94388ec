"""What a set of links does to messages at one moment."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from netsim.arrays import Array
from netsim.network.laws import is_random
from netsim.units import MILLISECOND

#: A perfect link. `burst` 0 is independent loss; `to_bad` below 0 leaves loss to `loss` and `burst`.
PERFECT = {
    "latency": 0.0,
    "jitter": 0.0,
    "law": 0.0,
    "loss": 0.0,
    "burst": 0.0,
    "to_bad": -1.0,
    "to_good": 1.0,
    "loss_bad": 1.0,
    "loss_good": 0.0,
    "duplicate": 0.0,
    "reorder": 0.0,
    "corrupt": 0.0,
    "ordered": 0.0,
    "bandwidth": np.inf,
    "trace": -1.0,
    "queue": 1000.0,
}


def overridden(values: Mapping[str, Array], where: Array, new: Mapping[str, float]) -> dict[str, Array]:
    """`values` with `new` in force on the links of a mask."""
    if where.all():
        return {**values, **{name: np.array([value], float) for name, value in new.items()}}
    return {**values, **{name: np.where(where, value, values[name]) for name, value in new.items()}}


class Conditions:
    """Each attribute has one value for all the links, or one a link."""

    def __init__(self, values: Mapping[str, Array], retry: int | None) -> None:
        self.latency, self.jitter, self.law = values["latency"], values["jitter"], values["law"]
        self.duplicate, self.reorder, self.corrupt = values["duplicate"], values["reorder"], values["corrupt"]
        self.bandwidth, self.trace, self.queue = values["bandwidth"], values["trace"], values["queue"]
        self.ordered = values["ordered"] > 0
        self.retry = (
            np.maximum(2 * self.latency, MILLISECOND) if retry is None else np.array([retry])
        ).astype(np.int64)
        self._set_loss(values)
        self.bursty = bool((self.to_bad > 0).any())
        self.lossy = self.bursty or bool(self.loss_good.any())
        self.jittery = is_random(self.law, self.jitter)
        self.corrupts, self.duplicates = bool(self.corrupt.any()), bool(self.duplicate.any())
        self.reorders = bool(self.reorder.any())
        self.random = self.lossy or self.jittery or self.corrupts or self.duplicates or self.reorders
        self.rated = bool(np.isfinite(self.bandwidth).any())
        self.traced = bool((self.trace >= 0).any())
        self.keeps_order, self.all_ordered = bool(self.ordered.any()), bool(self.ordered.all())
        #: Where nothing is random, the one fate of every message, by the number of links.
        self.steady: dict[int, Any] = {}
        #: A message's delay depends on those before it.
        self.shaped = self.rated or self.traced or self.keeps_order

    def _set_loss(self, values: Mapping[str, Array]) -> None:
        """Every kind of loss is a Gilbert-Elliott chain. An independent one never leaves its good state."""
        loss, burst, explicit = values["loss"], values["burst"], values["to_bad"] >= 0
        bursts = (burst > 0) & (loss < 1)
        odds = loss / np.where(bursts, 1 - loss, 1)
        # Heavy loss cannot come in short runs; the rate is kept and the runs grow.
        to_good = 1 / np.maximum(np.maximum(burst, odds), 1)
        self.to_bad: Array = np.where(explicit, values["to_bad"], np.where(bursts, odds * to_good, 0))
        self.to_good: Array = np.where(explicit, values["to_good"], np.where(bursts, to_good, 1))
        self.loss_bad: Array = np.where(explicit, values["loss_bad"], np.where(bursts, 1, loss))
        self.loss_good: Array = np.where(explicit, values["loss_good"], np.where(bursts, 0, loss))

    @property
    def share_bad(self) -> Any:
        """The long-run share of transmissions made in the bad state."""
        return self.to_bad / np.maximum(self.to_bad + self.to_good, 1e-300)

    @property
    def loss(self) -> Any:
        """The long-run share of transmissions lost."""
        return self.share_bad * self.loss_bad + (1 - self.share_bad) * self.loss_good
