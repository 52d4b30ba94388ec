"""The coordinator and worker commands, as processes on the loopback address."""

import os
import re
import signal
import socket
import time
from contextlib import suppress

import numpy as np
import pytest
from cluster_support import (
    WITH_DEADLINE,
    assert_matches_discrete,
    assert_taken_back,
    results_in,
    rows_in,
    wait_for_rows,
    write_scenario,
)
from commands import Command

from netsim.cluster.keys import write_keys
from netsim.output.folder import read_run

OWN_CODE = """
from dataclasses import dataclass
import netsim
from halving import half

class Squares(netsim.Objective):
    def loss(self, x, features, labels):
        return half(((features @ x - labels) ** 2).mean())

    def loss_gradient(self, x, features, labels):
        return features.T @ (features @ x - labels) / len(labels)

@dataclass
class Descent(netsim.Method):
    step: float = 1.0

    async def iterate(self, agent):
        self.x = await agent.mix(x=self.x) - half(self.step) * agent.gradient(self.x)
"""
ENDLESS = {
    "topology": {"kind": "ring", "agents": 4},
    "problem": {"l2": 0.1},
    "method": {"name": "nids"},
    "network": {"latency": "10ms"},
    "stop": {"wall_time": "60s"},
    "measure": {"every": 1},
}


class Run:
    def __init__(self, folder):
        self.folder, self.out, self.commands = folder, folder / "run", []
        self.address = "127.0.0.1:0"

    def prepare(self, workers, *tables):
        write_keys(self.folder / "keys", workers)
        self.scenario = write_scenario(self.folder / "scenario.toml", *tables)

    def choose_address(self):
        """For workers that start before their coordinator."""
        # Below the ports that the system hands out, which another process could get meanwhile.
        for port in range(20_000 + os.getpid() % 1000 * 10, 32_000):
            with suppress(OSError), socket.create_server(("127.0.0.1", port)):
                self.address = f"127.0.0.1:{port}"
                return

    def _start(self, *arguments, skew=0):
        log = self.folder / f"{len(self.commands)}.log"
        self.commands.append(Command(log, *arguments, skew=skew, TMPDIR=str(self.folder)))
        return self.commands[-1]

    def coordinator(self, *options):
        where = "--key", self.folder / "keys" / "coordinator.key", "--address", self.address
        command = self._start("coordinator", self.scenario, *where, "--out", self.out, *options)
        self.address = re.search(r"listening at (\S+),", command.says("listening"))[1]
        return command

    def worker(self, number, *options, keys="keys", skew=0):
        key = self.folder / keys / f"worker-{number}.key"
        return self._start("worker", self.address, "--key", key, *options, skew=skew)

    def wait_for_rows(self, more):
        wait_for_rows(self.out, more)


@pytest.fixture
def run(tmp_path):
    yield (run := Run(tmp_path))
    for command in run.commands:
        command.kill()


def test_own_code_matches_discrete_whatever_the_clocks_and_the_order_of_starts(run):
    (run.folder / "own.py").write_text(OWN_CODE)
    (run.folder / "halving.py").write_text("def half(value):\n    return value / 2\n")
    run.prepare(
        3,
        {
            "topology": {"kind": "regular", "agents": 6, "degree": 3},
            "problem": {"objective": "own.py:Squares", "l2": 0.1},
            "method": {"name": "own.py:Descent", "step": 0.1},
            "network": {"latency": "5ms", "loss": "10%", "duplicate": "5%", "corrupt": "5%"},
            "sync": {"barrier": "global", "every": 5, "barrier_latency": "5ms"},
            "stop": {"iterations": 20},
        },
    )
    hour = 3600 * 10**9
    run.choose_address()
    workers = [run.worker(0, skew=hour), run.worker(2, skew=-hour)]
    workers[0].says("listening")
    coordinator = run.coordinator()
    workers.append(run.worker(1))
    coordinator.ended(0)
    assert all("finished" in worker.ended(0) for worker in workers)
    summary = assert_matches_discrete(run.scenario, run.out)
    assert 20 * 0.005 < summary["network_seconds"] < 30
    assert not any(summary["transport"].values())


