import random
import re

import numpy as np
import pytest

from netsim import Scenario, ScenarioError
from netsim.scenario.files import bundled
from netsim.scenario.keys import keys_of, parse_assignments, tables
from netsim.scenario.load import load_scenario

CLEAN = """\
seed = 3

[topology]
kind = "ring"
agents = 4

[problem]
l2 = 0.1

[method]
name = "diging"

[network]
latency = "20ms"
loss = "5%"

[[network.links]]
from = 0
to = [1, 3]
loss = 0.5

[[events]]
at = "2s"
until = "3s"
partition = [[0, 1]]

[stop]
iterations = 50

[expect]
messages.lost = { min = 1 }
"""


@pytest.fixture
def load(tmp_path):
    def load_text(text=CLEAN, overrides=None):
        path = tmp_path / "mine.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_scenario(path, overrides)

    return load_text


def test_a_file_gives_its_values(load):
    scenario = load()
    assert (scenario.seed, scenario.network.latency, scenario.network.loss) == (3, 20_000_000, 0.05)
    assert scenario.events[0].partition == [[0, 1]]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("[network]", "[Network]").replace("latency", "LATENCY").replace('"ring"', '"Ring"'),
        CLEAN.replace('"20ms"', '"20 ms"').replace(" = ", "\t=\t"),
    ],
)
def test_a_file_saved_another_way_means_the_same(load, saved):
    assert load(saved) == load()


@pytest.mark.parametrize(
    ("clean", "typed", "message"),
    [
        ('"20ms"', "20ms", 'line 14: cannot read `latency = 20ms`. Text needs quotes: latency = "20ms"'),
        ('"5%"', "5%  # a lot", 'loss = "5%"'),
        ('"ring"', "\u201cring\u201d", "typographic quotes"),
        ("seed = 3", "seed\u00a0= 3", "no-break"),
        ("seed = 3", "seed: 3", "write key = value"),
        ("seed = 3", "seed = 3\nseed = 4", "given twice"),
        ("seed = 3", "seed = 3\nSeed = 4", "given twice"),
        ("l2 = 0.1", "l2 = 0,1", "decimal point"),
        ("l2 = 0.1", "l2 = .1", "digit on both sides"),
        ("l2 = 0.1", "intercept = True", "lower case"),
        ("l2 = 0.1", r'data = "C:\Users\me\a.csv"', "Write paths with /"),
        ("l2 = 0.1", r'data = "data\new.csv"', "Write paths with /"),
        ("l2 = 0.1", r"data = 'data\a.csv'", "Write paths with /"),
        ("l2 = 0.1", 'data = "gone.csv"', "problem.data: there is no file"),
        ("latency", "latncy", "network.latncy: is not a known key. Did you mean 'latency'?"),
        ("latency", "delay", "Did you mean 'latency'?"),
        ("latency", "deadline", "Put deadline under [sync]"),
        ("iterations = 50", "seed = 1", "Put seed at the top of the file"),
        ("[topology]", "[topolgy]", "Did you mean 'topology'?"),
        ("[[events]]", "[events]", "[[events]] with double brackets"),
        ('name = "diging"', "", "method.name: is missing"),
        ('"20ms"', "20", "network.latency: 20 has no unit"),
        ('"5%"', '"150%"', "network.loss: '150%' is not between 0 and 100%"),
        ("to = [1, 3]", "to = [1, -3]", "network.links.0.to.1: must be greater than or equal to 0, not -3"),
        ("agents = 4", "agents = 4.5", "topology.agents: must be a whole number, not 4.5"),
        ("seed = 3", 'workers = "many"', "workers: must be a whole number or 'per-agent', not 'many'"),
        ("seed = 3", 'engine = "discreet"', "Did you mean 'discrete'?"),
        ("seed = 3", "format = 2\nnovelty = 1", "in format 2, and this netsim reads format 1"),
        ("messages.lost", "messages.lots", "Did you mean 'messages.lost'?"),
        pytest.param("seed = 3", f"seed = 0x{'f' * 5000}", "too long", id="unprintable number"),
        pytest.param("seed = 3", f"seed{'.a' * 1200} = 3", "nested too deeply", id="deep key"),
        pytest.param('"20ms"', f'"{"9" * 10**6},"', 'Write it like "20ms"', id="a million digits"),
        pytest.param("{ min = 1 }", f'"< {"9" * 10**6}"', "cannot read", id="a million digits expected"),
    ],
)
def test_a_mistake_gets_one_line_with_the_file_and_the_mend(load, clean, typed, message):
    with pytest.raises(ScenarioError, match=rf"^\S*mine\.toml.*{re.escape(message)}.*\Z"):
        load(CLEAN.replace(clean, typed))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_as_the_cause(load, encoding):
    with pytest.raises(ScenarioError, match="Save it as UTF-8"):
        load(f"{CLEAN}{'# café' * (encoding == 'cp1252')}".encode(encoding))


