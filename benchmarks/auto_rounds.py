"""Does `mix_rounds = "auto"` hold on problems that nobody looked at?

    python benchmarks/auto_rounds.py [--first 100000] [--problems 200] [--method prox-mudag] [--burst 10]

Each seed gives a graph, a problem, a mixer and a loss rate. The method must bring the error down by 1e-8
within twice the iterations of central AGD at the same step. Seeds below 100,000 were used to set the margins.
With --burst every problem has loss, in bursts of that mean length, on a thin graph of unlike agents.
"""

import argparse
import statistics
import sys
from collections import Counter
from typing import Any

import numpy as np

import netsim
from netsim.api import prepare
from tables import print_table


def random_scenario(seed: int, method: str) -> dict[str, Any]:
    rng = np.random.default_rng(seed)

    def one_of(*choices: Any) -> Any:
        return choices[rng.integers(len(choices))]

    agents, columns, rows = one_of(4, 6, 9, 12, 16, 20), one_of(3, 8, 20), one_of(3, 10, 40)
    objective = one_of("logistic", "least-squares")
    features = rng.standard_normal((agents * rows, columns)) + one_of(0, 1) * rng.standard_normal(columns)
    scores = features @ rng.standard_normal(columns) / np.sqrt(columns) + 0.3 * rng.logistic(
        size=len(features)
    )
    labels = scores if objective == "least-squares" else np.where(scores > np.median(scores), 1.0, -1.0)
    features *= 10 ** (one_of(0, 2) * rng.uniform(-1, 1, columns))
    features *= np.exp(one_of(0, 0, 1) * rng.standard_normal((len(features), 1)))
    smoothness = np.linalg.norm(features, 2) ** 2 / len(features) / (4 if objective == "logistic" else 1)
    loss = one_of(0, 0.02, 0.05, 0.1, 0.2)
    return {
        "seed": seed,
        "engine": "array",
        "topology": {"kind": one_of("ring", "grid", "star", "erdos-renyi"), "agents": agents},
        "problem": {
            "objective": objective,
            "data": (features, labels),
            "split": one_of("shuffled", "by-label"),
            "l2": float(smoothness * 10 ** rng.uniform(-3.5, -1)),
        },
        "method": {"name": method, "mixer": one_of("fastmix", "chebyshev")},
        "network": {"latency": "1ms", "loss": loss},
        "sync": {"deadline": "2ms"} if loss else {},
        "measure": {"every": 5},
    }


def in_bursts(scenario: dict[str, Any], burst: float) -> dict[str, Any]:
    seed = scenario["seed"]
    return scenario | {
        "topology": scenario["topology"] | {"kind": ("path", "ring", "path", "star")[seed % 4]},
        "problem": scenario["problem"] | {"split": "by-label"},
        "network": scenario["network"] | {"loss": scenario["network"]["loss"] or 0.2, "burst": burst},
        "sync": {"deadline": "2ms"},
    }


def trial(scenario: dict[str, Any]) -> dict[str, Any]:
    """How the method did, beside central AGD."""
    plan = prepare(scenario, {})
    parameters = plan.scenario.method.model_extra or {}
    first = plan.problem.measure(np.zeros(plan.problem.dimension))["suboptimality"]
    stop = {"suboptimality": 1e-8 * first}
    agd = {"name": "agd", "step": parameters["step"]}
    central = netsim.run(scenario | {"method": agd, "stop": stop}, out=False).summary["iterations"]
    summary = netsim.run(scenario | {"stop": stop | {"iterations": 2 * central + 20}}, out=False).summary
    return {
        "status": summary["status"],
        "ratio": summary["iterations"] / central,
        "K": parameters["mix_rounds"],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--first", type=int, default=100_000)
    parser.add_argument("--problems", type=int, default=200)
    parser.add_argument("--method", default="mudag")
    parser.add_argument("--burst", type=float)
    options = parser.parse_args()

    trials = []
    for seed in range(options.first, options.first + options.problems):
        scenario = random_scenario(seed, options.method)
        trials.append(result := trial(in_bursts(scenario, options.burst) if options.burst else scenario))
        if result["status"] != "converged":
            print(f"seed {seed}: {result}", file=sys.stderr)
    statuses = Counter(result["status"] for result in trials)
    row = [options.method, f"{options.burst or 1:g}", statuses["converged"], statuses["diverged"]]
    for key in ("K", "ratio"):
        values = [result[key] for result in trials]
        row.append(f"{statistics.median(values):.3g}, {max(values):.4g}")
    spreads = [f"{title}, median and greatest" for title in ("K", "iterations over central AGD's")]
    print_table(["method", "burst", "converged", "diverged", *spreads], [list(map(str, row))])
    return int(set(statuses) != {"converged"})


if __name__ == "__main__":
    sys.exit(main())
