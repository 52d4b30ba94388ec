"""Times many shapes of run, and ranks them by their ratio to a floor.

A run's floor is the time of its arithmetic alone, with all agents in one array: its number of
gradients, and a sparse or dense product with W, whichever is quicker, for each vector that it sent.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

import netsim
from netsim import registry
from netsim.api import prepare
from netsim.network.tally import HEADER_BYTES
from tables import print_table, verdict
from timing import best_of
from workloads import W1

Scenario = dict[str, Any]
#: How long each timed run should take.
SECONDS = 0.4


def shaped(topology: Scenario, dimension: int, method: str = "diging", **problem: Any) -> Scenario:
    problem = {"objective": "logistic", "data": "synthetic", "rows_per_agent": 100, "l2": 0.01} | problem
    problem |= {"dimension": dimension, "optimum": "unknown"}
    return {"topology": topology, "problem": problem, "method": {"name": method}}


def shapes() -> Iterator[tuple[str, Scenario]]:
    regular = {"kind": "regular", "agents": 64, "degree": 4}
    for dimension in (10, 1000):
        yield f"64 agents, dense, d = {dimension:,}", shaped(regular, dimension)
    yield "4 agents, d = 1,000,000", shaped({"kind": "ring", "agents": 4}, 10**6, rows_per_agent=2)
    yield "complete graph of 200", shaped({"kind": "complete", "agents": 200}, 50)
    yield "star of 500", shaped({"kind": "star", "agents": 500}, 50)
    yield "ring of 2,000", shaped({"kind": "ring", "agents": 2000}, 10)
    yield "W1 (sparse)", W1.scenario(1)
    for objective in ("least-squares", "sigmoid", "softmax"):
        yield objective, shaped(regular, 50, objective=objective)


def methods() -> Iterator[tuple[str, Scenario]]:
    for name in registry.known("methods"):
        objective = "average" if name in ("average", "push-sum") else "logistic"
        yield name, shaped({"kind": "regular", "agents": 64, "degree": 4}, 50, name, objective=objective)


def floor(scenario: Scenario, summary: dict[str, Any]) -> float:
    plan = prepare(scenario, {"engine": "discrete"})
    graph, problem = plan.graph, plan.problem
    x = np.ones((graph.agents, problem.dimension), problem.dtype)
    w = sparse.csr_array((graph.weight, (graph.target, graph.source))) + sparse.eye_array(graph.agents)
    product = min(best_of(partial(form.dot, x), 5) for form in (w.tocsr(), w.toarray()))
    payload = summary["bytes"] - HEADER_BYTES * summary["messages"]["sent"]
    vectors = payload / (len(graph.source) * x[0].nbytes)
    gradient = best_of(partial(problem.objective(np.arange(graph.agents)).gradient, x), 5)
    return float(summary["gradients"] * gradient + vectors * product)


def timed(scenario: Scenario, engine: str, iterations: int, every: int | None = None) -> dict[str, Any]:
    keys = {"stop.iterations": iterations, "measure.every": every or iterations}
    return netsim.run(scenario, out=False, engine=engine, workers=2, set=keys).summary


def rank(title: str, cases: Iterator[tuple[str, Scenario]], engines: list[str]) -> None:
    rows = []
    for name, scenario in cases:
        cells, ratios, set_up = [], [], 0.0
        for engine in engines:
            try:
                trial = timed(scenario, engine, 4)
            except netsim.ScenarioError:
                cells.append("")
                continue
            summary = timed(scenario, engine, int(np.clip(4 * SECONDS / trial["wall_seconds"], 8, 400)))
            ratios.append(summary["wall_seconds"] / floor(scenario, summary))
            cells.append(
                f"{1000 * summary['wall_seconds'] / summary['iterations']:.3g} ms, {ratios[-1]:.1f}x"
            )
            set_up = max(set_up, summary["setup_seconds"])
        rows.append((ratios[0], [name, *cells, f"{set_up:.2f}"]))
    print_table([title, *engines, "s of set-up"], (row for _, row in sorted(rows, reverse=True)))


def overheads() -> None:
    """Runs with and without the default measurement take turns, and each pair gives one share."""
    rows = []
    for engine, iterations in (("array", 600), ("discrete", 100), ("zmq", 200)):
        scenario, shares = W1.scenario(iterations), []
        for _ in range(11):
            bare, measured = (
                timed(scenario, engine, iterations, every)["wall_seconds"] for every in (iterations, 10)
            )
            shares.append(1 - bare / measured)
        low, share, high = np.quantile(shares, [0.25, 0.5, 0.75])
        rows.append([engine, f"{share:.1%}", f"{low:.1%} to {high:.1%}", verdict(share < 0.1)])
    print_table(["W1", "share of the run spent measuring", "quartiles", "under 10%"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["shapes", "methods", "overheads"])
    parts = parser.parse_args().parts
    with threadpool_limits(1):
        if "shapes" in parts:
            rank("an iteration of DIGing, and against the floor", shapes(), ["array", "discrete", "zmq"])
        if "methods" in parts:
            rank("an iteration, and against the floor", methods(), ["array", "discrete"])
        if "overheads" in parts:
            overheads()


if __name__ == "__main__":
    main()
