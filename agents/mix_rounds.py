"""Choosing K: the fewest rounds that bring W's spectrum into the range that a method tolerates."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice, repeat
from typing import NamedTuple

import netsim
from netsim_agents.mixers import MOST_ROUNDS, MixerName, mixer_for, sample_interval
from netsim_agents.stability import Model, Span

#: The share of the central method's pace that `auto` keeps on the hardest problem.
PACE = 0.5
#: The share of that range that it uses.
MARGIN = 0.93
#: Loss makes the mixer random. The range shrinks by 1 + this times the share of messages missing.
LOSS_CAUTION = 5.0
#: Bursts make it more so. A missing message counts as many times as a burst is long, up to this.
BURST_CAUTION = 3.0
#: How fast a disagreement travels when bursts hold it up, in units of gap/(cut^2 burst); by experiment.
BURST_PACE = 3.0


class Choice(NamedTuple):
    rounds: int
    shift: float
    #: Where the mixer leaves the spectrum.
    left: Span


def _left_by_bursts(constants: netsim.Constants, broken: float) -> Iterator[float]:
    """The disagreement that bursts of loss leave after K = 1, 2, ... rounds, whatever the mixer."""
    if constants.burst <= 1 or not broken:
        return repeat(0.0)
    # One broken link cuts a chain, and a denser graph needs several at once.
    links = max(1.0, constants.mean_degree / 2)
    cut, stays = broken**links, max(broken, 1 - 1 / constants.burst)
    # The chance that one bridge, or some cut anywhere, stays broken for the whole call.
    somewhere = min(1.0, constants.agents * cut)
    lasting = (max(broken * stays**k, somewhere * stays ** (links * k)) for k in count())
    # A disagreement crosses a piece of about 1/cut agents, and then waits for a burst to end.
    pace = BURST_PACE * (1 - constants.lambda2) / max(cut**2 * (constants.burst - 1), 1e-9)
    return (max(math.sqrt(chance), math.exp(-pace * k)) for k, chance in enumerate(lasting, 1))


def _spans(constants: netsim.Constants, name: MixerName) -> Iterator[Span]:
    """Where K = 1, 2, ... rounds leave the spectrum, in the mean over lost messages."""
    # A link counts in a round only if it is there and both its messages arrive.
    heard = 1 - constants.missing
    broken = 1 - heard * min(1.0, heard / (1 - constants.absent))
    # A flow that comes n rounds late overshoots, and the swing decays as exp(-0.318 t/n) at worst.
    ringing = math.exp(-0.318 / constants.staleness) if constants.staleness else 0.0
    mixer = mixer_for(constants, name, 1)
    # Loss draws every eigenvalue towards 1, but a call may as well lose nothing.
    spectrum = sample_interval(constants.lambda_min, constants.lambda2 + broken * (1 - constants.lambda2))
    for rounds, p, in_bursts in zip(count(1), mixer.responses(spectrum), _left_by_bursts(constants, broken)):
        # However well the graph mixes, links that keep failing leave this much, in root mean square.
        noise = max(math.sqrt(broken**rounds), ringing**rounds)
        yield Span(min(float(p.min()), -noise), max(float(p.max()), noise, in_bursts))


def _shifted(rounds: int, left: Span, target: Span, shift: float | None) -> Choice:
    """With no shift given, one that centres `left` in the target if it is not there already."""
    if shift is None:
        centre = (left.low + left.high) / 2
        shift = 0.0 if target.holds(left) else ((target.low + target.high) / 2 - centre) / (1 - centre)
        shift = float(f"{max(shift, -0.5):.3g}")
    return Choice(rounds, shift, Span(*(shift + (1 - shift) * end for end in left)))


def fewest_rounds(constants: netsim.Constants, name: MixerName, target: Span, shift: float | None) -> Choice:
    """The least K that brings the spectrum into the target. A shift of None is chosen too."""
    if shift and not target.low < shift < target.high:
        raise netsim.ScenarioError(f"method.shift: {shift} is outside {target} at any K. Leave it out.")
    for rounds, left in enumerate(islice(_spans(constants, name), MOST_ROUNDS), 1):
        choice = _shifted(rounds, left, target, shift)
        if target.holds(choice.left):
            return choice
    raise netsim.ScenarioError(
        f"method.mix_rounds: {name} would need over {MOST_ROUNDS:,} rounds an iteration here, with a "
        f"spectral gap of {1 - constants.lambda2:.2g} and {constants.missing:.0%} of messages missing. "
        "Use a denser graph, a longer deadline or another method, or give a number."
    )


def rounds_to_shrink(constants: netsim.Constants, name: MixerName, factor: float) -> int:
    """The least K that leaves this share of any disagreement."""
    return fewest_rounds(constants, name, Span(-factor, factor), 0.0).rounds


def safe_range(model: Model, constants: netsim.Constants) -> Span:
    """What `auto` aims for."""
    share = MARGIN / (1 + LOSS_CAUTION * constants.missing * min(constants.burst, BURST_CAUTION))
    return Span(*(share * end for end in model.tolerated(PACE)))


def choose(
    model: Model, constants: netsim.Constants, name: MixerName, shift: float | None
) -> tuple[Choice, str]:
    """K and the shift for `auto`, and why."""
    target = safe_range(model, constants)
    choice = fewest_rounds(constants, name, target, shift)
    shifted = f" and shift = {choice.shift:g}" if choice.shift else ""
    return choice, (
        f"mix_rounds = {choice.rounds}{shifted}: the fewest rounds of {name} that bring W's other "
        f"eigenvalues (up to {constants.lambda2:.4g}) into {target}, the safe range for "
        f"{_conditions(model, constants)}. They end in {choice.left}."
    )


def judge(
    model: Model, constants: netsim.Constants, name: MixerName, rounds: int, shift: float | None
) -> tuple[Choice, list[str]]:
    """The shift for a K that was set by hand, and a warning if that K is outside the stable range."""
    target = safe_range(model, constants)
    left = next(islice(_spans(constants, name), rounds - 1, None))
    choice = _shifted(rounds, left, target, shift)
    if target.holds(choice.left) or (stable := model.tolerated(0.0)).holds(choice.left):
        return choice, []
    if (alike := replace(model, local=None).tolerated(0.0)).holds(choice.left):
        risk = f"{stable}, the stable range for {_conditions(model, constants)}. The run may diverge"
    else:
        risk = f"{alike}, the stable range even for identical agents. The run is likely to diverge"
    return choice, [
        f"Warning: mix_rounds = {rounds} of {name} leaves W's other eigenvalues in {choice.left}, outside "
        f'{risk}. Set method.mix_rounds = "auto".'
    ]


def _conditions(model: Model, constants: netsim.Constants) -> str:
    assert model.local
    low, high = (end / model.mean.high for end in model.local)
    loss = f" with {100 * constants.missing:.2g}% of messages missing" if constants.missing else ""
    return f"local curvatures from {low:.2g} to {high:.3g} times L_global{loss}"