def test_overrides_reach_into_tables_and_lists(load):
    typed = ["network.loss=10%", "Events.0.at=1s", "events[1].crash=[2]", "sync.deadline=40ms", "seed="]
    scenario = load(overrides=parse_assignments([*typed, "method.step=1e-2"]))
    assert (scenario.network.loss, scenario.network.latency, scenario.seed) == (0.1, 20_000_000, 0)
    assert (scenario.events[0].at, scenario.events[1].crash) == (10**9, [2])
    assert (scenario.sync.deadline, scenario.method.model_extra) == (40_000_000, {"step": 0.01})


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("seed", "KEY=VALUE"),
        ("sed=", "Did you mean 'seed'"),
        ("events.5.at=1s", "events is a list of 1"),
        ("seed.x=1", "single value"),
        ("description=caf\udce9", "is not UTF-8"),
        pytest.param(f"problem.parameters{'.a' * 1200}=1", "nested too deeply", id="deep key"),
    ],
)
def test_a_bad_override_is_explained(load, typed, message):
    with pytest.raises(ScenarioError, match=message):
        load(overrides=parse_assignments([typed]))


def test_paths_are_relative_to_the_file_but_in_overrides_to_the_current_folder(load, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    for folder in (tmp_path, tmp_path / "here"):
        (folder / "rows.csv").touch()
    assert load(CLEAN.replace("l2 = 0.1", 'data = "rows.csv"')).problem.data == str(tmp_path / "rows.csv")
    assert load(overrides={"problem.data": "rows.csv"}).problem.data == str(tmp_path / "here/rows.csv")


def test_a_scenario_object_is_overridden_in_a_copy_that_shares_its_data(load):
    features = np.eye(4)
    original = load(overrides={"problem.data": (features, np.ones(4)), "method.step": 0.5})
    original.sync.every = 7
    changed = load_scenario(original, {"network.loss": 0})
    assert (original.network.loss, changed.network.loss) == (0.05, 0)
    assert changed.problem.data[0] is features
    for table in ("events", "method", "sync", "expect"):
        assert getattr(changed, table) == getattr(original, table)
    assert changed.network.links == original.network.links


def test_overrides_leave_the_callers_dict_as_it_was():
    source = {"topology": {"edges": [[0, 1], [1, 2]]}, "problem": {}, "method": {"name": "dgd"}}
    changed = load_scenario(source, {"topology.edges.1.0": 0, "topology.edges.2": [2, 3]})
    assert changed.topology.edges == [(0, 1), (0, 2), (2, 3)]
    assert source["topology"] == {"edges": [[0, 1], [1, 2]]}


def test_a_misspelt_bundled_name_suggests_the_nearest():
    assert load_scenario("quickstart") == load_scenario(bundled()["quickstart"])
    with pytest.raises(ScenarioError, match="Did you mean 'quickstart'"):
        load_scenario("quikstart")


def assert_loads_or_is_clear(attempt):
    try:
        assert isinstance(attempt(), Scenario)
    except ScenarioError as error:
        assert re.fullmatch(r"\S*mine\.toml(, line \d+)?: .{10,900}", str(error))
        assert not re.search(r"function-|constrained-|pydantic|Input should|type=", str(error))
        return 1
    return 0


def test_damaged_text_loads_or_gets_a_clear_error(load):
    rng = random.Random(1)
    scraps = [*"[]{}=,.\"'\\#\n\r\t\0-%\u201c", "[[", '"""', "nan", "1e999", "9" * 5000, "[" * 2000, ""]
    refused = 0
    for _ in range(600):
        text = CLEAN
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(scraps) + text[at + rng.randint(0, 4) :]
        refused += assert_loads_or_is_clear(lambda text=text: load(text))
    assert refused > 400


def test_any_value_under_any_key_loads_or_gets_a_clear_error(load):
    rng = random.Random(2)
    keys = [
        re.sub(r"^(events|network\.links)\.", r"\1.0.", f"{path}.{key}".lstrip("."))
        for path, section in tables(Scenario).items()
        for key in keys_of(section)
    ]
    values = [
        *("-1", "0", "2.5", "1e400", "nan", "9" * 30, "true", "1979-05-27", "07:32:00", "''", "1e99999s"),
        *("[]", "[[]]", "[0]", "[[0]]", "[[0, 1, 2]]", "['a', 1]", "{}", "{a = 1}", "[{}]", "all", "a.py:b"),
        *("x" * 300, "~nobody-at-all/x", r'"\u0000"', r'"a\nb"', "/"),
    ]
    pairs = rng.sample([f"{key}={value}" for key in keys for value in values], 1200)
    refused = sum(assert_loads_or_is_clear(lambda p=p: load(overrides=parse_assignments([p]))) for p in pairs)
    assert refused > 900
