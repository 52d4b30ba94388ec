"""Checkpoints: each agent's state at its own boundary of one iteration, written in one step.

That cut is exact when no message in flight across it matters. Where one does, there are no checkpoints,
and a virtual run is resumed by replaying it from its seed.

The file is a series of msgpack values: a header, and then each state as its agent packed it.
"""

import math
import os
import time
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zlib import crc32

import msgpack

from netsim.errors import ScenarioError
from netsim.output.atomic import replacing

if TYPE_CHECKING:
    from netsim.plan import Plan

FORMAT = 1
FILE = "checkpoint.msgpack"
#: Without `measure.checkpoint`, a run that lasts this long starts to save about this often.
AUTOMATIC_AFTER_SECONDS, AUTOMATIC_SECONDS = 10, 60


@dataclass
class Checkpoint:
    engine: str
    iteration: int
    #: The observer's own state.
    observer: dict[str, Any]
    #: One for each agent, or on `array` one for all.
    states: list[bytes]

    def checksum(self) -> int:
        return reduce(lambda so_far, state: crc32(state, so_far), self.states, 0)

    def write(self, path: Path) -> None:
        sizes = [len(state) for state in self.states]
        with replacing(path) as partial, partial.open("wb") as file:
            msgpack.pack({"format": FORMAT, "checksum": self.checksum(), **vars(self), "states": sizes}, file)
            file.writelines(self.states)
            file.flush()
            os.fsync(file.fileno())


def why_inexact(plan: "Plan") -> str:
    setup = plan.setup
    obstacles = (
        (not setup.uses_rounds or setup.staleness, "messages are in flight between iterations"),
        (plan.script, "a script's state cannot be saved"),
        (setup.timeline.downtimes or len(setup.timeline.joins), "agents crash, leave or join"),
        (setup.deadline and setup.uneven_compute and plan.engine != "zmq", "slow agents skip iterations"),
    )
    return next((reason for applies, reason in obstacles if applies), "")


def read_checkpoint(folder: Path) -> Checkpoint | None:
    if not (folder / FILE).exists():
        return None
    try:
        with (folder / FILE).open("rb") as file:
            # 0 lifts the limit of 100 MB.
            header = (values := msgpack.Unpacker(file, strict_map_key=False, max_buffer_size=0)).unpack()
            if (version := header.pop("format")) > FORMAT:
                raise ValueError(f"it is in format {version}, so it needs a newer netsim")
            if file.seek(values.tell()) + sum(header["states"]) != os.fstat(file.fileno()).st_size:
                raise ValueError("it is damaged")
            header["states"] = [file.read(size) for size in header["states"]]
        checksum, checkpoint = header.pop("checksum"), Checkpoint(**header)
        if checksum != checkpoint.checksum():
            raise ValueError("it is damaged")
        return checkpoint
    except (AttributeError, KeyError, TypeError, ValueError, msgpack.UnpackException) as error:
        raise ScenarioError(f"Cannot read {folder / FILE}: {error}. Remove it to start again.") from None


class Checkpointer:
    """Decides how often to save, and writes a checkpoint once all its parts are in."""

    def __init__(self, plan: "Plan", folder: Path | None, warnings: list[str]) -> None:
        self._plan, self._warnings = plan, warnings
        self._path = folder / FILE if folder else None
        self.every = plan.scenario.measure.checkpoint
        if reason := why_inexact(plan):
            self._give_up(reason, bool(self.every))
        if not self._path:
            self.every = None
        self._first: tuple[float, int] | None = None
        self._states: dict[int, dict[int, bytes]] = {}
        self._observer: dict[int, dict[str, Any]] = {}

    def _give_up(self, reason: str, warn: bool) -> None:
        if warn and self._path:
            self._warnings.append(f"No checkpoints were written: {reason}. `netsim resume` starts again.")
        self._path = self.every = None

    def is_due(self, iteration: int) -> bool:
        return bool(self.every and iteration and iteration % self.every == 0)

    def measured(self, iteration: int, observer: dict[str, Any] | None) -> None:
        """`observer` is its state, if a checkpoint is due."""
        if observer is not None:
            self._observer[iteration] = observer
            self._write_if_whole(iteration)
        elif self._path and not self.every:
            began, first = self._first = self._first or (time.perf_counter(), iteration)
            if (seconds := time.perf_counter() - began) > AUTOMATIC_AFTER_SECONDS:
                step = self._plan.setup.measure_every
                self.every = step * math.ceil((iteration - first) * AUTOMATIC_SECONDS / seconds / step)

    def add(self, agent: int, iteration: int, state: bytes | str) -> None:
        if isinstance(state, str):
            self._give_up(state, warn=True)
        elif self._path:
            self._states.setdefault(iteration, {})[agent] = state
            self._write_if_whole(iteration)

    def _write_if_whole(self, iteration: int) -> None:
        plan, states = self._plan, self._states.get(iteration, {})
        if not self._path or iteration not in self._observer:
            return
        if len(states) == (1 if plan.engine == "array" else plan.setup.agents):
            in_order = [states[agent] for agent in sorted(states)]
            try:
                Checkpoint(plan.engine, iteration, self._observer[iteration], in_order).write(self._path)
            except OSError as error:
                self._warnings.append(f"Checkpoints stopped at iteration {iteration}: {error.strerror}.")
                self._path = self.every = None
        # Every agent has passed a measured iteration, so what is missing of it will not come.
        self._states = {later: parts for later, parts in self._states.items() if later > iteration}
        self._observer.clear()

    def finish(self, status: str) -> None:
        """A run that reached its end keeps its checkpoint only if it asked for them."""
        if self._path and status in ("converged", "finished") and not self._plan.scenario.measure.checkpoint:
            self._path.unlink(missing_ok=True)
