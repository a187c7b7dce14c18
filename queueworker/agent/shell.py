"""Running commands on the machine. Each comes from the agent's own flags, and never from the cluster."""

import os
import re
import shlex
import signal
import subprocess
import threading
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from subprocess import DEVNULL, PIPE
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from queueworker.errors import QueueworkerError

OUTPUT_KEPT = 1000
OUTPUT_FOLLOWS_WITHIN = 3  # Unless the command has left a process behind that holds it open.
GRACE = 10  # Between SIGTERM and SIGKILL.
STOPPED = -signal.SIGTERM
_OF_THE_POD = ("PATH", "HOSTNAME", "PWD", "TMPDIR")


class HostError(QueueworkerError):
    """The machine cannot be made to do anything."""


class Ending(NamedTuple):
    code: int | None  # None if time ran out, and negative if a signal ended it.
    output: str  # The end of it.

    @property
    def how(self) -> str:
        if self.code is None:
            return "was still running at the timeout"
        return f"exited with {self.code}" if self.code >= 0 else "was stopped before it ended"


def script(name: str) -> str:
    return (files("queueworker.agent") / "scripts" / name).read_text()


def exports() -> list[str]:
    """Give the lines with which a script on the host gets the agent's environment."""
    names = (
        name
        for name in os.environ
        if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name not in _OF_THE_POD
    )
    return [f"export {name}={shlex.quote(os.environ[name])}" for name in names]


def text_of(path: Path) -> str:
    with suppress(FileNotFoundError):
        return path.read_text(errors="replace").strip()
    return ""


class Shell:
    """Runs them as children of the agent. systemd.py has the way that a pod needs."""

    has_logind = False

    def run(self, command: str, timeout: float, job: str | None = None) -> Ending:
        """`job` names a command that the next agent may ask about."""
        # With a file and sessions of their own, they are not disturbed if the agent is stopped.
        try:
            with TemporaryFile() as output:
                keeps_the_end = ["tail", "-c", str(OUTPUT_KEPT)]
                tail = subprocess.Popen(keeps_the_end, stdin=PIPE, stdout=output, start_new_session=True)
                assert tail.stdin
                with tail.stdin:
                    process = _start(["/bin/sh", "-c", command], tail.stdin)
                code = _wait(process, timeout)
                _reap(tail).join(OUTPUT_FOLLOWS_WITHIN)
                output.seek(0)
                return Ending(code, output.read().decode(errors="replace").strip())
        except OSError as error:
            raise HostError(f"cannot start a command: {error}") from error

    def detach(self, argv: list[str]) -> None:
        """Start a program that goes on without the agent."""
        _reap(_start(argv, DEVNULL))

    def run_at_boot(self, script: Path) -> None:
        """An agent that runs on the host itself is started at boot, and runs the script then."""

    def rejoin(self, job: str, timeout: float) -> Ending | None:
        """Wait for a command that an earlier agent has started, or give None if nothing is known of it."""
        return None

    def inhibitor(self) -> str | None:
        """Say what forbids a reboot at present."""
        return None

    def reboot(self) -> Ending:
        raise HostError("only an agent with --host-bus reboots by itself")


def _start(argv: list[str], output: IO[bytes] | int) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(argv, stdin=DEVNULL, stdout=output, stderr=output, start_new_session=True)


def _reap(process: "subprocess.Popen[bytes]") -> threading.Thread:
    (thread := threading.Thread(target=process.wait, daemon=True)).start()
    return thread


def _wait(process: "subprocess.Popen[bytes]", timeout: float) -> int | None:
    with suppress(subprocess.TimeoutExpired):
        return process.wait(timeout)
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, number)
            process.wait(GRACE)
    return None
