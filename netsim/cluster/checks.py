"""What each member may send. A frame with any record of another shape is dropped whole."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np

from netsim import codec
from netsim.cluster.stream import Malformed
from netsim.engines.reports import Standing
from netsim.engines.zmq.wire import LETTER
from netsim.network.outages import GONE
from netsim.network.tally import COUNTERS
from netsim.network.timeline import Timeline
from netsim.objective import Shards
from netsim.rounds.layout import Layout
from netsim.rounds.letter import COPY
from netsim.setup import Setup
from netsim.units import NEVER

#: A shape is a type; None; a range of integers; a tuple, for a list with exactly those items; [shape], for a
#: list of any length; a set of shapes to choose from; a dict of the keys that must be there; or a predicate.
Shapes = Mapping[str, Any]

COUNT = range(2**63)
TIME = range(-NEVER, 2 * NEVER)
STANDING = range(len(Standing))
COUNTS = (COUNT,) * len(COUNTERS)
ENDPOINT = (COUNT, str, range(2**16))


def fits(value: Any, shape: Any) -> bool:
    kind = type(shape)
    if kind is range:
        return type(value) is int and value in shape
    if kind is tuple:
        return type(value) is list and len(value) == len(shape) and all(map(fits, value, shape))
    if kind is list:
        return type(value) is list and all(fits(item, shape[0]) for item in value)
    if kind is set:
        return any(fits(value, choice) for choice in shape)
    if kind is dict:
        return type(value) is dict and all(key in value and fits(value[key], shape[key]) for key in shape)
    if shape is None:
        return value is None
    return type(value) is shape if isinstance(shape, type) else bool(shape(value))


def decode(frame: bytes | memoryview, shapes: Shapes) -> list[Any]:
    """`shapes` has the shape of each kind of record's details."""
    try:
        records = codec.unpack(frame)
        if type(records) is list and all(type(r) is list and fits(r[1:], shapes[r[0]]) for r in records):
            return records
    except Exception as error:
        raise Malformed from error
    raise Malformed


#: From the coordinator. The workers run the code that it sends, so only the outline is checked.
COMMANDS: Shapes = {
    "code": (dict,),
    "job": (Setup, [COUNT], [ENDPOINT], [(COUNT, Shards, np.ndarray, {None, bytes})]),
    "clock": (int, int),
    "go": (int,),
    "restart": (COUNT, COUNT, TIME),
    "rejoin": (COUNT, ENDPOINT),
    "news": (COUNT, COUNT, STANDING, COUNT),
    "release": ([COUNT], TIME, {None, bytes}),
    "timeline": (Timeline,),
    "checkpoint": ({None, COUNT},),
    "stop": (),
}
COORDINATORS_NOTES: Shapes = {"roll call": (float, COUNT), "dismissed": (range(256), str)}
FIGURES = dict.fromkeys(("recoveries", "resent_frames", "malformed_frames", "refused_clients"), COUNT)
WORKERS_NOTES: Shapes = {
    "hello": (ENDPOINT, str),
    "beat": ({None, (COUNT, COUNT)}, FIGURES, COUNT),
    "failed": (str,),
    "leaving": (),
}


def reports(worker: int, own: range, setup: Setup, itemsize: int) -> Shapes:
    """From a worker that hosts the agents `own`, to the coordinator."""

    def floats(value: Any) -> bool:
        return value is None or (type(value) is bytes and not len(value) % 8)

    def iterate(value: Any) -> bool:
        return type(value) is bytes and len(value) == setup.constants.dimension * itemsize

    def snapshot(value: Any) -> bool:
        return fits(value, (own, COUNT, COUNT, TIME, iterate, floats, COUNTS, COUNT, {int, float}, COUNT))

    me, agent = range(worker, worker + 1), range(setup.agents)
    closing = dict.fromkeys(("unaccounted", "clock", "busy", "sent", "narrowly_late"), int) | {
        "agents": range(len(own), len(own) + 1),
        "waits": [(own, COUNT, bool, [agent])],
        "lateness": (np.ndarray, int, int),
        "transport": FIGURES,
    }
    shapes: dict[str, Any] = {
        "clock": (me, int),
        "ready": (me,),
        "snapshot": (snapshot,),
        "standing": (own, STANDING, {None, snapshot}),
        "checkpoint": (own, COUNT, {bytes, str}),
        "arrive": (own, COUNT, TIME, floats),
        "passed": (own, COUNT),
        "ledger": (me, ((COUNTS,) * len(own), COUNT, [(COUNT, COUNT, COUNT)])),
        "settled": (me, COUNT, COUNT, COUNT),
        "closed": (me, closing),
        "failed": (str,),
    }
    if setup.trace:
        shapes["trace_round"] = (own, COUNT, TIME, TIME, COUNT, COUNT)
        shapes["trace_sends"] = (own, COUNT, TIME, [TIME], {None, partial(fits, shape=[bool])})
    return shapes


def mail(peer: int, theirs: range, own: range, setup: Setup) -> Shapes:
    """From a worker that hosts the agents `theirs`, to one that hosts `own`."""
    them = range(peer, peer + 1)
    return {
        LETTER: _letter_check(theirs, own, setup),
        "news": (own, theirs, STANDING, COUNT),
        "greeting": (them,),
        "parting": (them,),
    }


@lru_cache(256)
def _payload_bytes(layout: str) -> int:
    return int(Layout(layout).nbytes)


def _letter_check(theirs: range, own: range, setup: Setup) -> Callable[[list[Any]], bool]:
    """Written out, since it runs for every letter. What it raises counts as a refusal."""
    #: For each link that the peer may use: how many of its sender's links from there on end here, and
    #: how many links the sender has.
    room: dict[int, tuple[int, int]] = {}
    for sender in theirs:
        start, stop = setup.first_out[sender : sender + 2].tolist()
        lo, hi = (start + np.searchsorted(setup.target[start:stop], [own.start, own.stop])).tolist()
        room |= {link: (hi - link, stop - start) for link in range(lo, hi)}
    marked = setup.marks_letters

    def check(details: list[Any]) -> bool:
        letter, first, delays = details
        key, _, payload, layout, marks, checksum = letter
        links, degree = room[first]
        if not (type(letter) is type(delays) is list and type(first) is type(key) is int and key >= 0):
            return False
        if not 0 < len(delays) <= links:
            return False
        for delay in delays:
            if type(delay) is not int or not GONE <= delay < 2 * NEVER:
                return False
        if payload is None:
            return len(delays) == 1 and checksum is None
        if type(payload) is not bytes or len(payload) != _payload_bytes(layout):
            return False
        if checksum is not None and type(checksum) is not int:
            return False
        if not marked:
            return marks is None or marks is COPY
        used, both, generations = marks
        return (
            type(used) is type(both) is type(generations) is list
            and len(used) == len(both) == degree
            and len(generations) == degree * setup.keeps_flows
            and {*map(type, used + both + generations)} == {int}
        )

    return check
