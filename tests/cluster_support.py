"""What the tests of runs across processes and across containers share."""

import json

import numpy as np
import tomli_w
from commands import wait_for

import netsim
from netsim.network.tally import OUTCOMES

#: Strongly convex and well conditioned, so that a few hundred slots reach the optimum.
WITH_DEADLINE = {
    "topology": {"kind": "ring", "agents": 6},
    "problem": {"objective": "least-squares", "dimension": 5, "l2": 0.5},
    "method": {"name": "nids"},
    "network": {"latency": "1ms", "loss": "5%"},
    "sync": {"deadline": "10ms"},
    "stop": {"distance": 1e-9, "wall_time": "90s"},
    "measure": {"every": 5},
}


def write_scenario(path, *tables):
    merged = {}
    for table in tables:
        for key, value in table.items():
            merged[key] = merged.get(key, {}) | value if isinstance(value, dict) else value
    path.write_text(tomli_w.dumps(merged))
    return path


def rows_in(folder):
    """How many measurements the run under this folder has written so far."""
    return sum(
        file.read_text().count("\n") - 1 for file in folder.rglob("metrics.csv") if file.stat().st_size
    )


def wait_for_rows(folder, more):
    rows = rows_in(folder) + more
    wait_for(lambda: rows_in(folder) >= rows)


def results_in(folder):
    (file,) = folder.rglob("summary.json")
    return json.loads(file.read_text()), np.load(file.with_name("x.npy"))


def assert_matches_discrete(scenario, folder):
    summary, x = results_in(folder)
    exact = netsim.run(scenario, engine="discrete", out=False)
    assert (summary["status"], summary["iterations"]) == (
        exact.summary["status"],
        exact.summary["iterations"],
    )
    np.testing.assert_allclose(x, exact.x, rtol=0, atol=1e-9)
    assert summary["messages"] == exact.summary["messages"]
    assert summary["unaccounted_messages"] == 0
    return summary


def assert_taken_back(folder, restarts):
    """The optimum is reached only if the neighbours took back all that had flowed to the dead process."""
    summary, _ = results_in(folder)
    messages, transport = summary["messages"], summary["transport"]
    assert summary["status"] == "converged", summary["message"]
    assert summary["distance"] < 1e-9
    assert transport["restarts"] == restarts
    assert summary["unaccounted_messages"] == 0
    assert 0 < transport["died_messages"] <= messages["discarded"]
    assert messages["late"] >= 0
    assert messages["sent"] == sum(messages[outcome] for outcome in (*OUTCOMES, "late"))
    return summary
