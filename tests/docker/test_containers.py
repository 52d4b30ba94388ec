"""Runs in real containers, with real faults."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest
import yaml
from cluster_support import (
    WITH_DEADLINE,
    assert_matches_discrete,
    assert_taken_back,
    results_in,
    rows_in,
    write_scenario,
)
from commands import wait_for

from netsim.cluster.keys import write_keys
from netsim.output.folder import read_run

pytestmark = pytest.mark.docker

ROOT = Path(__file__).parents[2]
MUDAG = {
    "topology": {"kind": "regular", "agents": 8, "degree": 4},
    "problem": {"data": "digits-binary", "l2": 1e-2},
    "method": {"name": "mudag"},
    "network": {"latency": "5ms", "jitter": "2ms", "loss": "5%"},
    "stop": {"iterations": 100},
    "measure": {"every": 2},
}
#: Slow enough that its iterates still move at the end, so a lost or repeated message would show.
LONG = {"method": {"name": "nids"}, "problem": {"l2": 1e-4}, "network": {"latency": "10ms"}}
#: What docs/docker.md allows past `sync.peer_timeout`.
EXIT_SECONDS = 10
SWAP = """
from pathlib import Path
from netsim.cluster.key_swap import swap_keys
swap_keys(Path("/keys/worker-1"), False, 60)
"""
KEYLESS_CLIENT = """
import sys, time, zmq
context = zmq.Context()
context.linger = 0
for host in sys.argv[1:]:
    with context.socket(zmq.PUSH) as client:
        client.connect(f"tcp://{host}:7400")
        client.send(bytes(100))
        time.sleep(0.3)
"""


def test_eight_containers_match_discrete(engine, project, image):
    """As a user does it: the project builds its own image, and one command runs it."""
    project.write([MUDAG])
    built = yaml.safe_load((project.folder / "compose.yaml").read_text())["services"]["coordinator"]["image"]
    project.compose("build", "--build-arg", f"BASE={engine.base}")
    try:
        project.compose("up", "--no-build", "--exit-code-from", "coordinator")
        summary = assert_matches_discrete(project.scenario, project.runs)
        assert summary["workers"] == 8
        assert summary["messages"]["lost"] > 0
        assert summary["network_seconds"] > summary["rounds"] * 0.003

        for service, container in project.containers().items():
            details = engine.inspect(container)
            assert not any(details["NetworkSettings"]["Ports"].values())
            if service != "coordinator":
                mounts = {mount["Destination"]: mount["RW"] for mount in details["Mounts"]}
                assert mounts == {f"/keys/{service}": True, "/keys/coordinator": False}
                assert details["Config"]["User"] == "65534:65534"
        find = "/opt", "/src", "-name", "*.key"
        assert engine.docker("run", "--rm", "--network", "none", "--entrypoint", "find", built, *find) == ""
    finally:
        project.compose("down", "--volumes", "--timeout", 0)
        engine.docker("rmi", built)


def test_each_up_has_new_keys_and_a_container_reads_only_its_own_secret(engine, project, image):
    project.write([MUDAG, LONG, {"stop": {"iterations": 10**6}}], "--workers", 2, "--image", image)
    secrets = []
    for _ in range(2):
        project.start()
        for service in (containers := project.containers()):
            secrets.append(project.run_inside(service, "cat", f"/keys/{service}/secret").stdout)
            everything = project.run_inside(service, "sh", "-c", "cat /keys/*/secret", check=False)
            assert everything.stdout == secrets[-1]
        engine.docker("kill", "--signal", "TERM", containers["coordinator"])
        assert set(project.exit_codes().values()) == {130}
    assert len(set(secrets)) == 6
    kept = b"".join(file.read_bytes() for file in project.folder.rglob("*") if file.is_file())
    assert not any(secret.encode() in kept for secret in secrets)


def test_an_ordinary_users_project_exits_with_the_runs_code_and_is_theirs(engine, project, image):
    """The image's netsim writes the project, as that user."""
    home = project.scenario.parent
    write_scenario(project.scenario, MUDAG, {"method": {"name": "diging", "step": 1e6}})
    os.chown(home, 1234, 2345)
    as_user = "run", "--rm", "--network", "none", "--user", "1234:2345", "--volume", f"{home}:{home}", image
    engine.docker(
        *as_user, "compose", project.scenario, "--out", project.folder, "--workers", 2, "--image", image
    )
    assert project.compose("up", "--no-build", "--exit-code-from", "coordinator", check=False).returncode == 1
    assert results_in(project.runs)[0]["status"] == "diverged"
    assert {(path.stat().st_uid, path.stat().st_gid) for path in project.runs.rglob("*")} == {(1234, 2345)}


