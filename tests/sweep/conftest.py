import pytest


@pytest.fixture
def base():
    return {
        "engine": "array",
        "topology": {"kind": "ring", "agents": 5},
        "problem": {"objective": "least-squares", "dimension": 3, "l2": 0.1},
        "method": {"name": "nids"},
        "stop": {"suboptimality": 1e-9, "iterations": 400},
        "measure": {"every": 2},
    }
