"""How many rounds a mixer needs for a method to be stable."""

import math
from itertools import islice

import numpy as np

import netsim
from netsim_agents.mixers import MixerName, mixer_for

MOST_ROUNDS = 100_000


def least_rounds(c: netsim.Constants, name: MixerName, below: float, above: float, shift: float) -> int:
    """The least K that maps the spectrum into [-below, above]."""
    kept = (1 - c.missing) ** 2
    eigenvalues = 1 - kept * (1 - np.linspace(min(c.lambda_min, 0), c.lambda2, 400))
    responses = mixer_for(c, name, 0).responses(eigenvalues)
    for rounds, response in enumerate(islice(responses, MOST_ROUNDS), 1):
        p = shift + (1 - shift) * response
        if (1 - kept) ** rounds <= above and -below <= p.min() and p.max() <= above:
            return rounds
    raise netsim.ScenarioError('method.mix_rounds: this network mixes too slowly for "auto". Give a number.')


def safe_range(c: netsim.Constants) -> tuple[float, float]:
    """How far below and above zero the mixer may leave an eigenvalue."""
    if math.isnan(c.L_local + c.mu_local + c.L_global + c.mu_global):
        return 0.02, 0.02
    spread = max(1.0, c.L_local / c.L_global)
    concavity = max(0.0, -c.mu_local) / c.L_global
    room = 0.95 / (1 + spread)
    if spread > 1:
        room = min(room, 1 / (24 * (spread - 1) * (1 + concavity)))
    if concavity:
        room = min(room, math.sqrt(c.mu_global / c.L_global) / (spread * concavity))
    caution = 1 + 5 * c.missing
    return min(room, 0.8 / (7 + 6 * concavity)) / caution, room / caution
