"""Where a sweep's runs go: processes on this machine, or a Dask cluster."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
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

    def hand_out(waiting: deque[Task]) -> None:
        while waiting and len(busy) < width:
            executor = idle.pop() if idle else new_executor()
            try:
                future = executor.submit(perform, waiting[0])
            except BrokenExecutor:
                # Its process died while it was idle.
                executor.shutdown(kill_workers=True)
            else:
                busy[future] = waiting.popleft(), executor

    def take_back(future: Future[Record]) -> tuple[Task, Record]:
        task, executor = busy.pop(future)
        if isinstance(error := future.exception(), BrokenExecutor):
            executor.shutdown(kill_workers=True)
            return task, without_result("failed", _DIED)
        idle.append(executor)
        return task, without_result("failed", repr(error)) if error else future.result()

    def run(tasks: Sequence[Task]) -> Iterator[tuple[Task, Record]]:
        hand_out(waiting := deque(tasks))
        while busy:
            ended = list(map(take_back, wait(busy, return_when=FIRST_COMPLETED).done))
            # First, so that no process waits while a result is stored.
            hand_out(waiting)
            yield from ended

    try:
        yield run
    finally:
        for _, executor in busy.values():
            executor.shutdown(kill_workers=True)
        # Together, since a process takes as long to exit as many small runs take.
        with ThreadPoolExecutor(width) as closing:
            list(closing.map(loky.ProcessPoolExecutor.shutdown, idle))


@contextmanager
def dask_pool(scheduler: str, jobs: int | None) -> Iterator[Pool]:
    """A cluster's workers, with at most `jobs` runs handed to them at once."""
    try:
        distributed = import_module("distributed")
    except ImportError:
        raise ScenarioError("--scheduler needs Dask. Install it: pip install 'netsim-opt[dask]'.") from None

    def attempt(tasks: Sequence[Task], at_once: int) -> Iterator[tuple[Task, Record | None]]:
        """None stands for a task whose workers kept dying."""
        waiting = deque(tasks)
        busy: dict[Any, Task] = {}
        ending = distributed.as_completed(loop=client.loop)
        while waiting or busy:
            while waiting and len(busy) < at_once:
                # Not pure: the files that a task names may have changed since Dask last saw it.
                future = client.submit(perform, waiting[0], pure=False)
                busy[future] = waiting.popleft()
                ending.add(future)
            task = busy.pop(future := next(ending))
            try:
                record = future.result()
            except distributed.KilledWorker:
                record = None
            except distributed.CancelledError:
                raise ConnectionError(
                    f"{scheduler} is gone, or cancelled the runs. Run the sweep again."
                ) from None
            except Exception as error:
                record = without_result("failed", f"The cluster could not run it: {error!r}")
            yield task, record

    def run(tasks: Sequence[Task]) -> Iterator[tuple[Task, Record]]:
        # Dask blames a worker's death on every task that was waiting there, so each is tried again alone.
        suspects = []
        for task, record in attempt(tasks, jobs or len(tasks)):
            if record:
                yield task, record
            else:
                suspects.append(task)
        for task, record in attempt(suspects, 1):
            yield task, record or without_result("failed", _DIED)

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
