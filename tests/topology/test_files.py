import gzip
import tomllib

import networkx as nx
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import tomli_w
from support import data_file

from netsim.errors import ScenarioError
from netsim.scenario.topology import TopologySettings
from netsim.topology.build import build_graph

KITE = [(0, 1), (0, 2), (1, 2), (2, 3)]
W = np.array([[0.5, 0.5, 0], [0.5, 0.25, 0.25], [0, 0.25, 0.75]])


def build(uniform_weights=False, **keys):
    return build_graph(TopologySettings(**keys), 0, uniform_weights=uniform_weights)


def edges(graph):
    return [(i, j) for i, j in zip(graph.source.tolist(), graph.target.tolist()) if graph.directed or i < j]


@pytest.fixture
def read(tmp_path):
    def read(text, name="net.txt", **keys):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return build(file=tmp_path / name, **keys)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "0 1\n0 2\n1 2\n2 3",
        "\ufeff# a kite\r\n\r\n2\t3\r\n0\t1  # first\r\n% more\r\n0\t2\r\n1\t2\r\n",
        "0, 1\n0, 2\n,,\n1, 2,\n2, 3\n",
        "My network, 2024\n\nSource;Target;Weight\n0;1;0,5\n0;2;1\n1;2;\n2;3;1\n",
        'sep=,\n"u","v"\n"0","1"\n"0","2"\n"1","2"\n"2","3"\n',
        ",weight,to,from\n0,9,1,0\n1,9,2,0\n2,9,2,1\n3,9,3,2\n",
        "0 1 {'weight': 3, 'a': 1}\n0 2 {}\n1 2 {}\n2 3 {}\n",
        "\t0,1\n0,\t2\n1,2\n2,3\n",
        "\t0\t1\n\t0 2\n\t1 2\n\t2 3\n",
        "0,\t1\n0,\t2\n1,\t2\n2,\t3\n",
        "from,to\nA;B,b\nA;B,c\nb,c\nc,d\n",
        "0\t1\t1\t0\n\t0\t1\t0\n\t\t0\t1\n\t\t\t0\n",
        "0 1 2,5\n0 2 0,5\n1 2 1,5\n2 3 0,25\n",
        "AS 1,AS 2\nAS 1,AS 3\nAS 2,AS 3\nAS 3,AS 4\n",
        "FALSE;TRUE;TRUE;FALSE\nTRUE;FALSE;TRUE;FALSE\nTRUE;TRUE;FALSE;TRUE\nFALSE;FALSE;TRUE;FALSE\n",
        "0 1 2.5\n0 2 1\n1 2 1\n2 3 1\n",
        "0.000e+00 1.000e+00\n0 2.0\n01 2\n2 3E+00\n",
        "10 20\n9 10\n9 20\n20 100\n",
        "0 1\n1 0\n0 2\n1 2\n2 2\n2 3\n",
        "4 6\n1 2\n1 3\n2 3\n3 4\n2 1\n3 1\n",
        "Kite\nA,B\nRome,New York\nRome,Z\u00fcrich\nNew\u00a0York,Zu\u0308rich\nZ\u00fcrich,Bern\n",
        '"New York" b\n"New York" c\nb c\nc d\n',
        "hub 1\nhub 2\n1 2\n2 3\n",
        "0 1 1 0\n1 0 1 0\n1 1 0 1\n0 0 1 0\n",
        "0,1,1,0\n0,0,1,0\n0,0,0,1\n0,0,0,0\n",
        ",0,1,2,3\n0,0,1,1,0\n1,1,0,1,0\n2,1,1,0,1\n3,0,0,1,0\n",
        ",5,6,7,9\n5,0,1,1,0\n6,1,0,1,0\n7,1,1,0,1\n9,0,0,1,0\n",
        "0,1,2,3\n0,1,1,0\n1,0,1,0\n1,1,0,1\n0,0,1,0\n",
        "Table 1\n;d;a;b;c\na;0;0;1;0,5\nb;0;1;0;1\nc;1;0,5;1;0\nd;0;0;0;1\n",
        "a b c d\na 0 1 1 0\nb 1 0 1 0\nc 1 1 0 1\nd 0 0 1 0\n",
        ",1,1,\n1,,1,\n1,1,,1\n,,1,\n",
        "\n".join(nx.generate_gml(nx.Graph(KITE))),
        "\n".join(nx.generate_graphml(nx.Graph(KITE))),
    ],
)
def test_a_graph_reads_the_same_however_it_was_saved(read, text):
    assert edges(read(text)) == KITE


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0 1\n1 2\n", [(0, 1), (1, 2)]),
        ("0 1 1\n1 2 1\n2 3 1\n", [(0, 1), (1, 2), (2, 3)]),
        ("0 1 0\n1 0 1\n0 1 0\n", [(0, 1), (1, 2)]),
        ("0 0.5\n0.5 0\n", [(0, 1)]),
        ("source target\na b\n", [(0, 1)]),
    ],
)
def test_a_small_square_table_is_read_the_plausible_way(read, text, expected):
    assert edges(read(text)) == expected


