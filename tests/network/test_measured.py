import json

import networkx as nx
import numpy as np
import pytest
from support import data_file

from netsim.errors import ScenarioError
from netsim.network.measured import geographic_latencies, read_trace, round_trip_latencies
from netsim.scenario.topology import TopologySettings
from netsim.topology.build import build_graph

NAMED = "site,a,b,c\na,2,10,30\nb,12,0,20.5\nc,30,21,0\n"
#: Light in fibre covers a degree of the Earth's 40,030 km in this many ns.
DEGREE = 40_030.2 / 360 / 199_861.6 * 1e9


def build(**keys):
    return build_graph(TopologySettings(**keys), 0)


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (tmp_path / "measured").write_bytes(text.encode())
        return tmp_path / "measured"

    return saved


@pytest.mark.parametrize(
    "text",
    [
        NAMED,
        "2 10 30\n12 0 20.5\n30 21 0\n",
        ",10,30\n12,,20.5\n30,21,\n",
        "\ufeffRound trips\r\n\r\n;C;A;B\r\na;30;-;10\r\nb;20,5;12;-\r\nc;-;30;21\r\n",
        "[[2, 10, null], [12, 0, 20.5], [30, 21, 0]]",
        '{"a": {"b": 10}, "b": {"c": 20.5, "a": 12}, "c": {"b": 21}}',
    ],
)
def test_latency_is_half_the_round_trip_in_each_direction(saved, text):
    latencies = round_trip_latencies(saved(text), None, build(kind="path", agents=3))
    assert latencies.dtype == np.int64
    assert latencies.tolist() == [5_000_000, 6_000_000, 10_250_000, 10_500_000]


def test_an_empty_diagonal_is_not_taken_for_a_header(saved):
    path = saved(",10,30\n10,,20\n30,20,\n")
    assert round_trip_latencies(path, [0, 2], build(kind="path", agents=2)).tolist() == [15_000_000] * 2


def test_sites_are_names_or_numbers_and_may_be_shared(saved):
    latencies = round_trip_latencies(saved(NAMED), ["C", 0, "a"], build(kind="path", agents=3))
    assert latencies.tolist() == [15_000_000, 15_000_000, 1_000_000, 1_000_000]


@pytest.mark.parametrize(
    ("text", "sites", "cause"),
    [
        ("0 1\n1 0\n", None, "2 rows for 3 agents"),
        (NAMED, ["a", "b"], "lists 2 for 3 agents"),
        (NAMED, ["a", "b", "cc"], "Did you mean 'c'"),
        (NAMED, [0, 1, 3], "numbered 0 to 2"),
        (NAMED.replace("20.5", ""), None, "from 'b' to 'c' is missing"),
        (NAMED.replace("20.5", "-1"), None, "is -1 ms"),
        (NAMED.replace("20.5", '"1,205"'), None, "decimals or thousands"),
        ('{"a": {"b": 1}', None, "not valid JSON"),
        ('{"a": [1, 2]}', None, "square list of rows"),
        ("", None, "empty"),
    ],
)
def test_unusable_round_trips_are_refused(saved, text, sites, cause):
    with pytest.raises(ScenarioError, match=f"^network.round_trips: .*measured: .*{cause}"):
        round_trip_latencies(saved(text), sites, build(kind="path", agents=3))


def test_published_round_trips_are_read():
    cloud, lab = data_file("cloudping_aws_p50.json"), data_file("PlanetLabData_1")
    there = json.loads(cloud.read_text())["eu-west-1"]["us-east-1"]
    pair = build(kind="path", agents=2)
    assert round_trip_latencies(cloud, ["eu-west-1", "us-east-1"], pair)[0] == round(there * 500_000)
    ring = build(kind="ring", agents=490)
    assert np.allclose(round_trip_latencies(lab, None, ring), np.loadtxt(lab)[ring.source, ring.target] * 5e5)


def test_a_trace_keeps_every_delivery_chance(saved):
    assert read_trace(saved("# LTE\r\n0\r\n0\r\n\r\n7\r\n")).tolist() == [0, 0, 7_000_000]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "period"),
        ("0\n0\n", "period"),
        ("1\n5\n3\n", "line 3: 3 comes after 5"),
        ("1\n2.5\n", "line 2 is '2.5'"),
        ("1\n-2\n", "line 2"),
        ("1 1500\n", "line 1"),
        ("9" * 30, "line 1"),
    ],
)
def test_a_faulty_trace_is_refused(saved, text, cause):
    with pytest.raises(ScenarioError, match=cause):
        read_trace(saved(text))


def test_a_published_trace_is_read():
    path = data_file("ATT-LTE-driving-2016.up")
    assert np.array_equal(read_trace(path), np.loadtxt(path, dtype=np.int64) * 10**6)


def line_through(*places):
    graph = nx.path_graph(len(places))
    for node, place in enumerate(places):
        graph.nodes[node].update(zip(("Latitude", "Longitude"), place))
    return build(graph=graph)


def test_latency_follows_the_great_circle():
    graph = line_through((0, 179), (0, -179), (90, 0), (-90, 0))
    assert geographic_latencies(graph)[::2] == pytest.approx(np.array([2, 90, 180]) * DEGREE, rel=1e-5)


def test_a_node_without_coordinates_is_placed_among_its_neighbours():
    graph = line_through((0, 170), (), (0, -170), (), ())
    for _ in range(2):
        latencies = geographic_latencies(graph)[::2]
        assert latencies == pytest.approx(np.array([10, 10, 0, 0]) * DEGREE, rel=1e-5, abs=1e-3)
    assert graph.notes == ["Nodes without coordinates were placed among their neighbours: 1, 3, 4."]


def test_a_graph_with_no_coordinates_is_refused():
    with pytest.raises(ScenarioError, match="Latitude"):
        geographic_latencies(build(kind="ring", agents=4))


def test_new_york_to_chicago_takes_under_six_milliseconds():
    graph = build(file=data_file("Abilene.graphml"))
    link = (graph.source == graph.names.index("New York")) & (graph.target == graph.names.index("Chicago"))
    assert geographic_latencies(graph)[link] == pytest.approx([1146 / 199_862 * 1e9], rel=0.01)
