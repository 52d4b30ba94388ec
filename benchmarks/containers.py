"""Rounds a second in containers, with and without CURVE, beside local processes.

Needs a Docker engine and Compose. Where no image can be pulled, give --base "$(docker/offline-base.sh)".
"""

import argparse
import json
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import tomli_w
import yaml

import netsim
from netsim.cluster.compose import write_project
from netsim.output.folder import read_run
from tables import print_table

ROOT = Path(__file__).parents[1]
IMAGE = "netsim:benchmark"
SCENARIO = {
    "topology": {"kind": "regular", "agents": 8, "degree": 4},
    "problem": {"data": "digits-binary", "l2": 1e-3},
    "method": {"name": "diging"},
    "stop": {"wall_time": "4s"},
    "measure": {"every": 50},
}
#: netsim has no switch that turns encryption off, so these containers replace it with ZeroMQ's PLAIN.
#: Their network is internal to the project.
WITHOUT_CURVE = """
from zmq.auth.thread import ThreadAuthenticator
from netsim.cli import main
from netsim.cluster.keys import Key

def guard(key, socket):
    authenticator = ThreadAuthenticator(socket.context)
    authenticator.start()
    authenticator.configure_plain(passwords={name: name for name in key.public})
    socket.plain_server = True
    return authenticator

def present(key, socket, member):
    socket.plain_username = socket.plain_password = key.public[key.member].encode()

Key.guard, Key.present = guard, present
main()
"""


def call(*command: str | Path, folder: Path = ROOT) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed.\n{done.stdout[-2000:]}{done.stderr[-2000:]}")


def rounds_a_second(folder: Path) -> float:
    first, last = read_run(folder).metrics[[0, -1]]
    return float((last["rounds"] - first["rounds"]) / (last["wall_seconds"] - first["wall_seconds"]))


def in_containers(scenario: Path, workers: int, curve: bool) -> float:
    folder = scenario.with_name(f"netsim-benchmark-{secrets.token_hex(4)}")
    write_project(str(scenario), folder, str(workers), IMAGE, {})
    if not curve:
        project = yaml.safe_load((folder / "compose.yaml").read_text())
        for service in project["services"].values():
            service["entrypoint"] = ["python", "-c", WITHOUT_CURVE]
        (folder / "compose.yaml").write_text(json.dumps(project))
    has_plugin = not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
    compose = ["docker", "compose"] if has_plugin else ["docker-compose"]
    try:
        call(*compose, "up", "--exit-code-from", "coordinator", folder=folder)
    finally:
        # An engine may fail to remove a network whose containers all left at once. The figure still stands.
        down = subprocess.run(
            [*compose, "down", "--volumes", "--timeout", "0"], cwd=folder, capture_output=True
        )
        if down.returncode:
            print(f"{folder.name} was not wholly removed: {down.stderr.decode()[-300:]}", file=sys.stderr)
    return rounds_a_second(next((folder / "runs").iterdir()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base", help="the base image. Default: the Dockerfile's")
    base = parser.parse_args().base
    call(
        "docker",
        "build",
        "-f",
        "docker/Dockerfile",
        "-t",
        IMAGE,
        *(["--build-arg", f"BASE={base}"] if base else []),
        ".",
    )
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        (scenario := Path(scratch, "diging.toml")).write_text(tomli_w.dumps(SCENARIO))
        for workers in (2, 8):
            netsim.run(scenario, workers=workers, out=(local := Path(scratch, f"local-{workers}")))
            rates = (
                rounds_a_second(local),
                *(in_containers(scenario, workers, curve) for curve in (False, True)),
            )
            rows.append([str(workers), *(f"{rate:,.0f}" for rate in rates)])
    print("Rounds a second: DIGing on digits-binary, 8 agents, 4-regular, no injected delay.\n")
    print_table(["workers", "local processes", "containers, no CURVE", "containers, CURVE"], rows)


if __name__ == "__main__":
    main()