@pytest.mark.parametrize(
    ("top", "row"),
    [
        ("", "{0} {1}"),
        ("Roads\nweight,to,from\n", "0.5,{1},{0}"),
        ("Roads of 2024\n", "{0};{1};0,5"),
        ("", "{0:.18e} {1:.18e}"),
        ("", "{0} {1} {{}}  # a road"),
        ("", "n{0},n{1}"),
    ],
)
def test_a_long_edge_list_reads_the_same_below_its_first_rows(read, top, row):
    ring = [(i, (i + 1) % 100) for i in range(100)]
    text = top + "".join(row.format(*edge) + "\n" for edge in ring)
    assert edges(read(text, directed=True, uniform_weights=True)) == ring


def test_the_rows_far_down_an_edge_list_are_checked_too(read):
    path = "".join(f"{i} {i + 1}\n" for i in range(100))
    for last, cause in [("3 4.5", "line 101: '4.5' is not a node number"), ("3 4 5", "line 101 has 3 cells")]:
        with pytest.raises(ScenarioError, match=cause):
            read(path + last)
    assert read(f"{path}0 {2**53}\n0 {2**53 + 1}").agents == 103
    assert read(f"hub 007\nhub 0\n{path}007 1").agents == 103


def test_a_comment_mark_inside_quotes_is_text(read):
    rows = [f'{i},{j},"Link # {number} // new"' for number, (i, j) in enumerate(KITE)]
    assert edges(read("\n".join(["source,target,label", *rows]))) == KITE


def test_file_format_overrides_the_guess(read):
    assert edges(read("0 1 0\n1 0 1\n0 1 0\n", file_format="edges")) == [(0, 1)]


def test_compressed_and_binary_files_are_read(read, tmp_path):
    adjacency = nx.to_scipy_sparse_array(nx.Graph(KITE))
    np.save(tmp_path / "a.npy", adjacency.toarray())
    scipy.sparse.save_npz(tmp_path / "a.npz", adjacency)
    scipy.io.mmwrite(tmp_path / "a.mtx", adjacency)
    assert [edges(build(file=tmp_path / name)) for name in ("a.npy", "a.npz", "a.mtx")] == [KITE] * 3
    assert edges(read(gzip.compress(b"0 1\n0 2\n1 2\n2 3\n"), "net.txt.gz")) == KITE


def test_integers_are_ordered_by_value_and_names_by_first_appearance(read):
    assert read("10 9\n9 100\n").names == ["9", "10", "100"]
    assert read("z b\nb a\n").names == ["z", "b", "a"]


def test_everything_left_out_is_noted(read):
    notes = " ".join(read("Roads\n0 1 5\n1 0 5\n1 1 5\n1 2 5\n7 8 5\n", largest_component=True).notes)
    for told in ("'Roads'", "Self-loops left out: 1", "merged: 1", "leaves out 7, 8", "not from a column"):
        assert told in notes


def test_a_directed_file_keeps_its_directions(read):
    for text in ("0 1\n1 2\n2 0\n", "0 1 0\n0 0 1\n1 0 0\n"):
        assert edges(read(text, directed=True, uniform_weights=True)) == [(0, 1), (1, 2), (2, 0)]


def test_gml_may_repeat_labels_and_cables(read):
    graph = read(
        """graph [
          node [ id 5 label "Hub" Latitude 1.5 Longitude 2.5 ]
          node [ id 2 label "Hub" ]
          node [ id 7 label "Zürich" ]
          edge [ source 5 target 2 LinkSpeedRaw 100.0 ]
          edge [ source 2 target 5 LinkSpeedRaw 50.0 ]
          edge [ source 5 target 7 ]
        ]""",
        "net.GML",
    )
    assert graph.names == ["Hub (2)", "Hub (5)", "Zürich"] and edges(graph) == [(0, 1), (1, 2)]
    np.testing.assert_array_equal(graph.speed, [150, 150, np.nan, np.nan])
    np.testing.assert_array_equal(graph.coordinates, [[np.nan] * 2, [1.5, 2.5], [np.nan] * 2])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "", "no edges"),
        ("a.csv", "node1,node2\n", "could be a header or an edge"),
        ("a.csv", "0\t1,5\n1,2,5\n2,3,5\n3,4,5\n", "line 1 looks like data"),
        ("a.txt", "0 1\n1\n1 2\n", "line 2: an edge needs two nodes"),
        ("a.txt", "0 1\n1 2 3\n2 3\n", "line 2 has 3 cells"),
        ("a.txt", "0 1\n1 2\n2 3\nTotal 3\n", "line 4: 'Total' is not a node number"),
        ("a.csv", "0,1\n1,2\n#REF!,2\n", "line 3: '#REF!'"),
        ("a.csv", "from,to\na,b\nfrom,to\nb,c\n", "repeated header"),
        ("a.csv", "Rome,Bern\nBern,Oslo\nOslo,ROME\n", "'Rome' and 'ROME'"),
        ("a.txt", "0 1\n1 2\n".encode("utf-16"), "Save it as UTF-8"),
        ("a.txt", "0 1 1 0\n1 0 1 0\n1 1 0 1\n", "must be square"),
        ("a.csv", "0,1,0,\n1,0,1,\n0,1,0,\n1,0,1,\n", "4 rows and 3 columns"),
        ("a.csv", 'a,b\nb,"c\nc,d\nd,e\n', "line 2: .*unclosed quote"),
        ("a.txt", "0 1 1 0\n1 0 1\n1 1 0 1\n0 0 1 0\n", "line 2 has 3 cells"),
        ("a.txt", "0 1 1 0\n1 0 x 0\n1 1 0 1\n0 0 1 0\n", "line 2: 'x'"),
        ("a.txt", "0 1 0\n0 0 1\n1 0 0\n", "Set directed = true"),
        ("a.txt.gz", "0 1\n", "cannot be read"),
        ("a.npy", "0 1\n", "cannot read"),
        ("a.graphml", "<graphml><graph>", "not valid GraphML"),
        ("a.gml", "graph [ edge [ source 0 target 1 ] ]", "not valid GML"),
        ("a.gexf", "<gexf/>", "is not read"),
    ],
)
def test_a_faulty_file_is_refused_with_its_name_and_the_cause(read, name, text, cause):
    with pytest.raises(ScenarioError, match=f"^topology.file: .*{name}: .*{cause}"):
        read(text, name)


