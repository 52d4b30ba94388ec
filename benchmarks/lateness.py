"""How punctually `zmq` delivers at about 1,000 messages a second, beside asyncio's own timers.

Two agents in two processes exchange a message every 2 ms, so that each resumption is one delivery.
"""

import asyncio
import random
import time

import netsim
from tables import print_table, verdict

ROUNDS = 4000


async def asyncio_within_1ms() -> float:
    punctual = 0
    for _ in range(ROUNDS):
        delay = random.uniform(0.001, 0.003)
        due = time.monotonic() + delay
        await asyncio.sleep(delay)
        punctual += time.monotonic() - due <= 0.001
    return punctual / ROUNDS


def main() -> None:
    scenario = {
        "workers": "per-agent",
        "topology": {"kind": "path", "agents": 2},
        "problem": {"objective": "average", "dimension": 123},
        "method": {"name": "diging"},
        "network": {"latency": "2ms", "jitter": "1ms"},
        "stop": {"iterations": ROUNDS},
    }
    summary = netsim.run(scenario, out=False).summary
    late, rate = summary["lateness"], summary["messages"]["sent"] / summary["network_seconds"]
    print(f"{rate:,.0f} messages a second: p50 {late['p50_ms']:.2f} ms, p99 {late['p99_ms']:.2f} ms late\n")
    print_table(
        ["within 1 ms of their due time", "measured", "at least 99%"],
        [
            ["netsim", f"{late['within_1ms']:.1%}", verdict(late["within_1ms"] >= 0.99)],
            ["asyncio.sleep", f"{asyncio.run(asyncio_within_1ms()):.1%}", ""],
        ],
    )


if __name__ == "__main__":
    main()
