"""Runs a plan on local worker processes, over sockets in a private folder, and leaves nothing behind."""

import io
import marshal
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle
import zmq

from netsim.engines.zmq.descriptors import reserve_descriptors
from netsim.engines.zmq.session import Session
from netsim.engines.zmq.wire import Inlet, Outlet, PullInlet, PushOutlet, open_context
from netsim.machine import usable_cores
from netsim.method import parameters_of
from netsim.observer.observer import Observer
from netsim.observer.trace import Trace
from netsim.plan import Plan
from netsim.units import SECOND

#: A socket's path holds about 100 bytes.
_LONGEST_FOLDER = 60
#: Multiplications in one local gradient, past which BLAS gains from several threads.
_THREADED_WORK = 10**7
_THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "BLIS")
#: The least time that workers get to start, whatever `peer_timeout` is.
_START_SECONDS = 60
_REPORT_BACKLOG = 16


class LocalSession(Session):
    def __init__(
        self,
        plan: Plan,
        observer: Observer,
        trace: Trace | None,
        inlet: Inlet,
        context: "zmq.Context[zmq.Socket[bytes]]",
        nursery: "subprocess.Popen[bytes]",
        obituary: int,
    ) -> None:
        super().__init__(plan, observer, trace, inlet)
        self._context, self._nursery, self._obituary = context, nursery, obituary

    def _on_hello(self, worker: int, endpoint: str) -> None:
        self._endpoints[worker] = endpoint

    def _connect(self, worker: int) -> Outlet:
        return PushOutlet(self._context, self._endpoints[worker])

    def _look_for_deaths(self) -> None:
        if self._nursery.poll() is None:
            return
        try:
            worker, code = map(int, os.read(self._obituary, 64).split())
        except (BlockingIOError, ValueError):
            self.fail("The workers' parent process died.")
        else:
            how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
            self.fail(f"Worker {self.describe(worker)} {how}.")


def run(plan: Plan, observer: Observer, trace: Trace | None) -> None:
    try:
        reserve_descriptors(plan.workers)
    except OSError as error:
        observer.end("failed", str(error))
        return
    with ExitStack() as stack:
        short = len(tempfile.gettempdirb()) < _LONGEST_FOLDER
        folder = tempfile.mkdtemp(prefix="netsim-", dir=None if short else "/tmp")
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        context = open_context(plan.workers)
        stack.callback(context.destroy)
        inlet = PullInlet(
            context.socket(zmq.PULL), f"ipc://{folder}/coordinator", most_frames=_REPORT_BACKLOG
        )
        session = LocalSession(
            plan, observer, trace, inlet, context, *stack.enter_context(_nursery(plan, folder))
        )
        seconds = max(_START_SECONDS, plan.scenario.sync.peer_timeout / SECOND)
        if session.shake_hands(seconds, 10 * seconds):
            # Connections outlive their paths, so from here on not even a kill of every process leaves one.
            shutil.rmtree(folder)
            session.run()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # cloudpickle drops the file's name from code, and a user's traceback needs it.
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


def _job(plan: Plan, crowded: bool) -> tuple[bytes, list[str]]:
    """What makes the method and the objective, and the folders that their code may import from.

    A user's class may live in a notebook or an unguarded script, so it goes by value: down a pipe to
    this process's own child, never over a socket.
    """
    kinds = type(plan.method), plan.problem.objective_class
    users = {
        sys.modules.get(kind.__module__) for kind in kinds if not kind.__module__.startswith("netsim_agents")
    }
    modules = [module for module in users if module]
    job = {
        "make_method": partial(kinds[0], **parameters_of(plan.method)),
        "make_objective": partial(kinds[1], **plan.problem.options),
        "crowded": crowded,
    }
    with ExitStack() as stack:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        homes = [str(Path(file).parent) for module in modules if (file := getattr(module, "__file__", None))]
        _Pickler(pickled := io.BytesIO()).dump(job)
        return pickled.getvalue(), homes


@contextmanager
def _nursery(plan: Plan, folder: str) -> Iterator[tuple["subprocess.Popen[bytes]", int]]:
    cores = usable_cores()
    job, homes = _job(plan, crowded=plan.workers > cores)
    threads = (
        max(1, cores // plan.workers) if plan.problem.rows * plan.problem.dimension > _THREADED_WORK else 1
    )
    environment = {
        **os.environ,
        **{f"{library}_NUM_THREADS": str(threads) for library in _THREAD_VARIABLES},
        "VECLIB_MAXIMUM_THREADS": str(threads),
        "PYTHONPATH": os.pathsep.join([entry or os.getcwd() for entry in sys.path] + homes),
        # glibc would hand each large message's memory back, and fault it in again for the next.
        "MALLOC_MMAP_THRESHOLD_": str(2**25),
        "MALLOC_TRIM_THRESHOLD_": str(2**28),
    }
    obituary, writer = os.pipe()
    os.set_blocking(obituary, False)
    command = [
        sys.executable,
        "-P",
        "-u",
        "-m",
        "netsim.engines.zmq.nursery",
        folder,
        str(plan.workers),
        str(writer),
    ]
    # In a process group of its own, so that Ctrl-C reaches only the launcher, which then ends the rest.
    nursery = subprocess.Popen(
        command, stdin=subprocess.PIPE, bufsize=0, pass_fds=[writer], env=environment, process_group=0
    )
    assert nursery.stdin
    try:
        os.close(writer)
        with suppress(BrokenPipeError), open(nursery.stdin.fileno(), "wb", closefd=False) as pipe:
            pipe.write(job)
        yield nursery, obituary
    finally:
        with suppress(BrokenPipeError):
            # A process forked from this one may hold the pipe open, so closing it is not enough.
            nursery.stdin.write(b".")
        nursery.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            nursery.wait(timeout=5)
        if nursery.returncode != 0:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(nursery.pid, signal.SIGKILL)
            nursery.wait()
        os.close(obituary)
