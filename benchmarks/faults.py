"""What each kind of fault adds to the cost of a message, on each engine.

The job is DIGing on W1's graph with a trivial gradient, so that messages are nearly all of the
work. They are the size of W1's, two vectors of 123, unless --dimension says otherwise. The
cost is the processor time of all processes in the run, less that of a short run, over the messages sent
once. Each fault is set against the same scenario without it, and events hold for half of the run.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import netsim
from tables import print_table, verdict
from timing import processor_time
from workloads import W1

AGENTS = len(W1.graph)
ITERATIONS = {"array": 1000, "discrete": 250, "zmq": 250}
LIMIT = 2
HALF = list(range(AGENTS // 2))
Tables = dict[str, Any]


def faults(iterations: int, trace: Path) -> dict[str, tuple[Tables, Tables]]:
    """For each fault, the tables that its baseline has too, and its own."""
    middle = {"at_iteration": iterations // 4, "until_iteration": 3 * iterations // 4}
    slots, costly = {"sync": {"deadline": "3ms"}}, {"compute": {"gradient": "50us"}}
    half = {"at": f"{0.75 * iterations}ms", "lasts": f"{1.5 * iterations}ms"}

    def links(**keys: Any) -> tuple[Tables, Tables]:
        return {}, {"network": keys}

    def event(**keys: Any) -> tuple[Tables, Tables]:
        return slots, {"events": [keys]}

    laws = ("uniform", "normal", "exponential", "log-normal", "pareto")
    return {
        **{f"{law} delay": links(jitter="20us", distribution=law) for law in laws},
        "loss, sent again": links(loss="10%"),
        "bursts, sent again": links(loss="10%", burst=3),
        **{
            f"loss, {policy}": (
                {"sync": slots["sync"] | {"on_missing": policy}},
                {"network": {"loss": "10%"}},
            )
            for policy in ("reconcile", "self", "last", "zero")
        },
        "duplication": links(duplicate="10%"),
        "reordering": links(reorder="10%"),
        "ordered links": links(jitter="20us", ordered=True),
        "corruption": links(corrupt="10%"),
        "link bandwidth": links(bandwidth="1Gbit"),
        "agent bandwidth": links(agent_bandwidth="10Gbit"),
        "Mahimahi trace": links(trace=str(trace)),
        "per-link overrides": links(links=[{"from": HALF, "latency": "150us"}]),
        "stragglers": (costly, {"compute": {"jitter": "20us", "distribution": "pareto"}}),
        "slow agents": (costly, {"events": [{"slow": [0, 1], "factor": 3, **middle}]}),
        "global barrier": ({}, {"sync": {"barrier": "global"}}),
        "stale barrier": ({}, {"sync": {"barrier": "stale", "staleness": 2}}),
        "deadline": ({}, slots),
        "partition": event(partition=[HALF], **middle),
        "hold": event(hold="all", **half),
        "new conditions": event(network={"latency": "200us"}, **middle),
        "changing graph": ({}, {"events": [{"link_share": "90%", **middle}]}),
        "crash, state kept": event(crash=[0, 1], **half),
        "crash, state lost": event(crash=[0, 1], state="lost", **half),
        "churn": event(churn={"uptime": "100ms", "downtime": "5ms"}, **half),
        "leave and join": (
            slots,
            {"events": [{"leave": [0], "at_iteration": 9}, {"join": [1], "at_iteration": 9}]},
        ),
    }


def timer(engine: str, dimension: int, *layers: Tables) -> Callable[[int], tuple[float, int]]:
    source: Tables = {
        "engine": engine,
        "topology": {"edges": list(W1.graph.edges)},
        "problem": {"objective": "average", "dimension": dimension},
        "method": {"name": "diging", "step": 0.01},
        "network": {"latency": "100us"},
    }
    for layer in layers:
        source |= {
            key: source.get(key, {}) | new if isinstance(new, dict) else new for key, new in layer.items()
        }

    def timed(iterations: int) -> tuple[float, int]:
        began = processor_time()
        summary = netsim.run(
            source, out=False, set={"stop.iterations": iterations, "measure.every": iterations}
        ).summary
        assert summary["status"] == "finished", summary["message"]
        messages = summary["messages"]
        return processor_time() - began, messages["sent"] - messages["resent"] - messages["duplicates"]

    return timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engines", nargs="*", default=list(ITERATIONS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--dimension", type=int, default=123)
    parser.add_argument("--only", default="", help="Only the faults whose name has this text.")
    options = parser.parse_args()
    rows: dict[str, list[str]] = {}
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        (trace := Path(folder, "trace")).write_text("1\n" * 40)
        for engine in options.engines:
            iterations = ITERATIONS[engine]
            start_up, few = min(timer(engine, options.dimension)(1) for _ in range(3))
            for name, (shared, own) in faults(iterations, trace).items():
                if options.only not in name:
                    continue
                pair = timer(engine, options.dimension, shared), timer(engine, options.dimension, shared, own)
                try:
                    runs = [[timed(iterations) for timed in pair] for _ in range(options.repeats)]
                except netsim.ScenarioError:
                    rows.setdefault(name, []).append("")
                    continue
                calm, faulty = (
                    min((seconds - start_up) / (sent - few) for seconds, sent in each) for each in zip(*runs)
                )
                rows.setdefault(name, []).append(f"{faulty * 1e9:,.0f} ns, {faulty / calm:.2f}x")
                worst = max(worst, faulty / calm)
    print_table(
        ["a message, and against none", *options.engines], ([name, *cells] for name, cells in rows.items())
    )
    target = f"no fault costs more than {LIMIT}x"
    print_table(["target", "measured", ""], [[target, f"{worst:.2f}x", verdict(worst <= LIMIT)]])


if __name__ == "__main__":
    main()
