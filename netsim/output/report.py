"""report.html: one run, on one self-contained page."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from matplotlib.figure import Figure

from netsim.arrays import Array
from netsim.output import network_plots, page, plots
from netsim.output.atomic import write_text
from netsim.output.folder import StoredRun
from netsim.output.metrics import columns_of
from netsim.output.page import Html, tag
from netsim.output.words import ERRORS, LABELS, count, key_figures, number, seconds, verdict

#: The costs that error is plotted against.
COSTS = ("iteration", "rounds", "bytes", "network_seconds")
_MOST_FAULTS_LISTED = 30
_MOST_FAULTS_SHADED = 500
_MOST_SCENARIO_LINES = 400

#: Takes a figure, its file name and its caption, and gives its place in the page.
Show: TypeAlias = Callable[[Figure, str, str], Html]


def shower(folder: Path, formats: Sequence[str]) -> Show:
    """Puts figures in a page, and saves each under `folder`/figures in these formats."""
    if formats:
        (folder / "figures").mkdir(exist_ok=True)

    def show(figure: Figure, name: str, caption: str) -> Html:
        plots.export(figure, folder / "figures" / name, formats)
        return page.figure(plots.to_svg(figure), caption)

    return show


def write_report(run: StoredRun, folder: Path | None = None, formats: Sequence[str] = ()) -> Path:
    folder = folder or run.folder
    summary, show = run.summary, shower(folder, formats)
    title = summary.get("description") or f"{summary.get('method') or 'A run'} in {run.folder.resolve().name}"
    setup = {key.capitalize(): line for key, line in summary.get("setup", {}).items()}
    with plots.style():
        body = [
            tag("h1", title),
            *_verdict(summary),
            page.grid(page.facts(key_figures(summary)), page.facts(setup)),
            *_section("Convergence", _convergence(run, show)),
            *_faults(summary.get("faults") or [], run.metrics),
            *_section("Agreement and invariants", _agreement(run, show)),
            *_section("Network and time", _network(run, show)),
            *_scenario(run),
        ]
    write_text(folder / "report.html", page.page(f"netsim: {title}", *body))
    return folder / "report.html"


def _section(title: str, figures: Iterator[Html]) -> list[Html]:
    cells = list(figures)
    return [tag("h2", title), page.grid(*cells)] if cells else []


def _paragraph(text: str) -> Html:
    return tag("pre" if "\n" in text else "p", text)


def _verdict(summary: dict[str, Any]) -> Iterator[Html]:
    failures = (summary.get("expect") or {}).get("failures", [])
    mood = {"converged": "good", "diverged": "bad", "stalled": "bad", "failed": "bad"}.get(
        summary["status"], ""
    )
    said = [summary.get("message"), *(summary.get("diagnosis") or [])]
    if summary["status"] == "unfinished":
        said = ["The run is still going, or was killed. These are its measurements so far."]
    headline = tag("p", tag("strong", verdict(summary)))
    yield tag("div", headline, *map(_paragraph, filter(None, said)), css=f"box {mood}")
    if failures:
        yield tag("div", *(tag("p", tag("strong", "Not as expected: "), f) for f in failures), css="box bad")
    if warnings := summary.get("warnings"):
        yield tag("div", *(tag("p", tag("strong", "Warning: "), w) for w in warnings), css="box warning")


def measured(metrics: Array, column: str) -> bool:
    return column in columns_of(metrics) and bool(np.isfinite(metrics[column]).any())


def grows(metrics: Array, cost: str) -> bool:
    return measured(metrics, cost) and bool(np.nanmax(metrics[cost]) > 0)


def _plot(run: StoredRun, columns: Sequence[str], cost: str, ylabel: str = "", log_y: bool = True) -> Figure:
    curves = [plots.Curve(LABELS[c] * (len(columns) > 1), run.metrics[cost], run.metrics[c]) for c in columns]
    return plots.line_figure(
        curves,
        LABELS[cost],
        ylabel or LABELS[columns[0]],
        log_y=log_y,
        windows=fault_windows(run.summary.get("faults") or [], run.metrics, cost),
        target=run.summary.get("targets", {}).get(columns[0]),
    )


def fault_windows(faults: list[dict[str, Any]], metrics: Array, cost: str) -> list[plots.Window]:
    """The faults' spans along a cost, numbered from 1. One that the run never reached is left out."""

    def position(fault: dict[str, Any], end: str, otherwise: float) -> float:
        clocks = [
            ("iteration", fault.get(f"{end}_iteration")),
            ("network_seconds", fault.get(f"{end}_seconds")),
        ]
        for clock, moment in sorted(clocks, key=lambda pair: pair[0] != cost):
            if moment is not None:
                return float(np.interp(moment, metrics[clock], metrics[cost], right=np.inf))
        return otherwise

    last = float(np.nanmax(metrics[cost]))
    shaded = [_with_times(fault, metrics) for fault in faults[:_MOST_FAULTS_SHADED]]
    spans = [(position(fault, "start", 0), position(fault, "end", last)) for fault in shaded]
    return [
        plots.Window(str(n), start, min(end, last))
        for n, (start, end) in enumerate(spans, 1)
        if start <= last
    ]


