"""Writes a Compose project: a container for the coordinator, which alone sees the data, and one a worker."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from netsim.api import prepare
from netsim.cluster.addresses import COORDINATOR_PORT
from netsim.cluster.bundle import copy_scenario, copy_source
from netsim.cluster.code import describe_code
from netsim.cluster.keys import COORDINATOR, name_of, write_keys
from netsim.errors import ScenarioError
from netsim.output import folder as files
from netsim.scenario.files import locate, short_name
from netsim.scenario.load import load_scenario, naming

UP = "docker compose up --exit-code-from coordinator"
_PARTS = ("compose.yaml", "inputs", "keys", "image")
_NOBODY = 65534


def write_project(
    source: str, folder: Path, workers: str | None, image: str | None, changes: Mapping[str, Any]
) -> int:
    """Returns how many workers it has."""
    if image is not None and not re.fullmatch(r"\w[\w.:/@-]*", image, re.ASCII):
        raise ScenarioError(f"--image: {image!r} is not an image's name. Give one such as netsim:latest.")
    files.refuse_if_taken(folder, _PARTS)
    if workers is None and "workers" not in load_scenario(source, changes).model_fields_set:
        workers = "per-agent"
    plan = prepare(source, {"engine": "zmq", "workers": workers, "set": changes})
    with naming(source):
        describe_code(plan)
    folder = files.make(folder, "").resolve()
    scenario = Path("inputs", f"{short_name(locate(source))}.toml")
    with TemporaryDirectory(prefix=".", dir=folder) as name:
        scratch = Path(name)
        (scratch / "inputs").mkdir()
        copy_scenario(plan, scratch / scenario)
        write_keys(scratch / "keys", plan.workers)
        if not os.getuid():
            # Workers never run as root. On the host, the folder's own mode keeps others out.
            for key in (scratch / "keys").glob("worker-*"):
                os.chown(key, _NOBODY, _NOBODY)
        project = _project(plan.workers, image or copy_source(scratch / "image"), folder / scenario)
        if not image:
            project["services"]["coordinator"]["build"] = "./image"
        # Compose would read $ as the start of a variable, wherever it stands.
        text = yaml.safe_dump(project, sort_keys=False, default_flow_style=None, width=10**6).replace(
            "$", "$$"
        )
        (scratch / "compose.yaml").write_text(
            f"# Written by `netsim compose`. Run it with:\n#   {UP}\n{text}"
        )
        (scratch / "keys" / ".gitignore").write_text("*\n")
        for part in os.listdir(scratch):
            (scratch / part).rename(folder / part)
    (folder / "runs").mkdir(exist_ok=True)
    return plan.workers


def _project(workers: int, image: str, scenario: Path) -> dict[str, Any]:
    user = f"{os.getuid()}:{os.getgid()}"

    def service(member: int, *command: str) -> dict[str, Any]:
        name = name_of(member)
        return {
            "image": image,
            "command": [*command, "--key", "/run/secrets/key", "--address", f"{name}:{COORDINATOR_PORT}"],
            "secrets": [{"source": name, "target": "key"}],
            "user": user if os.getuid() or member == COORDINATOR else f"{_NOBODY}:{_NOBODY}",
            "cap_drop": ["ALL"],
            # On a swarm, a name then stands for the container itself, with no load balancer between.
            "deploy": {"endpoint_mode": "dnsrr", "restart_policy": {"condition": "none"}},
        }

    coordinator = service(COORDINATOR, "coordinator", str(scenario))
    coordinator["deploy"]["placement"] = {"constraints": ["node.role == manager"]}
    coordinator["working_dir"] = "/netsim"
    coordinator["volumes"] = [
        # At the same path as on the host, so that the run folder's scenario.toml repeats the run there.
        {"type": "bind", "source": "./inputs", "target": str(scenario.parent), "read_only": True},
        {"type": "bind", "source": "./runs", "target": "/netsim/runs"},
    ]
    services = {"coordinator": coordinator}
    services |= {name_of(worker): service(worker, "worker", "coordinator") for worker in range(workers)}
    return {
        # Older engines' `docker stack deploy` needs it.
        "version": "3.8",
        "services": services,
        "networks": {"default": {"internal": True}},
        "secrets": {name: {"file": f"./keys/{name}.key"} for name in services},
    }
