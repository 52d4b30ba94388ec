import json
from html.parser import HTMLParser

import numpy as np
import pytest

from netsim import ScenarioError
from netsim.output import network_plots, plots
from netsim.output.atomic import write_text
from netsim.output.compare import report_on
from netsim.output.folder import claim, read_run, strict_json, write_results
from netsim.output.metrics import Metrics
from netsim.output.report import fault_windows, write_report

HOSTILE = r"_<script>alert(1)</script> & $\nosuchcommand{$ [bold]"


def fault(label="cut", **moments):
    keys = ("start_seconds", "end_seconds", "start_iteration", "end_iteration")
    return {"label": label, **dict.fromkeys(keys), **moments}


def store(folder, errors=None, agents=4, details=None, scenario="seed = 1\n", **summary):
    """A run on a ring in which an iteration takes 0.1 s, 3 rounds and 1000 bytes."""
    claim(folder, "")
    metrics = Metrics(folder)
    for k, error in enumerate(0.5 ** np.arange(41) if errors is None else errors):
        costs = {
            "iteration": k,
            "rounds": 3 * k,
            "gradients": k,
            "network_seconds": k / 10,
            "wall_seconds": k,
        }
        figures = {"objective": 1 + error, "suboptimality": error, "consensus_error": error / 7}
        metrics.add(costs | {"bytes": 1000 * k, "messages": 8 * k} | figures)
    metrics.close()
    here = np.arange(agents)
    links = {"source": np.r_[here, (here + 1) % agents], "target": np.r_[(here + 1) % agents, here]}
    links |= {"loss": np.linspace(0, 0.2, 2 * agents), "latency_seconds": np.full(2 * agents, 0.02)}
    times = {"computing_seconds": np.ones(agents), "waiting_seconds": np.full(agents, 3.0)}
    summary = {"format": 1, "status": "converged", "method": "mudag", "agents": agents} | summary
    write_text(folder / "scenario.toml", scenario)
    write_results(folder, strict_json(summary), np.zeros((agents, 1)), links | times | (details or {}))
    return folder


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for key, value in attributes if key in ("src", "href", "xlink:href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_opens_with_the_verdict_and_keeps_text_as_text(tmp_path):
    words = {"description": HOSTILE, "diagnosis": ["Lower the step."], "faults": [fault(HOSTILE)]}
    names = {"names": np.array([r"$\oops$", "<b>", "c", "d"])}
    run = store(tmp_path, details=names, scenario=f"# {HOSTILE}", status="diverged", **words)
    page = Page(write_report(read_run(run)))
    order = [
        "Diverged.",
        "Lower the step.",
        "Iterations",
        "Communication rounds",
        "Bytes sent",
        "Network time",
    ]
    order += [r"$\oops$", "Loss: 0 to 20%", "Delay: 20 ms on every link", "75.0% of their time waiting"]
    places = [page.text.index(phrase) for phrase in order]
    assert places == sorted(places)
    assert page.text.count(HOSTILE) == 4
    assert not {"script", "b"} & set(page.tags)
    assert all(link.startswith(("#", "data:")) for link in page.links)


def test_faults_are_placed_on_every_axis(tmp_path):
    faults = [
        fault(start_seconds=1, end_seconds=2),
        fault(start_seconds=99),
        fault(start_iteration=30),
        fault(start_iteration=35, end_iteration=500),
    ]
    windows = fault_windows(faults, read_run(store(tmp_path)).metrics, "bytes")
    assert [(w.label, w.start, w.end) for w in windows] == [
        ("1", 1e4, 2e4),
        ("3", 3e4, 4e4),
        ("4", 3.5e4, 4e4),
    ]


def test_a_fault_that_starts_at_an_iteration_and_lasts_a_time_covers_its_stall(tmp_path):
    run = read_run(store(tmp_path, faults=[fault(start_iteration=15, lasts_seconds=2.0)]))
    run.metrics = run.metrics[::10]
    run.metrics["network_seconds"][2:] += 2
    (by_time,), (by_iteration,) = (
        fault_windows(run.summary["faults"], run.metrics, cost) for cost in ("network_seconds", "iteration")
    )
    assert (by_time.start, by_time.end) == pytest.approx((1.5, 3.5))
    assert by_iteration.start == 15 < by_iteration.end < 20
    run.details = {}
    assert "2 s later" in Page(write_report(run)).text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("errors", "phrase"),
    [
        ([], "before its first measurement"),
        ([0.0], "Suboptimality"),
        ([1, 1e308, np.inf, np.nan], "Bytes sent"),
    ],
)
def test_a_run_with_few_or_wild_figures_has_a_page(tmp_path, errors, phrase):
    run = read_run(store(tmp_path, errors))
    run.details = {}
    assert phrase in Page(write_report(run)).text


