"""Every message and round as Chrome trace events, which Perfetto opens. Each agent is a process there."""

import json
from pathlib import Path
from typing import Any

from netsim.network.outages import GONE
from netsim.setup import ROUND_BITS, Setup
from netsim.units import NEVER

#: About 600 MB, and more than a browser tab holds.
MOST_EVENTS = 5_000_000


class Trace:
    def __init__(self, path: Path, setup: Setup) -> None:
        self._setup = setup
        self._file = path.open("w", encoding="utf-8")
        self._file.write('{"otherData":{"format":1},"displayTimeUnit":"ms","traceEvents":[')
        self.events = 0
        for agent in range(setup.agents):
            self._write(ph="M", name="process_name", pid=agent + 1, args={"name": f"agent {agent}"})

    def _write(self, **event: Any) -> None:
        if self.events < MOST_EVENTS:
            self._file.write(",\n"[not self.events :] + json.dumps(event, separators=(",", ":")))
        self.events += 1

    def _place(self, key: int) -> dict[str, int]:
        if not self._setup.uses_rounds:
            return {"sequence": key}
        return dict(zip(("iteration", "round"), divmod(key, 1 << ROUND_BITS)))

    def round(self, agent: int, key: int, start: int, end: int, heard: int, neighbours: int) -> None:
        args = self._place(key) | {"heard": heard, "neighbours": neighbours}
        self._write(
            ph="X",
            name="round",
            pid=agent + 1,
            tid=agent + 1,
            ts=start / 1e3,
            dur=(end - start) / 1e3,
            args=args,
        )

    def sends(self, agent: int, key: int, sent: int, delays: list[int], present: list[bool] | None) -> None:
        first = self._setup.first_out[agent]
        for link, delay in enumerate(delays):
            if present is not None and not present[link]:
                continue
            target = int(self._setup.target[first + link])
            shared = {"cat": "message", "pid": agent + 1, "tid": agent + 1}
            args = self._place(key) | {"from": agent, "to": target}
            if delay == GONE or delay >= NEVER:
                fate = "lost" if delay == GONE else "blocked"
                self._write(ph="i", s="t", name=f"{fate} to {target}", ts=sent / 1e3, args=args, **shared)
            else:
                shared |= {"name": f"to {target}", "id2": {"local": hex(self.events)}}
                self._write(ph="b", ts=sent / 1e3, args=args, **shared)
                self._write(ph="e", ts=(sent + delay) / 1e3, **shared)

    def close(self) -> None:
        self._file.write("\n]}\n")
        self._file.close()
