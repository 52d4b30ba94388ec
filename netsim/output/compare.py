"""Several runs on one page, with their plots as files for a paper."""

import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from netsim.errors import ScenarioError, suggest
from netsim.output import page, plots
from netsim.output.atomic import write_text
from netsim.output.folder import StoredRun, make, read_run
from netsim.output.page import Html, tag
from netsim.output.report import COSTS, fault_windows, grows, measured, shower, write_report
from netsim.output.words import ERRORS, LABELS, count, number, seconds, size

_TIME_STAMP = re.compile(r"-\d{8}-\d{6}")


def report_on(
    folders: Sequence[Path], out: Path | None, formats: Sequence[str], labels: Sequence[str]
) -> Path:
    """What `netsim report` does: one run's own page, or a comparison of several."""
    formats = [name.strip(" .").lower() for given in formats for name in given.split(",")] or plots.FORMATS
    if unknown := set(formats) - set(plots.FORMATS):
        raise ScenarioError(
            f"--format: {min(unknown)!r} is not known. {suggest(min(unknown), plots.FORMATS)}"
        )
    if labels and len(labels) != len(folders):
        raise ScenarioError(f"--label: give one for each of the {len(folders)} runs, not {len(labels)}.")
    runs = [read_run(folder) for folder in folders]
    if len(runs) == 1 and (out is None or out.resolve() == folders[0].resolve()):
        return write_report(runs[0], formats=formats)
    if out and (out / "metrics.csv").exists():
        raise ScenarioError(f"--out: {out} holds a run, whose report would be lost. Name another folder.")
    out = make(out, "comparison")
    return (
        write_report(runs[0], out, formats)
        if len(runs) == 1
        else write_comparison(runs, out, formats, labels)
    )


def write_comparison(
    runs: Sequence[StoredRun], folder: Path, formats: Sequence[str], labels: Sequence[str] = ()
) -> Path:
    differences = _differences(runs)
    labels = labels or _labels(runs, differences)
    with_rows = [run for run in runs if len(run.metrics)]
    error = next((c for c in ERRORS if all(measured(run.metrics, c) for run in with_rows)), "objective")
    show = shower(folder, formats)

    def draw(column: str, cost: str, beside: Figure | None = None) -> Figure | None:
        drawn = [(label, run) for label, run in zip(labels, runs) if measured(run.metrics, column)]
        if not any(grows(run.metrics, cost) for _, run in drawn):
            return None
        curves = [plots.Curve(label, run.metrics[cost], run.metrics[column]) for label, run in drawn]
        # Shading is true of all the runs only where they agree on it.
        spans = [fault_windows(run.summary.get("faults") or [], run.metrics, cost) for _, run in drawn]
        windows = [plots.Window("", w.start, w.end) for w in spans[0] if all(w in other for other in spans)]
        return plots.line_figure(curves, LABELS[cost], LABELS[column], windows=windows, beside=beside)

    def plot(column: str, cost: str) -> Html | None:
        figure = draw(column, cost)
        return show(figure, f"{column}-{cost}", "") if figure else None

    with plots.style():
        errors = [plot(error, cost) for cost in (*COSTS, "gradients")]
        others = [plot(column, "iteration") for column in ("consensus_error", "drift", "test_accuracy")]
        if overview := draw(error, "network_seconds", beside=draw(error, "iteration")):
            plots.export(overview, folder / "figures" / "overview", formats)
    title = f"{count(len(runs), 'run')} compared"
    settings = [(key, *(number(held, 6)[:80] for held in values)) for key, values in differences.items()]
    body = [
        tag("h1", title),
        _outcomes(runs, labels, error),
        *_diagnoses(runs, labels),
        tag("h2", "Convergence"),
        page.grid(*errors, *others),
        tag("h2", "Settings that differ"),
        page.table(
            ("", *labels), [("folder", *(run.folder.resolve().name for run in runs)), *settings[:100]]
        ),
    ]
    write_text(folder / "report.html", page.page(f"netsim: {title}", *body))
    return folder / "report.html"


def _outcomes(runs: Sequence[StoredRun], labels: Sequence[str], error: str) -> Html:
    columns: dict[str, tuple[str, Callable[[Any], str]]] = {
        "Status": ("status", str),
        LABELS[error]: (error, number),
        "Iterations": ("iterations", number),
        "Rounds": ("rounds", number),
        "Gradients": ("gradients", number),
        "Sent": ("bytes", size),
        "Network time": ("network_seconds", seconds),
        "Wall time": ("wall_seconds", seconds),
    }
    rows = (
        [label, *(shown(run.summary.get(key)) for key, shown in columns.values())]
        for label, run in zip(labels, runs)
    )
    return page.table(("Run", *columns), rows)


def _diagnoses(runs: Sequence[StoredRun], labels: Sequence[str]) -> Iterator[Html]:
    for label, run in zip(labels, runs):
        if said := run.summary.get("diagnosis"):
            yield tag("div", tag("p", tag("strong", f"{label}: "), " ".join(said)), css="box warning")


def _flat(table: dict[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{above}{key}.")
        else:
            yield f"{above}{key}", value


def _differences(runs: Sequence[StoredRun]) -> dict[str, list[Any]]:
    """Each run's value of every key on which they differ."""
    settings = []
    for run in runs:
        try:
            settings.append(dict(_flat(tomllib.loads(run.scenario))))
        except tomllib.TOMLDecodeError as error:
            raise ScenarioError(f"{run.folder / 'scenario.toml'} cannot be read: {error}.") from None
    keys = dict.fromkeys(key for table in settings for key in table if key != "description")
    values = {key: [table.get(key, "-") for table in settings] for key in keys}
    return {key: held for key, held in values.items() if any(value != held[0] for value in held)}


def _labels(runs: Sequence[StoredRun], differences: dict[str, list[Any]]) -> list[str]:
    """What tells the runs apart: their methods, one setting, folders that the user named, or two settings."""
    settings = [
        [f"no {name}" if value == "-" else f"{name} {number(value)}" for value in held]
        for key, held in differences.items()
        for name in [key.rpartition(".")[2]]
    ]
    folders = [run.folder.resolve().name for run in runs]
    named = not any(_TIME_STAMP.search(folder) for folder in folders)
    choices = [
        [str(run.summary.get("method")) for run in runs],
        [", ".join(parts) for parts in zip(*settings)] if len(settings) <= (1 if named else 2) else [],
        folders,
    ]
    return next((names for names in choices if len(set(names)) == len(runs)), [str(r.folder) for r in runs])