def test_a_killed_run_is_reported_up_to_its_last_whole_line(tmp_path):
    store(tmp_path)
    for name in ("summary.json", "details.npz"):
        (tmp_path / name).unlink()
    with (tmp_path / "metrics.csv").open("a") as file:
        file.write("41,12")
    run = read_run(tmp_path)
    assert run.metrics["suboptimality"].tolist() == (0.5 ** np.arange(41)).tolist()
    assert "Unfinished" in Page(write_report(run)).text


def test_the_page_stays_small_for_many_agents_and_rows(tmp_path):
    run = read_run(store(tmp_path, np.random.default_rng(0).random(20_000), agents=100_000))
    assert write_report(run).stat().st_size < 1_000_000


def test_thinning_a_curve_keeps_a_lone_spike():
    y = np.ones(100_001)
    y[77_777] = 50
    with plots.style():
        x, drawn = (
            plots.line_figure([plots.Curve("", np.arange(len(y)), y)], "", "").axes[0].lines[0].get_data()
        )
    assert len(x) <= 2002
    assert (x[0], x[drawn.argmax()], x[-1]) == (0, 77_777, 100_000)


@pytest.mark.parametrize(
    ("y", "shown"),
    [([1, 1e-12], '10<tspan dy="-0.5em" font-size="75%">\u221212<'), ([2e-5, 3e-5], ">\u00d710<tspan")],
)
def test_powers_of_ten_are_raised(y, shown):
    with plots.style():
        assert shown in plots.to_svg(plots.line_figure([plots.Curve("", np.arange(2), np.array(y))], "", ""))


def test_a_shuffled_ring_is_drawn_as_a_regular_polygon():
    order = np.random.default_rng(0).permutation(12)
    places = network_plots.positions(12, {"source": order, "target": np.roll(order, 1)})
    radii = np.linalg.norm(places - places.mean(axis=0), axis=1)
    sides = np.linalg.norm(places[order] - places[np.roll(order, 1)], axis=1)
    np.testing.assert_allclose(sides, 2 * radii * np.sin(np.pi / 12), rtol=0.01)


def test_compared_runs_are_labelled_by_what_differs(tmp_path):
    runs = [store(tmp_path / str(loss), scenario=f"[network]\nloss = {loss}") for loss in (0.1, 0.2)]
    page = Page(report_on(runs, tmp_path / "both", ["svg"], []))
    assert page.text.count("loss 0.2") == page.tags.count("svg") + 2
    overview = (tmp_path / "both/figures/overview.svg").read_text()
    assert "Iterations" in overview and "Network time" in overview


def test_figures_are_exported_in_three_formats(tmp_path):
    with plots.style():
        figure = plots.line_figure([plots.Curve(HOSTILE, np.arange(3), np.ones(3))], HOSTILE, HOSTILE)
        paths = plots.export(figure, tmp_path / "loss-0.5")
    assert figure.axes[0].get_legend().get_texts()[0].get_text() == HOSTILE
    assert {path.name: path.read_bytes()[:4] for path in paths} == {
        "loss-0.5.pdf": b"%PDF",
        "loss-0.5.svg": b"<?xm",
        "loss-0.5.png": b"\x89PNG",
    }


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("summary.json", json.dumps({"format": 2}), "needs a newer netsim"),
        ("summary.json", "{", "summary.json cannot be read"),
        ("metrics.csv", "a;b\n1;2\n", "not the header"),
        ("details.npz", "", "details.npz cannot be read"),
    ],
)
def test_a_damaged_or_newer_folder_is_refused(tmp_path, name, content, message):
    (store(tmp_path) / name).write_text(content)
    with pytest.raises(ScenarioError, match=message):
        read_run(tmp_path)


def test_a_comparison_never_replaces_a_runs_report(tmp_path):
    runs = [store(tmp_path / name) for name in "ab"]
    with pytest.raises(ScenarioError, match="holds a run"):
        report_on(runs, runs[0], [], [])
