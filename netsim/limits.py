"""Refusing a run that is too large, as early as its size is known."""

import math

import numpy as np
import psutil

from netsim.errors import ScenarioError
from netsim.method import Method
from netsim.problem import Problem
from netsim.rounds.layout import MOST_MESSAGE_BYTES
from netsim.setup import Setup

#: Vectors that the engine and the observer hold of each agent, and the fewest that a method does.
_ENGINE_VECTORS, _FEWEST_METHOD_VECTORS = 4, 2
#: Rough bytes besides the arrays.
_PER_NODE, _PER_LINK, _PER_WORKER, _LAUNCHER = 25_000, 300, 30 * 2**20, 100 * 2**20


def check_dimension(agents: int, dimension: int, dtype: str | np.dtype | None) -> None:
    """What the dimension alone rules out."""
    vector = dimension * np.dtype(dtype).itemsize
    if vector > MOST_MESSAGE_BYTES:
        raise ScenarioError(
            f"problem.dimension: a message would take {vector / 2**30:.1f} GiB, and the limit is 1 GiB. "
            'Use a smaller model, or dtype = "float32".'
        )
    _require(agents * vector * (_ENGINE_VECTORS + _FEWEST_METHOD_VECTORS), "")


def check_memory(method: Method, setup: Setup, problem: Problem, engine: str, workers: int) -> int:
    """The estimate, in bytes."""
    constants, links, features = setup.constants, len(setup.source), problem.everyone.features
    check_dimension(setup.agents, constants.dimension, problem.dtype)
    vector = constants.dimension * problem.dtype.itemsize
    state = setup.agents * (method.memory(constants) * problem.dtype.itemsize + _ENGINE_VECTORS * vector)
    remembered = 0.0
    if setup.keeps_flows or (setup.deadline and setup.on_missing == "last"):
        remembered = 2.0
    elif setup.deadline:
        remembered = 2 * constants.missing
    data = 3 * features.size * (features.dtype.itemsize + 4 * hasattr(features, "nnz"))
    nodes = 0 if engine == "array" else _PER_NODE * setup.agents
    processes = _LAUNCHER + (workers * _PER_WORKER if engine == "zmq" else 0)
    needed: int = math.ceil(state + links * (remembered * vector + _PER_LINK) + data + nodes + processes)
    _require(needed, method.memory_advice if state > needed / 2 else "")
    return needed


def _require(needed: int, advice: str) -> None:
    if needed > (installed := psutil.virtual_memory().total):
        raise ScenarioError(
            f"This run needs about {needed / 2**30:,.1f} GB of memory, "
            f"and the machine has {installed / 2**30:.1f} GB. "
            + (advice or "Use fewer topology.agents or workers, a sparser graph, or a smaller model.")
        )