def test_pause_disconnect_and_packet_loss_change_nothing(engine, project, image):
    project.write([MUDAG, LONG, {"stop": {"iterations": 700}}], "--workers", 4, "--image", image)
    project.start()
    containers = project.containers()

    def address_of(container):
        return engine.inspect(container)["NetworkSettings"]["Networks"][project.network]["IPAddress"]

    def stands_still_for(seconds):
        time.sleep(1)
        rows = rows_in(project.runs)
        time.sleep(seconds - 1)
        return rows_in(project.runs) == rows

    def nft(container, script):
        """In that container's network namespace alone."""
        inside = "--network", f"container:{container}", "--cap-add", "NET_ADMIN"
        return engine.docker("run", "--rm", *inside, engine.base, "nft", script)

    engine.docker("pause", containers["worker-1"])
    assert stands_still_for(5)
    engine.docker("unpause", containers["worker-1"])
    project.wait_for_rows(5)

    # Another container takes its address meanwhile, so the others must find it by name again.
    before = address_of(containers["worker-2"])
    engine.docker("network", "disconnect", project.network, containers["worker-2"])
    project.run_beside(engine.base, "sleep", "infinity")
    assert stands_still_for(5)
    engine.docker("network", "connect", "--alias", "worker-2", project.network, containers["worker-2"])
    assert address_of(containers["worker-2"]) != before
    project.wait_for_rows(5)

    lossy, chain = containers["worker-3"], "ip faults input"
    nft(
        lossy,
        f"add table ip faults; add chain {chain} {{ type filter hook input priority 0; }}; "
        f"add rule {chain} meta l4proto tcp numgen random mod 100 < 10 counter drop",
    )
    project.wait_for_rows(10)
    assert "counter packets 0 " not in nft(lossy, "list table ip faults")
    nft(lossy, f"add rule {chain} ip saddr {address_of(containers['worker-0'])} drop")
    assert stands_still_for(6)
    nft(lossy, "delete table ip faults")

    assert set(project.exit_codes().values()) == {0}
    transport = assert_matches_discrete(project.scenario, project.runs)["transport"]
    assert transport["recoveries"] >= 2
    assert transport["resent_frames"] > 0


def test_a_killed_container_is_taken_back_under_a_deadline(engine, project, image):
    project.write([WITH_DEADLINE, {"sync": {"deadline": "40ms"}}], "--image", image)
    project.start()
    victim = project.containers()["worker-2"]
    engine.docker("kill", victim)
    project.wait_for_rows(10)
    engine.docker("start", victim)
    assert set(project.exit_codes().values()) == {0}
    assert_taken_back(project.runs, restarts=1)


@pytest.mark.parametrize("victim", ["worker-1", "coordinator"])
def test_every_container_exits_when_one_never_returns(engine, project, image, victim):
    endless = {"sync": {"deadline": "40ms", "peer_timeout": "4s"}, "stop": {"iterations": 10**6}}
    project.write([MUDAG, LONG, endless], "--workers", 3, "--image", image)
    project.start()
    engine.docker("kill", project.containers()[victim])
    killed, rows = time.monotonic(), rows_in(project.runs)
    codes = project.exit_codes()
    assert time.monotonic() - killed < 4 + EXIT_SECONDS
    assert codes.pop(victim) == 137
    assert set(codes.values()) == {1}
    who = "The coordinator at coordinator:7400" if victim == "coordinator" else "Worker 1 (agents 2 to 4)"
    assert all(f"{who} has been silent for sync.peer_timeout" in project.log(service) for service in codes)
    run = read_run(next(project.runs.iterdir()))
    assert len(run.metrics) >= rows
    assert run.summary["status"] == ("unfinished" if victim == "coordinator" else "failed")


