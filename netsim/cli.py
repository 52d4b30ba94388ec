"""The `netsim` command. Each command imports what it needs when it runs, so that help is instant."""

import gc
import io
import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

import netsim
from netsim.errors import ScenarioError, suggest

app = typer.Typer(
    help="See what a real network does to a decentralized optimization method.",
    epilog="Start with: netsim run quickstart",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COLOURS = {"converged": "green", "finished": None, "interrupted": "yellow"}


def _complete_scenario(context: typer.Context, incomplete: str) -> list[str]:
    from glob import escape, glob

    from netsim.scenario.files import bundled

    files = [name for name in glob(f"{escape(incomplete)}*") if name.endswith(".toml")]
    return [*bundled(sweeps=context.info_name == "sweep"), *files, *glob(f"{escape(incomplete)}*/")]


ScenarioName = Annotated[
    str,
    typer.Argument(
        metavar="SCENARIO",
        help="A TOML file, or a name from `netsim list`.",
        autocompletion=_complete_scenario,
    ),
]
Engine = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="zmq, discrete, array or sim.",
        autocompletion=lambda: ["zmq", "discrete", "array", "sim"],
    ),
]
Workers = Annotated[str | None, typer.Option(metavar="N", help="Processes on zmq: a number, or per-agent.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Change a dotted key, as in network.loss=5%. Repeatable."
    ),
]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where to write. Default: a new folder in runs/.")
]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]


@contextmanager
def _prints_to_stderr() -> Iterator[None]:
    """Moves the descriptor too, since workers inherit it."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)


@contextmanager
def guarded(as_json: bool = False) -> Iterator[None]:
    """Bad input or a failed write ends in one message. Under --json, others' prints go to stderr."""
    try:
        with _prints_to_stderr() if as_json else nullcontext():
            yield
    except KeyboardInterrupt:
        typer.echo("Interrupted.", err=True)
        raise typer.Exit(130) from None
    except BrokenPipeError:
        raise
    except (ScenarioError, OSError) as error:
        typer.echo(f"{typer.style('Error:', 'red', bold=True)} {error}", err=True)
        if as_json:
            _print_json({"error": str(error)})
        raise typer.Exit(2 if isinstance(error, ScenarioError) else 1) from None


def _load_core() -> None:
    """Imports make many objects and no garbage, so the collector is spared them, now and at exit."""
    if "netsim.api" not in sys.modules:
        gc.disable()
        import_module("netsim.api")
        gc.freeze()
        gc.enable()


def _print_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=2, default=str))


def overrides(assignments: list[str] | None) -> dict[str, Any]:
    from netsim.scenario.keys import parse_assignments

    return parse_assignments(assignments or [])


def _near(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def close(result: "netsim.Result", as_json: bool) -> None:
    """Print how a run ended, and exit with its code."""
    from netsim.output.terminal import closing_text
    from netsim.output.words import verdict

    if as_json:
        _print_json(result.summary | {"folder": result.folder})
    else:
        typer.secho(verdict(result.summary), fg=_COLOURS.get(result.summary["status"], "red"), bold=True)
        typer.echo(closing_text(result.summary))
        if result.folder:
            typer.echo(f"Report: {_near(result.folder / 'report.html')}")
    raise typer.Exit(result.exit_code)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"netsim {netsim.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version and exit.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    pass


@app.command()
def run(
    scenario: ScenarioName,
    engine: Engine = None,
    workers: Workers = None,
    assignments: Assignments = None,
    out: Out = None,
    quiet: Quiet = False,
    as_json: AsJson = False,
) -> None:
    """Run a scenario, and write its results and report to a folder.

    Exits with 0 if it converged or finished; 1 if it diverged, stalled, failed or missed [expect];
    2 on bad input; 130 if interrupted.
    """
    with guarded(as_json):
        _load_core()
        changes = overrides(assignments)
        result = netsim.run(
            scenario, out=out, engine=engine, workers=workers, set=changes, progress=not quiet
        )
    close(result, as_json)


@app.command()
def resume(
    folder: Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a run that was cut short.")],
    assignments: Assignments = None,
    quiet: Quiet = False,
    as_json: AsJson = False,
) -> None:
    """Go on with a run from its last checkpoint. --set may change [stop] and workers."""
    with guarded(as_json):
        _load_core()
        result = netsim.resume(folder, set=overrides(assignments), progress=not quiet)
    close(result, as_json)


@app.command()
def check(
    scenario: ScenarioName,
    engine: Engine = None,
    workers: Workers = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Validate a scenario, and show what would run."""
    with guarded(as_json):
        _load_core()
        from netsim.api import prepare
        from netsim.output.folder import strict_json
        from netsim.output.terminal import check_text, plan_figures

        plan = prepare(scenario, {"engine": engine, "workers": workers, "set": overrides(assignments)})
    if as_json:
        _print_json(strict_json(plan_figures(plan)))
    else:
        typer.echo(f"{check_text(plan)}\n{scenario} is ready to run.")


@app.command("list")
def list_names(
    group: Annotated[
        str | None,
        typer.Argument(help="Only scenarios, sweeps, methods, objectives, topologies, data or profiles."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List scenarios, methods, topologies, data sets and more."""
    with guarded(as_json):
        from netsim.catalogue import GROUPS
        from netsim.output.terminal import aligned

        if group and group.lower() not in GROUPS:
            raise ScenarioError(f"There is no list of {group!r}. {suggest(group, GROUPS)}")
        lists = {name: GROUPS[name]() for name in ([group.lower()] if group else GROUPS)}
    if as_json:
        _print_json(lists)
    else:
        typer.echo(
            "\n\n".join(
                f"{typer.style(n.capitalize(), bold=True)}\n{aligned(v)}" for n, v in lists.items() if v
            )
        )


@app.command()
def sweep(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SWEEP",
            help="A sweep file, or a name from `netsim list`.",
            autocompletion=_complete_scenario,
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: runs/NAME. Runs it holds are kept.")
    ] = None,
    jobs: Annotated[int | None, typer.Option(metavar="N", min=1, help="How many runs go at once.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")
    ] = None,
    assignments: Assignments = None,
) -> None:
    """Run a scenario over a grid of settings and seeds."""
    with guarded():
        _load_core()
        from netsim.sweep import run_sweep

        result = run_sweep(source, out, jobs, scheduler, overrides(assignments))
    raise typer.Exit(result.exit_code)


@app.command()
def report(
    folders: Annotated[list[Path], typer.Argument(metavar="RUN...", help="The folders of one or more runs.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Default: the run's folder, or for several a new one in runs/."),
    ] = None,
    formats: Annotated[
        list[str] | None,
        typer.Option(
            "--format", metavar="TYPE", help="Save the plots as pdf, svg or png. Default: all three."
        ),
    ] = None,
    labels: Annotated[
        list[str] | None, typer.Option("--label", metavar="TEXT", help="A name for each run, in order.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Rebuild a run's report or compare runs, and export the plots."""
    with guarded(as_json):
        from netsim.output.compare import report_on

        page = report_on(folders, out, formats or [], labels or [])
    if as_json:
        _print_json({"report": page.absolute(), "figures": page.absolute().with_name("figures")})
    else:
        typer.echo(f"Report:  {_near(page)}\nFigures: {_near(page.with_name('figures'))}")


@app.command()
def schema() -> None:
    """Print the JSON Schema of scenario files, for editors."""
    from netsim.scenario.reference import json_schema

    _print_json(json_schema())


def main() -> None:
    import netsim.cluster.commands  # noqa: F401  # It adds its commands to `app`.

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot show must not cost the user the summary.
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="netsim")
