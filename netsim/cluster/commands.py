"""The commands for runs across machines. Each imports what it needs when it runs."""

import os
import signal
import socket
import threading
from os.path import expanduser
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from netsim.cli import AsJson, Assignments, Out, Quiet, ScenarioName, app, close, guarded, overrides
from netsim.cluster.addresses import COORDINATOR_PORT, WAIT_SECONDS, Address, parse_address

if TYPE_CHECKING:
    from netsim.cluster.keys import Key

KeyFile = Annotated[
    Path,
    typer.Option(
        "--key", metavar="PATH", help="Its key, from `netsim keys`, or a folder in which to make one."
    ),
]
Wait = Annotated[
    float, typer.Option(metavar="SECONDS", min=0, help="How long to wait for the others to start.")
]


def _key_at(path: Path, coordinator: bool, wait: float) -> "Key":
    from netsim.cluster.key_swap import swap_keys
    from netsim.cluster.keys import read_key

    path = Path(expanduser(path))
    return swap_keys(path, coordinator, wait) if path.is_dir() else read_key(path, coordinator)


@app.command()
def compose(
    scenario: ScenarioName,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write compose.yaml and what it needs.")],
    workers: Annotated[
        str | None,
        typer.Option(
            metavar="N", help="Containers that share the agents. Default: the scenario's, or per-agent."
        ),
    ] = None,
    image: Annotated[
        str | None, typer.Option(metavar="NAME", help="An image that has netsim. Default: build one.")
    ] = None,
    assignments: Assignments = None,
) -> None:
    """Write a Docker Compose project that runs a scenario in containers."""
    with guarded():
        import shlex

        from netsim.cluster.compose import UP, write_project

        out = Path(expanduser(out))
        count = write_project(scenario, out, workers, image, overrides(assignments))
    typer.echo(
        f"Wrote {out / 'compose.yaml'}: a coordinator and {count} worker{'s' * (count > 1)}. To run it:"
    )
    typer.echo(f"  cd {shlex.quote(str(out.absolute()))} && {UP}")


@app.command()
def keys(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write them.")],
    workers: Annotated[int, typer.Option(metavar="N", min=1, max=1000, help="How many workers the run has.")],
) -> None:
    """Make the keys for a run across machines: one for the coordinator, and one for each worker."""
    with guarded():
        from netsim.cluster.keys import write_keys

        write_keys(Path(expanduser(folder)), workers)
    typer.echo(f"Wrote coordinator.key and worker-0.key to worker-{workers - 1}.key in {folder}.")


@app.command()
def coordinator(
    scenario: ScenarioName,
    key: KeyFile,
    address: Annotated[
        str | None,
        typer.Option(
            metavar="HOST[:PORT]",
            help=f"Where workers reach it. Default: this machine's name, port {COORDINATOR_PORT}.",
        ),
    ] = None,
    wait: Wait = WAIT_SECONDS,
    assignments: Assignments = None,
    out: Out = None,
    quiet: Quiet = False,
    as_json: AsJson = False,
) -> None:
    """Run a scenario on workers that are started elsewhere. It ends and exits as `netsim run` does."""
    with guarded(as_json):
        from netsim.api import Options, run_source
        from netsim.cluster.gathering import Gathering

        changes = overrides(assignments)
        here = parse_address(address, "--address", COORDINATOR_PORT) if address else None
        own = _key_at(key, True, wait)
        gathering = Gathering(own, here or Address(socket.gethostname(), COORDINATOR_PORT), wait)
        typer.echo(f"Coordinator: listening at {gathering.address}, for {own.workers} workers.", err=True)
        options = Options(out=out, engine="zmq", workers=own.workers, set=changes, progress=not quiet)
        code, text = 1, "failed. The coordinator could not run the scenario; its own output says why."
        try:
            result = run_source(scenario, options, threading.Event(), gathering.run)
            code, text = result.exit_code, f"{result.summary['status']}. {result.summary['message']}"
        finally:
            # Compose stops every container once a worker has exited, which must not change this one's code.
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            gathering.dismiss(code, text)
    close(result, as_json)


@app.command()
def worker(
    coordinator: Annotated[str, typer.Argument(metavar="HOST[:PORT]", help="The coordinator's address.")],
    key: KeyFile,
    address: Annotated[
        str | None,
        typer.Option(
            metavar="HOST[:PORT]",
            help="Where the others reach it. Default: this machine's name, a free port.",
        ),
    ] = None,
    wait: Wait = WAIT_SECONDS,
) -> None:
    """Host some of a coordinator's agents. It exits with the run's code, or with 1 if it is left alone."""
    with guarded():
        if not {"OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"} & os.environ.keys():
            # One BLAS thread, as in every run, unless the user chooses otherwise.
            os.environ.setdefault("OMP_NUM_THREADS", "1")
        from netsim.cluster.worker import RemoteWorker

        there = parse_address(coordinator, "the coordinator's address", COORDINATOR_PORT)
        here = Address(there.host if there.is_loopback else socket.gethostname(), 0)
        here = parse_address(address, "--address", 0) if address else here
        process = RemoteWorker(_key_at(key, False, wait), there, here, wait)
    process.serve()