def test_clients_without_the_key_neither_join_nor_affect_the_run(engine, project, image, tmp_path):
    project.write([MUDAG, LONG], "--workers", 2, "--image", image)
    # Worker 1's place is open. One stranger has another run's key, and one also knows this run's public keys.
    project.compose("up", "--detach", "coordinator", "worker-0")
    swap = "--volume", f"{project.name}_worker-1:/keys/worker-1", "--entrypoint", "python", image, "-c", SWAP
    swapper = project.run_beside("--volume", f"{project.name}_coordinator:/keys/coordinator:ro", *swap)
    assert engine.docker("wait", swapper) == "0"
    members = project.run_inside("worker-0", "cat", "/keys/coordinator/members").stdout.split()
    write_keys(wrong := tmp_path / "wrong", 2)
    informed = json.loads((wrong / "worker-1.key").read_text())
    informed["public"][::2] = members[::2]
    (wrong / "informed.key").write_text(json.dumps(informed))
    wait_for(lambda: all("listening" in project.log(service) for service in project.containers()))

    def start_strangers():
        mounted = "--user", 0, "--volume", f"{wrong}:/keys:ro", image, "worker", "coordinator", "--wait", 2
        workers = [
            project.run_beside(*mounted, "--key", f"/keys/{key}.key") for key in ("worker-1", "informed")
        ]
        targets = "coordinator", "worker-0"
        return *workers, project.run_beside("--entrypoint", "python", image, "-c", KEYLESS_CLIENT, *targets)

    assert engine.docker("wait", *start_strangers()).split() == ["1", "1", "0"]
    assert rows_in(project.runs) == 0
    assert "has its data" not in project.log("worker-0")

    # And again in mid-run, which a pause holds open for them.
    project.start()
    engine.docker("pause", held := project.containers()["worker-1"])
    assert engine.docker("wait", *start_strangers()).split() == ["1", "1", "0"]
    engine.docker("unpause", held)
    assert set(project.exit_codes().values()) == {0}
    transport = assert_matches_discrete(project.scenario, project.runs)["transport"]
    assert transport["refused_clients"] >= 6
    assert transport["malformed_frames"] == transport["restarts"] == 0


def test_the_demo_leaves_a_run_that_belongs_to_the_folders_owner(engine, project, image):
    checkout = project.folder
    checkout.mkdir()
    for name in ("docker", "netsim", "agents", "scenarios"):
        shutil.copytree(ROOT / name, checkout / name, symlinks=True, ignore=shutil.ignore_patterns("runs"))
    for name in ("pyproject.toml", "README.md", ".dockerignore"):
        shutil.copy(ROOT / name, checkout)
    project.folder = checkout / "docker"
    os.chown(project.folder, 1234, 2345)
    project.compose("build", "--build-arg", f"BASE={engine.base}")
    try:
        project.compose("up", "--no-build", "--exit-code-from", "coordinator")
        assert assert_matches_discrete("quickstart", project.runs)["status"] == "converged"
        assert {(path.stat().st_uid, path.stat().st_gid) for path in project.runs.rglob("*")} == {
            (1234, 2345)
        }
        assert not list(checkout.rglob("*.key"))
        assert engine.inspect("netsim:demo")["Config"]["User"] == "65534:65534"
    finally:
        project.compose("down", "--volumes", "--timeout", 0)
        engine.docker("rmi", "netsim:demo")


@pytest.fixture
def swarm(engine):
    if engine.docker("info", "--format", "{{.Swarm.LocalNodeState}}") != "inactive":
        pytest.skip("the engine is already in a swarm, which is not this test's to use")
    before = set(engine.docker("network", "ls", "--format", "{{.Name}}").split())
    engine.docker("swarm", "init", "--advertise-addr", "127.0.0.1", "--listen-addr", "127.0.0.1:2377")
    yield
    engine.docker("swarm", "leave", "--force")
    if "docker_gwbridge" not in before:
        engine.docker("network", "rm", "docker_gwbridge")


def test_the_same_project_deploys_as_a_stack(engine, project, image, swarm):
    project.write([MUDAG], "--workers", 3, "--image", image)

    def states():
        listed = engine.docker("stack", "ps", project.name, "--format", "{{.CurrentState}}", check=False)
        return [line.split()[0] for line in listed.splitlines()]

    try:
        write_keys(project.folder / "keys", 3)
        deploy = "stack", "deploy", "--resolve-image", "never", "--compose-file", "stack.yaml"
        engine.docker(*deploy, project.name, cwd=project.folder)
        shutil.rmtree(project.folder / "keys")
        wait_for(lambda: sum(state in ("Complete", "Failed", "Rejected") for state in states()) == 4)
        assert states() == ["Complete"] * 4
        assert_matches_discrete(project.scenario, project.runs)
    finally:
        engine.docker("stack", "rm", project.name)
        ours = f"label=com.docker.stack.namespace={project.name}"
        wait_for(lambda: not engine.docker("ps", "--all", "--quiet", "--filter", ours))
