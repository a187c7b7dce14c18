"""`queueworker` processes forked from one that has done the imports, which are most of a start."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

from queueworker.cli import main

_server = multiprocessing.get_context("forkserver")
_server.set_forkserver_preload([__name__, "tests.support.warm"])


class Fork:
    """As much of subprocess.Popen as the tests use."""

    def __init__(self, arguments, env, stdout, stderr):
        for file in (stdout, stderr):
            file.touch()
        self.args = list(map(str, arguments))
        self._process = _server.Process(target=_run, args=[self.args, env, stdout, stderr])
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def send_signal(self, number):
        if self.poll() is None:  # The id of one that has ended may be another's by now.
            with suppress(ProcessLookupError):  # It may end at this very moment.
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()


@contextmanager
def forked(arguments, env, stdout, stderr):
    process = Fork(arguments, os.environ | env, stdout, stderr)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def _run(arguments, env, *outputs):
    os.setsid()
    threading.Thread(target=_die_with_the_test, daemon=True).start()
    for descriptor, file in enumerate(outputs, 1):
        os.dup2(os.open(file, os.O_WRONLY | os.O_APPEND), descriptor)
    os.environ.clear()
    os.environ.update(env)
    sys.path[:0] = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
    sys.argv[1:] = arguments
    main()


def _die_with_the_test():
    multiprocessing.parent_process().join()
    os._exit(1)