def test_a_mixing_matrix_is_used_as_given(tmp_path):
    np.savetxt(tmp_path / "w.csv", W, delimiter=",")
    for matrix in (W, W.tolist(), scipy.sparse.coo_matrix(W), tmp_path / "w.csv"):
        graph = build(matrix=matrix)
        assert graph.weight.tolist() == [0.5, 0.5, 0.25, 0.25]
        assert [graph.lambda_min, graph.lambda2] == pytest.approx(np.linalg.eigvalsh(W)[:2])
    assert build(matrix=[[1]]).agents == 1


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        ([[0.5, 0.5], [0.25, 0.75]], "symmetric"),
        ([[0.5, 0.4], [0.4, 0.5]], "sums to 0.9"),
        ([[1.5, -0.5], [-0.5, 1.5]], "negative"),
        ([[np.nan, 0.5], [0.5, 0.5]], "must be a number"),
        ([[0, 1], [1, 0]], "never settles"),
        (np.eye(3), "not connected"),
        (np.ones((2, 3)), "square"),
        ([[1, 0], [1]], "one length"),
    ],
)
def test_a_matrix_that_cannot_mix_is_refused(matrix, cause):
    with pytest.raises(ScenarioError, match=f"^topology.matrix: .*{cause}"):
        build(matrix=matrix)


def awkward_graph():
    graph = nx.MultiGraph([((1, 1), "b"), ("b", 3), (3, 3), (3, "b"), ("far", "off")])
    graph.add_node("b", Latitude=0.1, Longitude=1 / 3, payload=object())
    graph.add_edge(3, (1, 1), LinkSpeedRaw=1e9 / 3)
    return graph


@pytest.mark.parametrize(
    "keys",
    [
        {"graph": awkward_graph(), "largest_component": True},
        {"graph": nx.DiGraph([(3, 1), (1, 2)]), "directed": False},
        {"matrix": W.astype(np.float32)},
        {"edges": KITE, "weights": "metropolis"},
    ],
)
def test_the_stored_table_repeats_the_graph_from_a_moved_folder(keys, tmp_path):
    settings = TopologySettings(**keys)
    graph = build_graph(settings, 0)
    (tmp_path / "run").mkdir()
    text = tomli_w.dumps(settings.stored(tmp_path / "run") | graph.resolved)
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    again = build_graph(TopologySettings.model_validate(tomllib.loads(text), context={"base": moved}), 0)
    for name in ("source", "target", "weight", "lambda2", "lambda_min", "names", "coordinates", "speed"):
        np.testing.assert_array_equal(getattr(again, name), getattr(graph, name))


@pytest.mark.parametrize(("name", "gap"), [("gap-0.05.edges", 0.0501), ("gap-0.81.edges", 0.8085)])
def test_the_benchmark_graphs_have_their_stated_gaps(name, gap):
    assert 1 - build(file=data_file(name)).lambda2 == pytest.approx(gap, abs=5e-5)


@pytest.mark.parametrize(
    ("name", "agents", "edge_count"),
    [
        ("Abilene.gml", 11, 14),
        ("Abilene.graphml", 11, 14),
        ("Cogentco.gml", 197, 243),
        ("Geant2012.graphml", 40, 61),
        ("Rnp.graphml", 31, 34),
        ("as20000102.txt", 6474, 12572),
    ],
)
def test_published_networks_have_their_published_sizes(name, agents, edge_count):
    graph = build(file=data_file(name))
    assert (graph.agents, len(edges(graph))) == (agents, edge_count)


def test_a_published_network_in_parts_needs_largest_component():
    path = data_file("Ntt.graphml")
    with pytest.raises(ScenarioError, match=r"16 parts.*largest_component = true"):
        build(file=path)
    largest = max(nx.connected_components(nx.read_graphml(path)), key=len)
    assert build(file=path, largest_component=True).agents == len(largest)
