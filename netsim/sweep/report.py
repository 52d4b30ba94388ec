"""A sweep's report.html, and the figures saved beside it."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence

from netsim.output import page, plots
from netsim.output.atomic import write_text
from netsim.output.words import LABELS, number
from netsim.sweep import figures
from netsim.sweep.grid import Sweep, describe
from netsim.sweep.schema import FigureSettings, Table
from netsim.sweep.store import TROUBLE, Store
from netsim.sweep.tables import Run, tally
from netsim.sweep.tuning import first_error

_DEFAULT_X = ("gradients", "rounds", "bytes", "network_seconds")
MOST_PANELS = 48
MOST_ROWS = 1000


def write_report(
    sweep: Sweep,
    store: Store,
    runs: Sequence[Run],
    rows: Sequence[Table],
    trials: Sequence[Table],
    measured: Sequence[str],
) -> None:
    troubled = [row for row in rows if row["status"] in TROUBLE]
    seeds = " Lines are medians over the seeds, and bands run from the least to the greatest."
    body = [
        page.tag("h1", sweep.name),
        page.tag("p", sweep.settings.description, css="quiet"),
        page.tag(
            "div", tally(rows), ".", seeds * (len(sweep.seeds) > 1), css="box" + " bad" * bool(troubled)
        ),
    ]
    names: Counter[str] = Counter()
    for settings in sweep.settings.figures or [FigureSettings(x=x) for x in _DEFAULT_X]:
        if not all(figures.shown_axes(sweep, settings)[0].values()):
            continue
        y = settings.y or first_error(measured)
        names[name := settings.name or f"{y}-{settings.x}".replace("/", "-")] += 1
        body.append(
            page.tag("h2", f"{LABELS.get(y, y)} against {LABELS.get(settings.x, settings.x).lower()}")
        )
        if missing := {y, settings.x} - {*measured, *sweep.axes}:
            body.append(page.tag("p", f"No run measured {min(missing)}."))
        else:
            body += _figure(sweep, settings, y, runs, store, name + f"-{names[name]}" * (names[name] > 1))

    shown = [*sweep.axes, "seed", "status", "iterations", "rounds", "gradients", "bytes", "network_seconds"]
    shown.append(first_error(measured))
    body += _table("Runs", rows, shown, "results.csv")
    body += _table(
        "Tuning", trials, [*sweep.axes, "tried", "chosen", *shown[len(sweep.axes) + 1 :]], "tuning.csv"
    )
    for row in troubled[:MOST_ROWS]:
        where = describe({key: row[key] for key in (*sweep.axes, "seed")})
        body.append(
            page.tag("div", f"{where}: {row['status']}.", page.tag("pre", row["message"]), css="box bad")
        )
    write_text(store.folder / "report.html", page.page(sweep.name, *body))


def _figure(
    sweep: Sweep, settings: FigureSettings, y: str, runs: Sequence[Run], store: Store, name: str
) -> list[page.Html]:
    axes, splitting = figures.shown_axes(sweep, settings)
    sizes = [len(axes[axis]) for axis in splitting if len(axes[axis]) > 1] or [1]
    (folder := store.folder / "figures").mkdir(exist_ok=True)
    cells, tiles = [], []
    with plots.style():
        panels = itertools.islice(figures.panels(sweep, settings, y, runs, store), MOST_PANELS)
        for place, panel in enumerate(panels, 1):
            cells.append(page.figure(plots.to_svg(panel)))
            plots.export(panel, folder / f"{name}.{place}", settings.export)
            tiles.append(figures.pixels(panel))
    figures.write_sheet(folder / f"{name}.png", tiles, min(sizes[-1], 4))
    notes = []
    if settings.x in axes:
        notes.append("A point is left out if a seed diverged or failed, or for a cost, missed the target.")
    if math.prod(sizes) > MOST_PANELS:
        notes.append(f"These are the first {MOST_PANELS} of {math.prod(sizes)} panels. Choose with `only`.")
    return [page.grid(*cells), page.tag("p", " ".join(notes), css="quiet")]


def _table(title: str, rows: Sequence[Table], columns: Sequence[str], file: str) -> list[page.Html]:
    if not rows:
        return []
    cells = ([number(row.get(column, "")) for column in columns] for row in rows[:MOST_ROWS])
    cut = f"The first {MOST_ROWS:,} rows. " * (len(rows) > MOST_ROWS)
    return [
        page.tag("h2", title),
        page.tag("p", f"{cut}{file} has every figure.", css="quiet"),
        page.table(columns, cells),
    ]