def test_a_killed_worker_is_taken_back_under_a_deadline(run):
    run.prepare(3, WITH_DEADLINE, {"network": {"duplicate": "20%", "corrupt": "10%"}})
    coordinator, workers = run.coordinator(), [run.worker(number) for number in range(3)]
    run.wait_for_rows(3)
    workers[1].kill()
    workers[1] = run.worker(1)
    coordinator.ended(0)
    assert all("converged" in worker.ended(0) for worker in workers)
    assert_taken_back(run.out, restarts=1)
    metrics = read_run(run.out).metrics
    assert all((np.diff(metrics[column]) >= 0).all() for column in ("messages", "bytes", "gradients"))


def test_an_agent_that_has_left_keeps_its_last_iterate_when_its_worker_is_restarted(run):
    leaves = {"events": [{"at_iteration": 5, "leave": [5]}], "problem": {"x0": 7.0}}
    run.prepare(2, WITH_DEADLINE, leaves, {"stop": {"iterations": 10**6}})
    coordinator, workers = run.coordinator(), [run.worker(0), run.worker(1)]
    run.wait_for_rows(4)
    workers[1].kill()
    workers[1] = run.worker(1)
    workers[1].says("has its data")
    run.wait_for_rows(10)
    coordinator.terminate()
    for process in (coordinator, *workers):
        process.ended(130)
    summary, x = results_in(run.out)
    assert summary["transport"]["restarts"] == 1
    assert (x[5] != 7).all()


def test_without_a_deadline_a_restart_fails_the_run_and_keeps_the_metrics(run):
    run.prepare(2, ENDLESS)
    coordinator, workers = run.coordinator(), [run.worker(0), run.worker(1)]
    run.wait_for_rows(3)
    workers[1].kill()
    workers[1] = run.worker(1)
    for process in (coordinator, *workers):
        assert "Worker 1 (agents 2 to 3) was restarted" in process.ended(1)
    summary, _ = results_in(run.out)
    assert summary["status"] == "failed"
    assert summary["iterations"] == rows_in(run.out) - 1 >= 2


def test_workers_exit_when_the_coordinator_falls_silent(run):
    run.prepare(2, ENDLESS, {"sync": {"peer_timeout": "1s"}})
    coordinator, workers = run.coordinator(), [run.worker(0), run.worker(1)]
    run.wait_for_rows(3)
    os.kill(coordinator.pid, signal.SIGSTOP)
    stopped = time.monotonic()
    assert all("has been silent for sync.peer_timeout, 1 s" in worker.ended(1) for worker in workers)
    assert time.monotonic() - stopped < 1 + 5
    assert len(read_run(run.out).metrics) >= 3


def test_a_stall_is_found_across_processes(run):
    run.prepare(2, ENDLESS, {"events": [{"at_iteration": 3, "partition": [[0, 1]]}]})
    processes = [run.coordinator(), run.worker(0), run.worker(1)]
    assert all("No message can arrive any more" in process.ended(1) for process in processes)
    assert results_in(run.out)[0]["status"] == "stalled"


def test_a_worker_with_another_runs_key_is_never_admitted(run):
    run.prepare(1, ENDLESS)
    write_keys(run.folder / "other", 1)
    run.choose_address()
    patient, impatient = run.worker(0, keys="other"), run.worker(0, "--wait", 0.5, keys="other")
    patient.says("listening")
    coordinator = run.coordinator("--wait", 1)
    assert "key is from the same set" in impatient.ended(1)
    assert "these workers did not start: 0 (agents 0 to 3)" in coordinator.ended(1)
    assert results_in(run.out)[0]["transport"]["refused_clients"] > 0
