import os
import subprocess
import sys
from typing import Annotated

import networkx as nx
import numpy as np
import pytest
from pydantic import Field, ValidationError, create_model

from netsim.errors import ScenarioError
from netsim.scenario.topology import TopologySettings
from netsim.topology import drawing, kinds, shape
from netsim.topology.build import build_graph
from netsim.topology.kinds import KINDS
from netsim.topology.one_way import one_way_margin


def build(seed=0, uniform_weights=False, **keys):
    return build_graph(TopologySettings(**keys), seed, uniform_weights=uniform_weights)


def links(graph):
    return list(zip(graph.source.tolist(), graph.target.tolist()))


def mixing(graph):
    w = np.zeros((graph.agents, graph.agents))
    w[graph.target, graph.source] = graph.weight
    return w + np.diag(1 - w.sum(axis=1))


@pytest.mark.parametrize("weights", ["laplacian", "metropolis", "lazy-metropolis"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_gives_a_connected_stochastic_matrix_with_its_true_spectrum(kind, weights):
    for agents in (1, 2, 4, 8, 32) if kind == "hypercube" else (1, 2, 3, 4, 5, 6, 15, 32):
        graph = build(kind=kind, agents=agents, weights=weights)
        w = mixing(graph)
        values = np.linalg.eigvalsh(w)
        assert links(graph) == sorted(set(links(graph)))
        assert (graph.source != graph.target).all()
        assert np.array_equal(w, w.T) and w.min() > -1e-12 and graph.lambda2 < 1 - 1e-6
        expected = (values[-2], values[0]) if agents > 1 else (0, 0)
        assert (graph.lambda2, graph.lambda_min) == pytest.approx(expected, abs=1e-12)
        assert weights == "metropolis" or graph.lambda_min >= 0


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"kind": "ring"}, nx.cycle_graph(16)),
        ({"kind": "path"}, nx.path_graph(16)),
        ({"kind": "grid", "rows": 2}, nx.grid_2d_graph(2, 8)),
        ({"kind": "torus"}, nx.grid_2d_graph(4, 4, periodic=True)),
        ({"kind": "star"}, nx.star_graph(15)),
        ({"kind": "Complete"}, nx.complete_graph(16)),
        ({"kind": "hypercube"}, nx.hypercube_graph(4)),
        ({"kind": "tree", "branching": 3}, nx.full_rary_tree(3, 16)),
        ({"kind": "exponential"}, nx.circulant_graph(16, [1, 2, 4, 8])),
        ({"kind": "small_world", "p": 0}, nx.circulant_graph(16, [1, 2])),
    ],
)
def test_a_kind_is_the_graph_of_that_name(keys, expected):
    numbered = nx.convert_node_labels_to_integers(expected, ordering="sorted")
    assert links(build(agents=16, **keys)) == sorted(numbered.to_directed().edges)


def test_a_new_kind_brings_its_own_keys(monkeypatch):
    monkeypatch.setattr(kinds, "FAMILIES", {})
    monkeypatch.setattr(kinds, "KINDS", {})

    @kinds.family(hubs=lambda n: 2)
    def stars(n, hubs: Annotated[int, Field(ge=1), "The centres."]):
        """Several stars."""

    schema = create_model("Table", **kinds.kinds_keys()).model_json_schema()["properties"]["hubs"]
    assert (schema["description"], schema["anyOf"][0]) == ("The centres.", {"type": "integer", "minimum": 1})
    assert kinds.KINDS == {"stars": "Several stars."} and kinds.FAMILIES["stars"].keys == {"hubs"}


@pytest.mark.parametrize(
    "keys",
    [
        {"kind": "geometric", "radius": 0.22},
        {"kind": "erdos-renyi", "p": 0.07, "directed": True, "uniform_weights": True},
    ],
)
def test_small_graphs_are_drawn_as_scipy_would_draw_them(keys, monkeypatch):
    drawn = [links(build(seed, agents=40, **keys)) for seed in range(3)]
    monkeypatch.setattr(kinds, "_FEW_POINTS", 0)
    monkeypatch.setattr(shape, "_FEW_LINKS", -1)
    assert drawn == [links(build(seed, agents=40, **keys)) for seed in range(3)]