def _with_times(fault: dict[str, Any], metrics: Array) -> dict[str, Any]:
    """A fault that starts at an iteration and lasts a time, with the times that the measurements suggest."""
    iterations, times = metrics["iteration"], metrics["network_seconds"]
    if fault.get("lasts_seconds") is None or not iterations[0] <= fault["start_iteration"] < iterations[-1]:
        return fault
    iteration = fault["start_iteration"]
    # The fault may hold up the stretch in which it starts, so the start goes by the run's usual pace.
    steps, before = np.diff(iterations), iterations.searchsorted(iteration, "right") - 1
    pace = np.median(np.diff(times)[steps > 0] / steps[steps > 0])
    start = min(
        times[before] + pace * (iteration - iterations[before]), np.interp(iteration, iterations, times)
    )
    return fault | {"start_seconds": start, "end_seconds": start + fault["lasts_seconds"]}


def _convergence(run: StoredRun, show: Show) -> Iterator[Html]:
    error = next((column for column in ERRORS if measured(run.metrics, column)), None)
    if error is None:
        yield tag("p", "The run ended before its first measurement.", css="quiet")
        return
    columns = [error, *["survivors_suboptimality"] * measured(run.metrics, "survivors_suboptimality")]
    for cost in [cost for cost in COSTS if grows(run.metrics, cost)] or COSTS[:1]:
        yield show(_plot(run, columns, cost, log_y=error != "objective"), f"{error}-{cost}", "")
    if accuracies := [c for c in ("train_accuracy", "test_accuracy") if measured(run.metrics, c)]:
        ylabel = "Accuracy" if len(accuracies) > 1 else ""
        yield show(
            _plot(run, accuracies, "iteration", ylabel, log_y=False), "accuracy", "Of the mean iterate."
        )


def _faults(faults: list[dict[str, Any]], metrics: Array) -> Iterator[Html]:
    def moment(fault: dict[str, Any], end: str) -> str:
        time, iteration = fault.get(f"{end}_seconds"), fault.get(f"{end}_iteration")
        if end == "end" and fault.get("lasts_seconds") is not None:
            return f"{seconds(fault['lasts_seconds'])} later"
        parts = [seconds(time)] * (time is not None)
        parts += [f"iteration {number(iteration)}"] * (iteration is not None)
        return ", ".join(parts) or f"the {end}"

    if faults:
        listed = enumerate(faults[:_MOST_FAULTS_LISTED], 1)
        reached = {w.label for w in fault_windows(faults, metrics, "iteration")} if len(metrics) else set()
        rows = [
            (
                n if str(n) in reached else "no: after the last measurement",
                *(fault["label"], moment(fault, "start"), moment(fault, "end")),
            )
            for n, fault in listed
        ]
        yield page.table(("Shaded", "Fault", "From", "Until"), rows)
    if len(faults) > _MOST_FAULTS_LISTED:
        shaded = f" The first {_MOST_FAULTS_SHADED} are shaded." * (len(faults) > _MOST_FAULTS_SHADED)
        yield tag("p", f"summary.json lists all {count(len(faults), 'fault')}.{shaded}", css="quiet")


def _agreement(run: StoredRun, show: Show) -> Iterator[Html]:
    captions = {
        "consensus_error": "The root mean square distance of the agents from their mean.",
        "drift": "How far the sum that the method must conserve has moved. Near 1e-15 it is only rounding. "
        "Under reconcile it jumps when a message is missed, and then returns.",
    }
    for column, caption in captions.items():
        if measured(run.metrics, column):
            yield show(_plot(run, [column], "iteration"), column, caption)


def _network(run: StoredRun, show: Show) -> Iterator[Html]:
    details = run.details
    if len(details.get("source", ())):
        agents = run.summary.get("agents") or int(max(details["source"].max(), details["target"].max())) + 1
        places = network_plots.positions(agents, details)
        caption = (
            "A cell shows the worst link between two groups of agents."
            if places is None
            else "Each half of a two-way link shows the direction that leaves the nearer agent."
        )
        for column, scale, name, unit in (
            ("loss", 100, "Loss", "%"),
            ("latency_seconds", 1000, "Delay", " ms"),
        ):
            if column in details:
                figure = network_plots.link_figure(
                    agents, details, places, details[column] * scale, name, unit
                )
                yield show(figure, f"graph-{name.lower()}", caption)
    computing, waiting = (details.get(f"{use}_seconds", np.empty(0)) for use in ("computing", "waiting"))
    if (total := np.nansum(computing) + np.nansum(waiting)) > 0:
        caption = f"The agents spent {np.nansum(waiting) / total:.1%} of their time waiting."
        yield show(network_plots.time_figure(computing, waiting), "time", caption)


def _scenario(run: StoredRun) -> Iterator[Html]:
    # TOML writers give each number of a list its own line.
    lines = re.sub(
        r"(?<=[\[,])\n +|,\n *(?=\])", lambda m: " " * (m[0][0] == "\n"), run.scenario
    ).splitlines()
    shown = [line.replace("[ ", "[")[:400] for line in lines[:_MOST_SCENARIO_LINES]]
    cut = len(lines) > len(shown) or any(len(line) > 400 for line in lines)
    yield tag("h2", "The scenario, with every default resolved")
    yield from (tag("p", note, css="quiet") for note in run.summary.get("notes", []))
    yield tag("pre", "\n".join(shown + ["# Shortened here; scenario.toml has all of it."] * cut), css="file")
    versions = ", ".join(f"{name} {version}" for name, version in run.summary.get("versions", {}).items())
    yield tag("p", versions, css="quiet")
