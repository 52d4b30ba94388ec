"""`netsim` commands as processes, forked from one that has done the imports. They draw no report."""

import multiprocessing
import os
import signal
import sys
import tempfile
import time
from types import SimpleNamespace

_PRELOADED = [
    *("pytest", "scipy.linalg", "scipy.sparse.linalg", "scipy.special", "netsim.api", "netsim.cli"),
    *("netsim.cluster.gathering", "netsim.cluster.worker", "netsim.engines.zmq.launcher"),
]


def wait_for(condition, seconds=60):
    limit = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < limit, "it did not happen in time"
        time.sleep(0.02)
    return found


def _be_command(arguments, log, environment, skew):
    os.setpgid(0, 0)
    # A shell starts background jobs with Ctrl-C ignored, and the tests may be one.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # In another folder, so that nothing of the user's can be found by accident.
    os.chdir("/")
    os.environ.update(environment)
    tempfile.tempdir = None
    for descriptor in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), descriptor)
    if skew:
        real = time.monotonic_ns
        time.monotonic_ns = lambda: real() + skew
    sys.modules["netsim.output.report"] = SimpleNamespace(write_report=lambda run: None)
    sys.argv = ["netsim", *arguments]
    from netsim.cli import main

    main()


class Command:
    def __init__(self, log, *arguments, skew=0, **environment):
        """With its clock `skew` nanoseconds off, it starts afresh, so that no module has the true one."""
        context = multiprocessing.get_context("spawn" if skew else "forkserver")
        context.set_forkserver_preload(_PRELOADED)
        self._log = log
        log.touch()
        details = list(map(str, arguments)), log, dict(os.environ) | environment, skew
        self._process = context.Process(target=_be_command, args=details)
        self._process.start()
        self.pid, self.terminate = self._process.pid, self._process.terminate

    def says(self, text):
        """Wait until it has, and return all of its output."""
        wait_for(lambda: text in self._log.read_text() or not self._process.is_alive())
        output = self._log.read_text()
        assert text in output, output
        return output

    def ended(self, code):
        """Wait until it has, and return its output."""
        self._process.join(60)
        assert self._process.exitcode == code, self._log.read_text()
        return self._log.read_text()

    def kill(self):
        self._process.kill()
        self._process.join()