def test_weights_follow_their_formulas():
    star = nx.laplacian_matrix(nx.star_graph(4)).toarray()
    assert np.allclose(mixing(build(kind="star", agents=5)), np.eye(5) - star / 5)
    metropolis = np.array([[2, 1, 0], [1, 1, 1], [0, 1, 2]]) / 3
    assert np.allclose(mixing(build(kind="path", agents=3, weights="metropolis")), metropolis)
    lazy = mixing(build(kind="path", agents=3, weights="lazy_metropolis"))
    assert np.allclose(lazy, (np.eye(3) + metropolis) / 2)


def test_rounding_does_not_move_an_eigenvalue_off_zero():
    graph = build(kind="star", agents=7, weights="metropolis")
    assert graph.lambda_min == 0
    assert build(edges=list(nx.complete_graph(9).edges)).lambda2 == 0


@pytest.mark.parametrize("degree", [2, 3, 10, 17, 19])
def test_regular_graphs_have_exactly_their_degree(degree):
    assert (np.bincount(build(kind="regular", agents=20, degree=degree).source) == degree).all()


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("p", [0.1, 0.5, 0.8])
def test_erdos_renyi_joins_the_share_of_pairs_asked_for(p, directed):
    graph = build(kind="erdos-renyi", agents=400, p=p, directed=directed, uniform_weights=True)
    assert len(graph.source) / (400 * 399) == pytest.approx(p, abs=0.007)


@pytest.mark.parametrize(
    ("kind", "gap"), [("erdos-renyi", 0.05), ("erdos-renyi", 0.81), ("small-world", 0.03), ("geometric", 0.1)]
)
def test_a_graph_is_drawn_to_the_requested_gap(kind, gap):
    for seed in range(3):
        w = mixing(build(seed, kind=kind, agents=100, spectral_gap=gap))
        assert 1 - np.linalg.eigvalsh(w)[-2] == pytest.approx(gap, rel=0.02)


@pytest.mark.parametrize("kind", ["ring", "exponential", "erdos-renyi"])
def test_directed_kinds_are_strongly_connected_and_weigh_what_they_hear_equally(kind):
    graph = build(kind=kind, agents=12, directed=True, uniform_weights=True)
    digraph = nx.DiGraph(links(graph))
    heard = nx.to_numpy_array(digraph, range(12)).T + np.eye(12)
    assert graph.directed and nx.is_strongly_connected(digraph) and not np.array_equal(heard, heard.T)
    assert np.allclose(mixing(graph), heard / heard.sum(axis=1, keepdims=True))
    assert np.isnan([graph.lambda2, graph.lambda_min]).all()
    turning = [z for z in np.linalg.eigvals(mixing(graph)) if z.imag > 1e-6]
    assert one_way_margin(graph) == pytest.approx(min((1 - abs(z)) ** 2 / z.imag for z in turning))


def test_a_long_one_way_ring_has_the_margin_of_its_first_harmonic():
    z = (1 + np.exp(2j * np.pi / 3000)) / 2
    graph = build(kind="ring", agents=3000, directed=True, uniform_weights=True)
    assert one_way_margin(graph) == pytest.approx((1 - abs(z)) ** 2 / z.imag, rel=1e-3, abs=0)


@pytest.mark.parametrize(
    "keys", [*({"kind": kind} for kind in KINDS), {"kind": "erdos-renyi", "spectral_gap": 0.2}], ids=str
)
def test_the_resolved_settings_give_the_same_graph(keys):
    settings = TopologySettings(agents=32, **keys)
    graph = build_graph(settings, 5)
    again = build(5, **settings.model_dump(exclude_none=True) | graph.resolved)
    assert links(again) == links(graph) and np.array_equal(again.weight, graph.weight)


