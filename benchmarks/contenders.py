"""Who is timed: netsim, the NumPy loops and the peers."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import netsim
from job import Job, Timed
from workloads import Workload

HERE = Path(__file__).resolve().parent
PEER_ENVIRONMENTS = HERE / ".venv-peers"
PEER_TIME_LIMIT = 300

# mpirun listens on every interface and will not take loopback while there is another, so it gets a
# network namespace that has no other.
LOOPBACK_ONLY = ("unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
MPI_OPTIONS = (
    "--allow-run-as-root",  # of that namespace
    *("--mca", "pml", "ob1", "--mca", "btl", "self,sm"),  # shared memory
    # With more ranks than cores, one that spins while it waits takes the time of one that has work.
    *("--oversubscribe", "--bind-to", "none", "--mca", "mpi_yield_when_idle", "1"),
)


class Contender(Protocol):
    def run(self, workload: Workload) -> tuple[Job, Timed]:
        """One timed run: the work that was timed, and its result."""


@dataclass(frozen=True)
class Loop:
    loop: Callable[[Job], Timed]
    iterations: int

    def run(self, workload: Workload) -> tuple[Job, Timed]:
        job = workload.job(self.iterations)
        return job, self.loop(job)


@dataclass(frozen=True)
class Peer:
    name: str
    iterations: int
    packed: bool = False

    @property
    def programs(self) -> Path:
        return PEER_ENVIRONMENTS / self.name / "bin"

    def run(self, workload: Workload) -> tuple[Job, Timed]:
        job = replace(workload.job(self.iterations), packed=self.packed)
        with tempfile.TemporaryDirectory() as folder:
            job.save(Path(folder))
            return job, self._drive(job, Path(folder))

    def _drive(self, job: Job, folder: Path) -> Timed:
        driver, result = f"peers.run_{self.name.replace('-', '_')}", folder / "result.npz"
        command: list[str | Path] = [self.programs / "python", "-m", driver, folder, result]
        if self.name == "disropt":
            command = [
                *LOOPBACK_ONLY,
                self.programs / "mpirun",
                *MPI_OPTIONS,
                "-n",
                str(job.agents),
                *command,
            ]
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        done = subprocess.run(
            command, cwd=HERE, env=environment, capture_output=True, text=True, timeout=PEER_TIME_LIMIT
        )
        if done.returncode:
            sys.exit(f"{self.name} failed:\n{done.stdout}{done.stderr}")
        return Timed.load(result)


@dataclass(frozen=True)
class Netsim:
    engine: str
    iterations: int
    workers: int | str = 1

    def run(self, workload: Workload) -> tuple[Job, Timed]:
        job = workload.job(self.iterations)
        if not workload.vector_length:
            return job, self._timed(workload, self.iterations)
        # Measuring long vectors is dear, so a short run, which measures as often, is subtracted.
        # It is the faster of two, since a slow one would flatter netsim.
        lead_in = 2
        short = min((self._timed(workload, lead_in) for _ in range(2)), key=lambda timed: timed.seconds)
        long = self._timed(workload, lead_in + self.iterations)
        return replace(job, x0=short.x), Timed(long.seconds - short.seconds, long.x)

    def _timed(self, workload: Workload, iterations: int) -> Timed:
        scenario = workload.scenario(iterations, engine=self.engine, workers=self.workers)
        result = netsim.run(scenario, out=False)
        summary = result.summary
        if (summary["status"], summary["iterations"]) != ("finished", iterations):
            sys.exit(f"netsim's {self.engine} run did not do its {iterations} iterations:\n{summary}")
        return Timed(summary["wall_seconds"], result.x)
