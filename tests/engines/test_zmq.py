"""What is particular to real time and real processes."""

import json
import os
import resource
import signal
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pytest
import tomli_w
from cluster_support import rows_in
from commands import Command, wait_for
from support import averaging, run, scenario
from threadpoolctl import threadpool_info

import netsim


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def scratch():
    """For a run's temporary files, and short enough for socket paths."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture
def launched(tmp_path, scratch, request):
    """`netsim run` on two workers, under way and with no end in sight."""
    source = scenario(iterations=10**9, engine="zmq", workers=2, network={"latency": "1ms"})
    (file := tmp_path / "long.toml").write_text(tomli_w.dumps(source | getattr(request, "param", {})))
    out = tmp_path / "out"
    launcher = Command(tmp_path / "log", "run", file, "--out", out, "--quiet", TMPDIR=str(scratch))
    family = []
    try:
        wait_for(lambda: rows_in(out) >= 2)
        (nursery,) = psutil.Process(launcher.pid).children()
        family = [nursery, *sorted(nursery.children(), key=lambda worker: worker.pid)]
        yield launcher, family, lambda: json.loads((out / "summary.json").read_text())
        wait_for(lambda: not any(map(is_alive, family)), seconds=10)
        assert not list(scratch.iterdir())
    finally:
        launcher.kill()
        for process in filter(is_alive, family):
            process.kill()


def test_ctrl_c_ends_the_run_and_leaves_nothing(launched):
    launcher, _, summary = launched
    os.killpg(launcher.pid, signal.SIGINT)
    launcher.ended(130)
    assert summary()["status"] == "interrupted"
    assert summary()["iterations"] >= 10


@pytest.mark.parametrize(
    ("victim", "named"), [(-1, "Worker 1 (agents 3 to 5) was killed"), (0, "parent process")]
)
def test_a_killed_worker_fails_the_run_and_leaves_nothing(launched, victim, named):
    launcher, family, summary = launched
    family[victim].kill()
    launcher.ended(1)
    assert summary()["status"] == "failed"
    assert named in summary()["message"]


def test_a_killed_launcher_leaves_nothing(launched):
    launcher, family, _ = launched
    assert len(family) == 3
    launcher.kill()


@pytest.mark.parametrize("launched", [{"sync": {"peer_timeout": "1s"}}], indirect=True)
def test_a_silent_worker_fails_the_run_after_the_peer_timeout(launched):
    launcher, family, summary = launched
    family[-1].suspend()
    launcher.ended(1)
    assert "silent for sync.peer_timeout" in summary()["message"]


@dataclass
class Probe(netsim.Method):
    """Sends the time, and keeps in x what it saw."""

    fail: bool = False
    busy: float = 0.0

    async def start(self, agent):
        threads = max(pool["num_threads"] for pool in threadpool_info())
        self.x = np.array([[1e9, os.getpid(), threads, len(agent.objective.shards.labels)]])

    async def iterate(self, agent):
        time.sleep(self.busy)
        sent = time.monotonic()
        # With two agents the flow is half the difference of their values.
        theirs = sent + 2 * (await agent.flow(t=np.array([[sent]])))[0, 0]
        self.x[0, 0] = min(self.x[0, 0], time.monotonic() - theirs)
        assert not self.fail


def probe(agents=2, iterations=30, workers="per-agent", method=None, **tables):
    source = scenario(agents, iterations, method={"name": Probe} | (method or {}), **tables)
    source["problem"] |= {"optimum": "unknown"}
    source["measure"] = {"every": iterations}
    return run(source, engine="zmq", workers=workers)


@pytest.mark.parametrize("workers", [1, "per-agent"])
def test_no_message_arrives_before_it_is_due(workers):
    result = probe(workers=workers, network={"latency": "3.3ms"})
    assert result.summary["status"] == "finished"
    assert result.x[:, 0].min() >= 0.0033 - 1e-6
    assert set(result.summary["lateness"]) >= {"p50_ms", "p99_ms", "max_ms", "within_1ms"}


@pytest.mark.parametrize(("workers", "processes"), [(1, 1), (2, 2), ("per-agent", 4)])
def test_agents_run_in_the_workers_with_their_own_rows_and_one_blas_thread(workers, processes):
    x = probe(4, 1, workers).x
    assert len(set(x[:, 1]) - {os.getpid()}) == processes
    assert x[:, 2:].tolist() == [[1, 20]] * 4


def test_a_run_leaves_no_process_descriptor_or_file(scratch, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    this = psutil.Process()
    probe(iterations=2)
    children, descriptors = set(this.children(recursive=True)), this.num_fds()
    for fail, status in ((False, "finished"), (True, "failed")):
        assert probe(iterations=2, method={"fail": fail}).summary["status"] == status
        assert set(this.children(recursive=True)) <= children
        assert this.num_fds() <= descriptors
        assert not list(scratch.iterdir())


def test_a_long_computation_is_not_taken_for_silence_or_a_stall():
    result = probe(iterations=1, method={"busy": 1.5}, sync={"peer_timeout": "1s"})
    assert result.summary["status"] == "finished"


def test_a_slow_host_is_blamed_for_the_pace_and_for_missed_deadlines():
    tables = {"network": {"latency": "1ms"}, "sync": {"deadline": "2ms"}}
    warnings = " ".join(probe(4, 10, 2, {"busy": 0.01}, **tables).summary["warnings"])
    assert "The host, not the scenario, set the pace" in warnings
    assert "The host, not the scenario, caused missed deadlines" in warnings


def test_a_scenario_that_sets_its_own_pace_gets_no_warning():
    summary = averaging(2, 3, network={"latency": "150ms"}, sync={"deadline": "300ms"}, engine="zmq")
    assert summary["warnings"] == []
    assert summary["messages"]["delivered"] == 6


@pytest.mark.parametrize(("policy", "status"), [("reconcile", "converged"), ("self", "finished")])
def test_under_a_real_deadline_reconcile_is_exact_and_self_is_not(policy, status):
    source = scenario(method={"name": "mudag"}, network={"latency": "1ms", "loss": "5%"})
    source |= {"sync": {"deadline": "4ms", "on_missing": policy}}
    source["stop"] = {"iterations": 2000 if policy == "reconcile" else 50, "suboptimality": 1e-10}
    summary = run(source, engine="zmq", workers=2).summary
    assert summary["status"] == status
    assert policy == "reconcile" or summary["suboptimality"] > 1e-7


def test_a_caller_may_have_many_files_open():
    async def script(run):
        await run.sleep("1ms")
        run.stop("Woken.")

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        for _ in range(1100):
            stack.enter_context(open(os.devnull))
        summary = run(scenario(2, 10**9), engine="zmq", script=script).summary
    assert summary["message"] == "Woken."
