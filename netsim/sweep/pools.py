"""Where a sweep's runs go: processes on this machine, or a Dask cluster."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

from netsim.errors import ScenarioError
from netsim.sweep.task import Record, Task, perform, without_result

#: Runs tasks, and gives each with its record as it ends.
Pool = Callable[[Sequence[Task]], Iterator[tuple[Task, Record]]]

CONNECT_SECONDS = 10
WORKER_SECONDS = 60
_DIED = "The process that ran it died. It may have run out of memory, or crashed in native code."


def _follow(sweep: int) -> None:
    """Leave Ctrl-C to the sweep's process, and end this one if that is killed."""

    def watch() -> None:
        while os.getppid() == sweep:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def local_pool(jobs: int | None) -> Iterator[Pool]:
    """`jobs` processes, by default one a core."""
    # Unlike the standard library's pool, loky's does not import the caller's script again.
    import loky

    width = jobs or loky.cpu_count()
    threads = {"NETSIM_THREADS": os.environ.get("NETSIM_THREADS", str(max(1, loky.cpu_count() // width)))}
    # An executor apiece, since a process that dies takes all of its executor's runs with it.
    new_executor = partial(
        loky.ProcessPoolExecutor, max_workers=1, initializer=_follow, initargs=(os.getpid(),), env=threads
    )
    idle: list[Any] = []
    busy: dict[Future[Record], tuple[Task, Any]] = {}

    def run(tasks: Sequence[Task]) -> Iterator[tuple[Task, Record]]:
        waiting = list(reversed(tasks))
        while waiting or busy:
            while waiting and len(busy) < width:
                task, executor = waiting.pop(), idle.pop() if idle else new_executor()
                busy[executor.submit(perform, task)] = task, executor
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                task, executor = busy.pop(future)
                if isinstance(error := future.exception(), BrokenExecutor):
                    executor.shutdown(kill_workers=True)
                    yield task, without_result("failed", _DIED)
                else:
                    idle.append(executor)
                    yield task, without_result("failed", repr(error)) if error else future.result()

    try:
        yield run
    finally:
        for executor in idle:
            executor.shutdown()
        for _, executor in busy.values():
            executor.shutdown(kill_workers=True)


@contextmanager
def dask_pool(scheduler: str, jobs: int | None) -> Iterator[Pool]:
    """A cluster's workers, with at most `jobs` runs handed to them at once."""
    try:
        distributed = import_module("distributed")
    except ImportError:
        raise ScenarioError("--scheduler needs Dask. Install it: pip install 'netsim-opt[dask]'.") from None

    def run(tasks: Sequence[Task]) -> Iterator[tuple[Task, Record]]:
        waiting = list(reversed(tasks))
        busy: dict[Any, Task] = {}
        ending = distributed.as_completed(loop=client.loop)
        while waiting or busy:
            while waiting and len(busy) < (jobs or len(tasks)):
                task = waiting.pop()
                busy[future := client.submit(perform, task, pure=False)] = task
                ending.add(future)
            task = busy.pop(future := next(ending))
            try:
                record = future.result()
            except distributed.KilledWorker:
                record = without_result("failed", _DIED)
            except Exception as error:
                record = without_result("failed", f"The cluster could not run it: {error!r}")
            yield task, record

    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ScenarioError(
            f"--scheduler {scheduler}: no Dask scheduler answers there ({error}). "
            "Give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise ScenarioError(
                f"--scheduler {scheduler}: it has no workers. Start one: dask worker {scheduler}"
            ) from None
        yield run
