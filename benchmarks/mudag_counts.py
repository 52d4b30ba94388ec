"""Optima and iterations to 1e-10 on a9a and w8a, beside those of a separate NumPy implementation.

    python benchmarks/mudag_counts.py

The graphs are gap-0.05.edges and gap-0.81.edges if $NETSIM_DATA has them, and are drawn otherwise.
"""

import os
import sys
from pathlib import Path
from typing import Any

import netsim
from netsim.api import prepare

W8A = {"problem.data": "w8a", "problem.rows_per_agent": 497}
L1 = {"problem.l1": 1e-4}
#: A problem's keys and optimum, then (method, K or step times L_global, gap, iterations).
EXPECTED: dict[str, tuple[dict[str, Any], float, list[tuple[str, float, float, int]]]] = {
    "a9a, l2 1e-3": (
        {},
        0.333303210324775,
        [("agd", 1, 0.05, 365), ("mudag", 7, 0.05, 365), ("mudag", 1, 0.81, 365), ("nids", 1.9, 0.05, 5110)],
    ),
    "a9a, l2 1e-4": (
        {"problem.l2": 1e-4},
        0.324456570219512,
        [("agd", 1, 0.05, 1085), ("mudag", 7, 0.05, 1085), ("mudag", 1, 0.81, 1085)],
    ),
    "a9a, l2 -0.1 and 10": (
        {"problem.l2": [-0.1] * 99 + [10]},
        0.333303210324775,
        [("agd", 1, 0.05, 365), ("mudag", 12, 0.05, 355), ("mudag", 8, 0.05, 430), ("mudag", 2, 0.81, 365)],
    ),
    "a9a, l2 -0.01 and 1": (
        {"problem.l2": [-0.01] * 99 + [1]},
        0.324456570219512,
        [("agd", 1, 0.05, 1085), ("mudag", 8, 0.05, 1090), ("mudag", 1, 0.81, 1095)],
    ),
    "a9a, l1": (
        L1,
        0.335986596225289,
        [("agd", 1, 0.05, 380), ("prox-mudag", 4, 0.05, 545), ("nids", 1, 0.05, 9785)],
    ),
    "w8a": (W8A, 0.183473058275086, [("agd", 1, 0.05, 260), ("mudag", 7, 0.05, 260)]),
    "w8a, l1": (W8A | L1, 0.192379863116583, [("agd", 1, 0.05, 260), ("prox-mudag", 4, 0.05, 375)]),
}
SLOTS = {"method.mix_rounds": 8, "network.latency": "1ms", "sync.deadline": "2ms"}
HALVES = {"partition": [list(range(50))], "at": "800ms", "until": "2400ms"}
#: Other mixers and networks, on a9a with l2 1e-3 at gap 0.05.
VARIANTS: dict[str, tuple[dict[str, Any], int]] = {
    "chebyshev, K = 4": ({"method.mixer": "chebyshev", "method.mix_rounds": 4, "method.shift": 0.2}, 365),
    "l1, gossip, K = 1": (L1 | {"method": {"name": "prox-mudag", "mixer": "gossip", "mix_rounds": 1}}, 545),
    "K = 8, 5% loss": (SLOTS | {"network.loss": "5%"}, 365),
    "K = 8, 20% loss": (SLOTS | {"network.loss": "20%"}, 365),
    "K = 12, 40% loss": (SLOTS | {"network.loss": "40%", "method.mix_rounds": 12}, 365),
    "K = 8, 10% loss in bursts of 10": (SLOTS | {"network.loss": "10%", "network.burst": 10}, 365),
    "K = 8, 1% loss, in halves for 800 rounds": (SLOTS | {"network.loss": "1%", "events": [HALVES]}, 370),
}


def graph(gap: float) -> dict[str, Any]:
    root = os.environ.get("NETSIM_DATA")
    file = next(Path(root).resolve().rglob(f"gap-{gap}.edges"), None) if root else None
    return {"topology": {"file": str(file)}} if file else {"topology.spectral_gap": gap}


def agrees(title: str, keys: dict[str, Any], expected: int, optimum: float | None = None) -> bool:
    summary = netsim.run("mudag-a9a", set=keys, out=False).summary
    found, error = summary["iterations"], abs(summary["optimum"] - (optimum or summary["optimum"]))
    shown = f"{error:.0e}" if optimum else ""
    print(f"| {title} | {summary['status']} | {found} | {expected} | {shown} |", flush=True)
    return bool(summary["status"] == "converged" and abs(found / expected - 1) <= 0.05 and error < 1e-12)


def main() -> int:
    print("| run | status | iterations | expected | error in the optimum |\n|---|---|---|---|---|")
    verdicts = []
    for problem, (keys, optimum, runs) in EXPECTED.items():
        L_global = prepare("mudag-a9a", {"set": keys | {"method.name": "agd"}}).constants.L_global
        for name, setting, gap, expected in runs:
            mixes = name.endswith("mudag")
            method = {"name": name} | ({"mix_rounds": setting} if mixes else {"step": setting / L_global})
            title = f"{problem}: {name}, {f'K = {setting}' if mixes else f'step {setting}/L'}, gap {gap}"
            verdicts.append(agrees(title, keys | graph(gap) | {"method": method}, expected, optimum))
    verdicts += [agrees(title, keys | graph(0.05), expected) for title, (keys, expected) in VARIANTS.items()]
    print(f"{sum(verdicts)} of {len(verdicts)} agree within 5%.")
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
