import tracemalloc

import networkx as nx
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from netsim.scenario.topology import TopologySettings
from netsim.topology.build import build_graph

HARD = {
    "expander": lambda: nx.random_regular_graph(4, 700, seed=1),
    "path": lambda: nx.path_graph(700),
    "band": lambda: nx.circulant_graph(701, [1, 2]),
    "grid": lambda: nx.grid_2d_graph(7, 100),
    "star": lambda: nx.star_graph(700),
    "lollipop": lambda: nx.lollipop_graph(100, 600),
    "hubs": lambda: nx.barabasi_albert_graph(700, 1, seed=1),
}


@pytest.mark.parametrize("weights", ["laplacian", "metropolis"])
@pytest.mark.parametrize("name", HARD)
def test_the_sparse_spectrum_matches_the_dense_one(name, weights):
    graph = build_graph(TopologySettings(graph=HARD[name](), weights=weights), 0)
    w = np.zeros((graph.agents, graph.agents))
    w[graph.target, graph.source] = graph.weight
    with threadpool_limits(1):  # BLAS's threads wait long for each other on a busy machine
        values = np.linalg.eigvalsh(w + np.diag(1 - w.sum(axis=1)))
    assert (graph.lambda2, graph.lambda_min) == pytest.approx((values[-2], values[0]), abs=1e-11)


def test_a_long_ring_from_a_file_has_its_closed_form_gap(tmp_path):
    n = 30_000
    (tmp_path / "ring.txt").write_text("".join(f"{i} {(i + 1) % n}\n" for i in range(n)))
    graph = build_graph(TopologySettings(file=tmp_path / "ring.txt"), 0)
    assert 1 - graph.lambda2 == pytest.approx(np.sin(np.pi / n) ** 2, rel=1e-6)


def test_a_large_expander_is_nearly_ramanujan_and_takes_memory_in_proportion():
    settings = TopologySettings(kind="regular", agents=20_000, degree=4)
    tracemalloc.start()
    graph = build_graph(settings, 0)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 1 - graph.lambda2 == pytest.approx((4 - 12**0.5) / (4 + 12**0.5), rel=0.02)
    assert peak < 3000 * graph.agents
