import bz2
import gzip
import lzma

import numpy as np
import pytest
from support import data_file

from netsim import ScenarioError
from netsim.data import files
from netsim.data.dataset import Reading, align
from netsim.data.sources import load

FEATURES = [[1.5, -2.0], [0.25, 3.0], [4.0, 0.0]]


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.txt", **reading):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(str(tmp_path / name), Reading(**reading), "problem.data")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "a,b,y\n1.5,-2,1\n0.25,3,0\n4,0,1\n",
        "1.5,-2,1\n0.25,3,0\n4,0,1",
        "\ufeffa;b;y\r\n1,5;-2;1\r\n0,25;3;0\r\n;;\r\n4;0;1\r\n",
        "a\tb\ty\n1.5\t\N{MINUS SIGN}2\tTRUE\n\n0.25\t3\tFALSE\n4\tfalse\tTRUE\n",
        '"a", "b", "y",\n"1.5", "-2", "1",\n0.25, 3, 0,\n4, 0, 1,\n',
        "# made by hand\n  1.5   -2  1\n  0.25   3  0\n  4      0  1\n",
        "Survey of 2024,,\nExported,2024\n\na,b,y\n1.5,-2,1\n0.25,3,0\n4,0,1\n",
        ",a,b,y\n0,1.5,-2,1\n1,0.25,3,0\n2,4,0,1\n",
        "0,1,y\n1.5,-2,1\n0.25,3,0\n4,0,1\n",
        "1,5 -2 1\n0,25 3 0\n4,0 0 1\n",
        '"a\n(cm)",b,y\n1.5,-2,1\n0.25,3,0\n4,0,1\n',
        ",a,b,y\nr1,1.5,-2,1\n# r2,9,9,9\nr3,0.25,3,0\nr4,4,0,1\n",
        "1 1:1.5 2:-2\n0 1:0.25 2:3\n1 1:4\n",
        "\ufeff# zero-based\r\n1 qid:1 0:1.5 1:-2 # note\r\n\r\n0 qid:2 0:0.25\t1:3\r\n1 qid:2 0:4\r\n",
    ],
)
def test_every_way_of_saving_gives_the_same_data(read, text):
    data = read(text)
    assert (data.features.toarray() if data.is_sparse else data.features).tolist() == FEATURES
    assert data.labels.tolist() == [1, 0, 1]


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files_are_read_and_truncated_ones_refused(read, suffix, module):
    packed = module.compress(b"2 1:1\n4\n4 3:2\n")
    assert read(packed, f"data.{suffix}").features.toarray().tolist() == [[1, 0, 0], [0, 0, 0], [0, 0, 2]]
    with pytest.raises(ScenarioError, match="cannot be read"):
        read(packed[:-12], f"data.{suffix}")


def test_what_is_left_out_of_a_table_is_noted(read):
    notes = read("My data\n,a,y\n0,1.5,1\n1,2,0\n").notes
    assert "title or header: 1 ('My data')" in notes[0] and "row names" in notes[1]


@pytest.mark.parametrize("label", ["kind", "KIND", 1])
def test_the_label_column_can_be_named_and_hold_text(read, label):
    data = read("Kind,a,b\nr\u00e9d fox,1.5,-2\nowl,0.25,3\nRe\u0301d  Fox,4,0\n", label=label)
    assert data.features.tolist() == FEATURES
    assert data.labels.tolist() == ["r\u00e9d fox", "owl", "r\u00e9d fox"]


@pytest.mark.parametrize("end", ["\n", ",\n"], ids=["plain", "trailing commas"])
def test_labels_may_hold_what_elsewhere_marks_a_comment_or_a_separator(read, end):
    data = read(end.join(["%,a,b", "#f00,1.5,-2", "% up;down,0.25,3", '"x, y",4,0', ""]), label="%")
    assert (data.features.tolist(), data.labels.tolist()) == (FEATURES, ["#f00", "% up;down", "x, y"])


def test_a_row_whose_label_is_a_hash_is_kept_between_tabs(read):
    data = read("sign\ta\tb\n#\t1.5\t-2\n+\t0.25\t3\n#\t4\t0\n", label="sign")
    assert data.features.tolist() == FEATURES