def test_the_seed_alone_decides_a_graph_to_the_bit():
    script = """
import hashlib
from netsim.scenario.topology import TopologySettings
from netsim.topology import drawing, kinds, shape
from netsim.topology.build import build_graph
for kind, agents in [("regular", 12_000), ("scale-free", 500), ("small-world", 50), ("geometric", 50)]:
    graph = build_graph(TopologySettings(kind=kind, agents=agents), 3)
    print(hashlib.sha256(graph.target.tobytes() + graph.weight.tobytes()).hexdigest(), graph.lambda2.hex())
"""
    children = [
        subprocess.Popen(
            [sys.executable, "-c", script],
            env=os.environ | {"PYTHONHASHSEED": n, "OPENBLAS_NUM_THREADS": n},
            stdout=subprocess.PIPE,
        )
        for n in "12"
    ]
    outputs = [child.communicate()[0] for child in children]
    assert outputs[0] == outputs[1] and outputs[0].count(b"0x") == 4
    assert links(build(1, kind="regular", agents=30)) != links(build(2, kind="regular", agents=30))


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"kind": "regular", "agents": 5, "degree": 3}, "must be even"),
        ({"kind": "regular", "agents": 4, "degree": 4}, "at most 3 neighbours"),
        ({"kind": "regular", "agents": 6, "degree": 1}, "separate pairs"),
        ({"kind": "small-world", "agents": 10, "degree": 3}, "must be even"),
        ({"kind": "hypercube", "agents": 12}, "8 or 16"),
        ({"kind": "grid", "agents": 12, "rows": 5}, "rows = 3"),
        ({"kind": "erdos-renyi", "agents": 5000, "p": 1e-5}, "was connected"),
        ({"kind": "small-world", "agents": 200, "spectral_gap": 0.9}, "the nearest was"),
        ({"kind": "ring", "agents": 5, "directed": True}, "push-sum, push-pull or asy-sonata"),
        ({"kind": "erdos-renyi", "agents": 9, "directed": True, "spectral_gap": 0.1}, "no spectral gap"),
        ({"kind": "ring", "agents": 10**9}, "limit of 1,000,000"),
        ({"kind": "complete", "agents": 10**6}, "limit of 20,000,000"),
        ({"kind": "erdos-renyi", "agents": 10**6, "p": 0.6}, "limit of 20,000,000"),
        ({"kind": "geometric", "agents": 10**6, "radius": 0.5}, "limit of 20,000,000"),
        ({"edges": [[0, 1], [2, 3], [3, 4]]}, "leaves out 0, 1.*largest_component = true"),
        ({"edges": [[0, 1], [1, 2]], "directed": True}, "not strongly connected"),
        ({"edges": [[0, 1]], "agents": 3}, "has 2 nodes"),
        ({"edges": []}, "no nodes"),
    ],
)
def test_an_impossible_graph_is_refused_with_the_reason(keys, reason, monkeypatch):
    monkeypatch.setattr(drawing, "_PATIENCE", 50_000)
    with pytest.raises(ScenarioError, match=f"^topology.*{reason}"):
        build(**keys)


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({}, "give a `kind`"),
        ({"kind": "rign", "agents": 4}, "Did you mean 'ring'"),
        ({"kind": "ring"}, "needs `agents`"),
        ({"kind": "ring", "agents": 4, "degree": 2}, "`degree` does not apply"),
        ({"kind": "grid", "agents": 4, "directed": True}, "`directed` does not apply"),
        ({"kind": "erdos-renyi", "agents": 4, "p": 0.5, "spectral_gap": 0.5}, "either `p` or"),
        ({"kind": "ring", "agents": 4, "edges": [[0, 1]]}, "Keep one"),
        ({"matrix": [[1]], "weights": "metropolis"}, "`weights` does not apply"),
        ({"matrix": "absent.csv"}, "there is no file"),
        ({"graph": "net.gml"}, "networkx graph"),
    ],
)
def test_keys_that_do_not_fit_together_are_refused(keys, reason):
    with pytest.raises(ValidationError, match=reason):
        TopologySettings(**keys)
