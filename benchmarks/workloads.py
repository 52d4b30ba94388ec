"""The workloads, each as a netsim scenario and as the same job for the baselines."""

import os
import sys
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from job import Array, Job

ROWS_PER_AGENT = 325
L2 = 1e-3
STEP = 0.05


@dataclass(frozen=True)
class Workload:
    """DIGing on a9a or, given a `vector_length`, plain averaging in float32."""

    description: str
    graph: nx.Graph
    vector_length: int | None = None
    loss: float = 0.0

    def scenario(self, iterations: int, **top_level: Any) -> dict[str, Any]:
        scenario = {
            **top_level,
            "topology": {"edges": list(self.graph.edges), "weights": "metropolis"},
            "stop": {"iterations": iterations},
            "measure": {"every": iterations},
        }
        if self.vector_length:
            scenario["problem"] = {
                "objective": "average",
                "dimension": self.vector_length,
                "dtype": "float32",
            }
            scenario["method"] = {"name": "average", "mixer": "gossip", "mix_rounds": 1}
        else:
            shards = {"data": str(a9a_path()), "split": "contiguous", "rows_per_agent": ROWS_PER_AGENT}
            scenario["problem"] = {"objective": "logistic", "l2": L2, **shards}
            scenario["method"] = {"name": "diging", "step": STEP}
        if self.loss:
            scenario["network"] = {"latency": "20ms", "jitter": "5ms", "loss": self.loss}
            scenario["sync"] = {"deadline": "40ms", "on_missing": "reconcile"}
        return scenario

    def job(self, iterations: int) -> Job:
        """Built without netsim, so that agreement between the two checks something."""
        agents = len(self.graph)
        x0: Array
        if self.vector_length:
            rows = sparse.csr_array((0, self.vector_length))
            x0 = np.random.default_rng(0).standard_normal((agents, self.vector_length), dtype=np.float32)
        else:
            rows = _signed_a9a_rows()[: agents * ROWS_PER_AGENT]
            x0 = np.zeros((agents, rows.shape[1]))
        return Job(_metropolis(self.graph), x0, rows, iterations, STEP, L2, self.loss, packed=False)


def a9a_path() -> Path:
    folder = os.environ.get("NETSIM_DATA")
    found = [path for path in Path(folder).rglob("a9a") if path.is_file()] if folder else []
    if not found:
        sys.exit("This benchmark needs the LIBSVM file a9a. Set NETSIM_DATA to a folder that holds it.")
    return found[0].resolve()


@cache
def _signed_a9a_rows() -> sparse.csr_array:
    features, labels = load_svmlight_file(str(a9a_path()))
    return sparse.csr_array(sparse.diags_array(labels) @ features)


def _metropolis(graph: nx.Graph) -> Array:
    adjacency = nx.to_numpy_array(graph, nodelist=sorted(graph))
    degrees = adjacency.sum(axis=1)
    links = adjacency / (1 + np.maximum.outer(degrees, degrees))
    weights: Array = links + np.diag(1 - links.sum(axis=1))
    return weights


W1 = Workload("DIGing on a9a, 100 agents, Erdos-Renyi with 508 edges", nx.gnp_random_graph(100, 0.1, seed=1))
W1_LOSSY = replace(
    W1,
    description="W1 with 10% loss; netsim also has 20 ms latency, 5 ms jitter, a deadline and reconcile",
    loss=0.1,
)
W16 = Workload("DIGing on a9a, 16 agents, 4-regular", nx.random_regular_graph(4, 16, seed=1))
W5 = Workload("averaging 1,663,370 float32 on a ring of 5", nx.cycle_graph(5), vector_length=1_663_370)
