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
from netsim.cluster.keys import COORDINATOR, name_of
from netsim.errors import ScenarioError
from netsim.output import folder as files
from netsim.scenario.files import locate, short_name
from netsim.scenario.load import load_scenario, naming

UP = "docker compose up --exit-code-from coordinator"
_COORDINATOR = name_of(COORDINATOR)
_PARTS = ("compose.yaml", "stack.yaml", "inputs", "image")
_NOBODY = 65534
#: In memory, and so emptied once every container that mounts it has stopped.
_KEY_VOLUME = {"driver_opts": {"type": "tmpfs", "device": "tmpfs", "o": "size=1m,mode=1777"}}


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
        tag = image or copy_source(scratch / "image")
        project = _with_own_keys(_services(plan.workers, tag, folder / scenario))
        if not image:
            project["services"]["coordinator"]["build"] = "./image"
        _write(scratch / "compose.yaml", project, UP)
        _write(
            scratch / "stack.yaml",
            _with_secrets(_services(plan.workers, tag, folder / scenario)),
            f"netsim keys keys --workers {plan.workers}",
            "docker stack deploy --compose-file stack.yaml NAME",
            "rm -r keys",
        )
        for part in os.listdir(scratch):
            (scratch / part).rename(folder / part)
    (folder / "runs").mkdir(exist_ok=True)
    return plan.workers


def _write(file: Path, project: dict[str, Any], *commands: str) -> None:
    text = yaml.safe_dump(project, sort_keys=False, default_flow_style=None, width=10**6)
    heading = "".join(f"#   {command}\n" for command in commands)
    # Compose would read $ as the start of a variable, wherever it stands.
    file.write_text(f"# Written by `netsim compose`. Run it with:\n{heading}{text.replace('$', '$$')}")


def _services(workers: int, image: str, scenario: Path) -> dict[str, Any]:
    """All but their keys."""

    def service(name: str, user: str, *command: str) -> dict[str, Any]:
        address = "--address", f"{name}:{COORDINATOR_PORT}"
        return {"image": image, "command": [*command, *address], "user": user, "cap_drop": ["ALL"]}

    coordinator = service(_COORDINATOR, f"{os.getuid()}:{os.getgid()}", "coordinator", str(scenario))
    coordinator["working_dir"] = "/netsim"
    coordinator["volumes"] = [
        # At the same path as on the host, so that the run folder's scenario.toml repeats the run there.
        {"type": "bind", "source": "./inputs", "target": str(scenario.parent), "read_only": True},
        {"type": "bind", "source": "./runs", "target": "/netsim/runs"},
    ]
    # As another user than the coordinator, so that neither can read the other's secret.
    worker = _NOBODY - (os.getuid() == _NOBODY)
    return {_COORDINATOR: coordinator} | {
        name: service(name, f"{worker}:{worker}", "worker", _COORDINATOR)
        for name in map(name_of, range(workers))
    }


def _with_own_keys(services: dict[str, Any]) -> dict[str, Any]:
    """For one machine: at each `up`, the containers make keys and swap them through volumes."""
    for name, service in services.items():
        others = [other for other in services if other != name] if name == _COORDINATOR else [_COORDINATOR]
        service["command"] += ["--key", f"/keys/{name}"]
        service.setdefault("volumes", []).append(f"{name}:/keys/{name}")
        service["volumes"] += [f"{other}:/keys/{other}:ro" for other in others]
    return {
        "services": services,
        "networks": {"default": {"internal": True}},
        "volumes": dict.fromkeys(services, _KEY_VOLUME),
    }


def _with_secrets(services: dict[str, Any]) -> dict[str, Any]:
    """For a swarm, whose machines share no volume."""
    for name, service in services.items():
        service["command"] += ["--key", "/run/secrets/key"]
        owner = service["user"].partition(":")[0]
        service["secrets"] = [{"source": name, "target": "key", "uid": owner, "mode": 0o400}]
        # A name then stands for the container itself, with no load balancer between.
        service["deploy"] = {"endpoint_mode": "dnsrr", "restart_policy": {"condition": "none"}}
    services[_COORDINATOR]["deploy"]["placement"] = {"constraints": ["node.role == manager"]}
    return {
        "version": "3.8",
        "services": services,
        "networks": {"default": {"internal": True}},
        "secrets": {name: {"file": f"./keys/{name}.key"} for name in services},
    }
