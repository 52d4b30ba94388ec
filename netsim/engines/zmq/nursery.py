"""The parent of a local run's workers. It imports once and forks them, before any has a ZeroMQ context.

Its standard input is a pipe from the launcher: first the job, and then a byte when the run is over, or
an end of file if the launcher has died. Either that or a worker's death ends all the workers and removes the
folder of sockets. It writes which worker died to the pipe named on its command line.
"""

import os
import pickle
import shutil
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import Any, NoReturn

import zmq

from netsim.engines.zmq.wire import LOOPBACK, Outlet, PunctualInlet, PushOutlet, open_context
from netsim.engines.zmq.worker import HEARTBEAT_SECONDS, Worker, share_cores

#: Frames of reports that may wait for a slow observer before the worker waits too.
_REPORT_BACKLOG = 16


class LocalWorker(Worker):
    def __init__(self, number: int, workers: int, folder: str, job: dict[str, Any]) -> None:
        endpoint, self._coordinator = f"ipc://{folder}/{number}", f"ipc://{folder}/coordinator"
        self._make_method, self._make_objective = job["make_method"], job["make_objective"]
        self._parent, self._context = os.getppid(), open_context(workers)
        inlet = PunctualInlet(self._context.socket(zmq.PULL), endpoint, LOOPBACK)
        super().__init__(number, inlet, PushOutlet(self._context, self._coordinator, _REPORT_BACKLOG))
        self._reports.send("hello", number, endpoint)

    def _beat(self) -> None:
        outlet = PushOutlet(self._context, self._coordinator)
        while os.getppid() == self._parent:
            outlet.send("beat", self._number, self._idle)
            time.sleep(HEARTBEAT_SECONDS)
        os._exit(1)

    def _connect(self, peer: int, endpoint: str) -> Outlet:
        return PushOutlet(self._context, LOOPBACK if peer == self._number else endpoint)


def _be_worker(number: int, workers: int, folder: str, job: dict[str, Any]) -> NoReturn:
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        if job["crowded"]:
            share_cores()
        worker = LocalWorker(number, workers, folder, job)
        worker.run()
        while True:
            time.sleep(60)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(1)


def _kill(children: dict[int, int]) -> None:
    for pid in list(children):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def main(folder: str, workers: int, obituary: int) -> None:
    children: dict[int, int] = {}
    try:
        job = pickle.load(sys.stdin.buffer)
        for number in range(workers):
            if (pid := os.fork()) == 0:
                _be_worker(number, workers, folder, job)
            children[pid] = number

        def outlive_launcher() -> None:
            sys.stdin.buffer.read(1)
            _kill(children)

        threading.Thread(target=outlive_launcher, daemon=True).start()
        pid, status = os.wait()
        with suppress(BrokenPipeError):
            os.write(obituary, f"{children.pop(pid)} {os.waitstatus_to_exitcode(status)}".encode())
    finally:
        _kill(children)
        with suppress(ChildProcessError):
            while True:
                os.wait()
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
    sys.stderr.flush()
    os._exit(0)
