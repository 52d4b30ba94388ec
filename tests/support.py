"""Helpers that tests share."""

import os
from pathlib import Path

import pytest


def data_file(name):
    """A file under $NETSIM_DATA. Without it the test is skipped."""
    root = os.environ.get("NETSIM_DATA")
    found = next(Path(root).resolve().rglob(name), None) if root else None
    if found is None:
        pytest.skip(f"needs {name} under $NETSIM_DATA")
    return found


OUTCOMES = (
    *("delivered", "lost", "late", "corrupted", "duplicates"),
    *("dropped", "cut", "discarded", "in_flight"),
)
AVERAGING = {
    "problem": {"objective": "average", "dimension": 3},
    "method": {"name": "average", "mixer": "gossip", "mix_rounds": 1},
}


def scenario(agents=6, iterations=20, kind="ring", **tables):
    """Gradient tracking on a small logistic problem. `tables` replace whole tables."""
    return {
        "seed": 1,
        "engine": "discrete",
        "topology": {"kind": kind, "agents": agents},
        "problem": {
            "objective": "logistic",
            "data": "synthetic",
            "rows_per_agent": 20,
            "dimension": 4,
            "l2": 0.05,
        },
        "method": {"name": "diging"},
        "stop": {"iterations": iterations},
    } | tables


def run(source, **options):
    """A run that writes nothing, and whose messages must add up."""
    import netsim

    result = netsim.run(source, **({"out": False} | options))
    messages = result.summary["messages"]
    assert min(messages.values()) >= 0, messages
    assert sum(messages[outcome] for outcome in OUTCOMES) == messages["sent"]
    assert result.summary.get("unaccounted_messages", 0) == 0
    return result


def averaging(agents=2, iterations=20, kind="ring", **tables):
    """The summary of plain gossip: one message a link and iteration, of 56 bytes."""
    options = {"engine": tables.pop("engine")} if "engine" in tables else {}
    return run(scenario(agents, iterations, kind, **(AVERAGING | tables)), **options).summary