def test_an_ambiguous_header_is_settled_by_the_setting(read):
    text = "0,1,2\n5,6,7\n"
    with pytest.raises(ScenarioError, match=r"problem\.header"):
        read(text)
    assert [len(read(text, header=header)) for header in (True, False)] == [1, 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,y\n1,2,1\n3,,0\n", r"line 3: column 'b' is '', a missing"),
        ("a,b,y\n1,2,1\ninf,1,0\n", r"line 3: column 'a' is 'inf'"),
        ("NA,nan\n3,4\n", r"line 1: column '1' is 'NA'"),
        ("NA,2,1\n3,4,0\n", r"line 1: column '1' is 'NA'"),
        ("a,b,y\n1,2,1\n#N/A,4,0\n", r"line 3: column 'a'"),
        ("a,b,y\n1,2,cat\n3,4,?\n5,6,dog\n", r"line 3: column 'y'"),
        ("a,b,y\n1,red,1\n3,blue,0\n", r"line 2: column 'b' is 'red'.*problem.label"),
        ("a,b,y\n1,2,1\n1,2,1\n3,4,5,0\n", r"line 4: .* 3 columns"),
        ("a;b;y\n1,200;2;1\n3;4;0\n", "decimals or thousands"),
        ("a;b;y\n1,5;2;1\n1.200;4;0\n", "decimal comma"),
        ("1.5\t2,1\n3,4,0\n5,6,1\n", "line 1 looks like data"),
        ("1.5 2 1\n3,4,0\n5,6,1\n7,8,0\n", "line 1 looks like data"),
        ('a,y\n1,cat\n2,"dog\n3,cat\n', "line 3: .*unclosed quote"),
        ("a,b,y\n", "no rows"),
        ("", "no rows"),
        ("a,y\n1,0\n".encode("utf-16"), "UTF-8"),
        ("1 1:1\n\n0 1:1 4:nan\n", "row 2: column 4 is NaN"),
        ("1 1:1\n0 1:1e300\n", "row 2: column 1 is 1e"),
        ("1 1:1\n# note\n0 5:1 2:1\n", "line 3: index 2 follows 5"),
        ("1 1:1\n0 2:1 2:1\n", "line 2: index 2 follows 2"),
        ("1 1:1\n0 -2:1\n", "line 2: '-2:1' is not index:value"),
        ("1 1:1\n0 1:2:3 4\n", "line 2: '1:2:3' is not index:value"),
        ("1 1:1\n0 1:0,5\n", "line 2: '1:0,5' is not index:value"),
        ("1,2 1:1\n0 2:1\n", "line 1: .*multi-label"),
        ("1 1:1\n0 99999999999:1\n", "line 2: .*limit"),
        ("1 1:1\n0 999999999:1\n", "limit is"),
    ],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(ScenarioError, match=message):
        read(content)


def test_files_of_one_problem_share_their_columns(read):
    train, test = align([read("1 0:1 3:2\n"), read("1 1:5\n")])
    assert test.features.toarray().tolist() == [[0, 5, 0, 0]]
    train, test = align([read("a,b,y\n1,2,0\n"), read("b,a,y\n2,1,0\n")])
    assert test.features.tolist() == train.features.tolist()


def test_a_folder_gives_a_file_to_each_agent_in_natural_order(tmp_path):
    for number in (10, 2, 1):
        (tmp_path / f"agent{number}.csv").write_text("x,y\n" + f"{number},1\n" * number)
    (tmp_path / ".DS_Store").write_bytes(b"\xff")
    data = load(str(tmp_path), Reading(), "problem.data")
    assert data.offsets.tolist() == [0, 1, 3, 13]
    assert data.features[data.offsets[:-1], 0].tolist() == [1, 2, 10]


def test_features_and_labels_may_each_be_listed_by_agent():
    features = np.array(FEATURES)
    data = load(([features[:1], features[1:]], [[1], [0, 1]]), Reading(), "problem.data")
    assert (data.features.tolist(), data.labels.tolist()) == (FEATURES, [1, 0, 1])
    assert data.offsets.tolist() == [0, 1, 3]


def test_npz_takes_the_usual_names_and_never_unpickles(tmp_path):
    path = tmp_path / "data.npz"
    np.savez(path, X=FEATURES, y=["a", "b", "a"])
    data = load(str(path), Reading(), "problem.data")
    assert (data.features.tolist(), data.labels.tolist()) == (FEATURES, ["a", "b", "a"])
    np.savez(path, X=np.array([{}], object))
    with pytest.raises(ScenarioError, match="Python objects"):
        load(str(path), Reading(), "problem.data")


def test_the_cache_follows_content_and_survives_damage(read, private_cache, monkeypatch):
    monkeypatch.setattr(files, "_CACHE_FROM_BYTES", 0)
    assert [read(f"1 2:{value}\n").features[0, 1] for value in (3, 4, 3)] == [3, 4, 3]
    entries = list(private_cache.rglob("*.npz"))
    assert len(entries) == 2
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:100])
    assert read("1 2:3\n").features[0, 1] == 3
    assert [read("5,7\n", label=label).labels[0] for label in (1, 2, 1)] == [5, 7, 5]
    monkeypatch.setattr(files, "_parse", None)
    assert read("1 2:3\n").features[0, 1] == 3


@pytest.mark.parametrize(
    "name",
    [
        "agaricus.txt.test",
        "breast-cancer",
        "heart_scale",
        "svmlight_classification.txt",
        "ultra_qid_test.txt",
    ],
)
def test_libsvm_files_as_found_keep_every_row_and_value(name):
    path = data_file(name)
    rows = [cells for line in path.read_text().splitlines() if (cells := line.partition("#")[0].split())]
    data = load(str(path), Reading(), "problem.data")
    expected = np.zeros(data.features.shape)
    for row, cells in zip(expected, rows, strict=True):
        for index, value in (cell.split(":") for cell in cells[1:] if not cell.startswith("qid")):
            row[int(index) - (name != "agaricus.txt.test")] = float(value)
    assert (data.features.toarray() == expected).all()
    assert data.labels.tolist() == [float(cells[0]) for cells in rows]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("svmlight_invalid.txt", "line 1: the label 'python'"),
        ("svmlight_invalid_order.txt", "line 1: index 2 follows 5"),
        ("svmlight_multilabel.txt", "line 2: .*multi-label"),
    ],
)
def test_invalid_libsvm_files_as_found_are_refused(name, message):
    with pytest.raises(ScenarioError, match=message):
        load(str(data_file(name)), Reading(), "problem.data")
