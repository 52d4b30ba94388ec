"""What a checkpoint holds of one agent, or on `array` of all: its state between two iterations."""

from typing import TYPE_CHECKING, Any

from netsim import codec
from netsim.method import Method, parameter_names
from netsim.network.tally import COUNTERS
from netsim.rounds.layout import layout_named

if TYPE_CHECKING:
    from netsim.engines.array import Everyone
    from netsim.engines.node import Node

_PLAIN = ("iteration", "rounds", "draws", "gradients", "billed", "computing", "resumed")


def save_agent(agent: "Node | Everyone", method: Method) -> bytes | str:
    """The packed state, or why it cannot be packed."""
    parameters = parameter_names(method)
    # A numeric parameter is saved too, since a method may decay its own step.
    attributes = {
        name: value
        for name, value in vars(method).items()
        if name not in parameters or isinstance(value, int | float)
    }
    state = {name: getattr(agent, name) for name in _PLAIN} | {
        "method": attributes,
        "tally": agent.tally.values(),
        "links": agent.links.save(),
        "compute": [agent.compute.steps, agent.compute.calendar.ends],
        "channels": {channel.layout.text: channel.save() for channel in agent.channels.values()},
    }
    try:
        return codec.pack(state)
    except (TypeError, OverflowError, ValueError) as error:
        return f"the method's attributes must be arrays or scalars, but {error}"


def load_agent(agent: "Node | Everyone", method: Method, packed: bytes) -> None:
    state: dict[str, Any] = codec.unpack(packed)
    for name in _PLAIN:
        setattr(agent, name, state[name])
    vars(method).update(state["method"])
    for name, count in zip(COUNTERS, state["tally"]):
        setattr(agent.tally, name, count)
    agent.links.load(state["links"])
    agent.compute.steps, agent.compute.calendar.ends = state["compute"]
    for text, saved in state["channels"].items():
        agent.add_channel(layout_named(text)).load(saved)
