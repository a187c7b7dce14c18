"""Child processes that never outlive their parent."""

import ctypes
import os
import random
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from queueworker.errors import QueueworkerError

T = TypeVar("T")
Process = subprocess.Popen[bytes]

QUEUEWORKER = (sys.executable, "-m", "queueworker")
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
_PR_SET_PDEATHSIG = 1


@contextmanager
def running(
    argv: Sequence[object], log: Path | None = None, env: Mapping[str, str] | None = None, grace: float = 0
) -> Iterator[Process]:
    """Run a program for the length of a block. With `grace`, it gets SIGTERM and that long before SIGKILL."""
    with ExitStack() as stack:
        output = stack.enter_context(log.open("ab")) if log else None
        process = subprocess.Popen(
            [str(argument) for argument in argv],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=os.environ | dict(env or {}),
            start_new_session=True,  # Ctrl-C then reaches only us, and we stop the children in order.
            preexec_fn=partial(_die_with, os.getpid()),
        )
    try:
        yield process
    finally:
        try:
            if grace:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(grace)
        finally:
            process.kill()
            process.wait()


def _die_with(parent: int) -> None:
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:  # It has died since the fork, so no signal will come.
        os._exit(1)


def free_port() -> int:
    """Pick from below the range that outgoing connections use, so that none takes it in the meantime."""
    while True:
        port = random.SystemRandom().randrange(15000, 32000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = 30) -> T:
    deadline, pause = time.monotonic() + timeout, 0.02
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise QueueworkerError(f"gave up after {timeout:g}s waiting for {what}")
        time.sleep(pause := min(pause * 1.5, 0.15))
    return result


def wait_until_up(process: Process, log: Path, probe: Callable[[], object], away: type[Exception]) -> None:
    def answers() -> bool:
        if process.poll() is not None:
            last = log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise QueueworkerError(f"{log.stem} exited with code {process.returncode}: {last}")
        with suppress(away):
            probe()
            return True
        return False

    wait_until(answers, f"{log.stem} to start", timeout=120)
