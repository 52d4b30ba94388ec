"""Averaging with a mixer."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import netsim
from netsim_agents.mix_rounds import rounds_to_shrink
from netsim_agents.mixers import MixerName, mixer_for, require_rounds, settle_mixer
from netsim_agents.parameters import own_value, require_averaging


@dataclass
class Average(netsim.Method):
    """Average the agents' values by FastMix, Chebyshev mixing or plain gossip.

        X = each agent's own value;    X+ = p(W) X

    p takes `mix_rounds` rounds. Momentum starts afresh with each iteration.
    """

    name: ClassVar[str] = "average"
    rowwise: ClassVar[bool] = True
    conserves: ClassVar[str] = "the sum of the agents' values"

    mixer: MixerName | None = None
    """Default `fastmix`, or `gossip` under the stale barrier."""
    mix_rounds: int | Literal["auto"] = "auto"
    """Rounds in an iteration. `auto` is 1 for gossip, and otherwise enough to gain a digit."""

    def configure(self, constants: netsim.Constants) -> list[str]:
        require_averaging(self.name, constants, instead="nids")
        self.mixer, notes = settle_mixer(self.mixer, constants)
        if self.mix_rounds != "auto":
            require_rounds(self.mix_rounds)
        elif self.mixer == "gossip":
            self.mix_rounds = 1
        else:
            self.mix_rounds = rounds_to_shrink(constants, self.mixer, 0.1)
            notes.append(f"mix_rounds = {self.mix_rounds}: an iteration then cuts the disagreement tenfold.")
        return notes

    def advice(self, constants: netsim.Constants) -> str:
        return 'Set method.mixer = "gossip", which has no momentum.'

    async def start(self, agent: netsim.Agent) -> None:
        self.x = self.value = own_value(agent)

    async def iterate(self, agent: netsim.Agent) -> None:
        assert self.mixer and isinstance(self.mix_rounds, int)
        self.x = await mixer_for(agent.constants, self.mixer, self.mix_rounds).mix(agent, self.x)

    def conserved(self, agent: netsim.Agent) -> netsim.Array:
        return self.x - self.value
