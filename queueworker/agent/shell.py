"""Running commands on the machine. Each comes from the agent's own flags, and never from the cluster."""

import os
import signal
import subprocess
from contextlib import suppress
from importlib.resources import files
from tempfile import TemporaryFile
from typing import NamedTuple

from queueworker.errors import QueueworkerError

OUTPUT_KEPT = 1000
GRACE = 10  # Between SIGTERM and SIGKILL.
STOPPED = -signal.SIGTERM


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


class Shell:
    """Runs them as children of the agent. systemd.py has the way that a pod needs."""

    has_logind = False

    def run(self, command: str, timeout: float, job: str | None = None) -> Ending:
        """`job` names a command that the next agent may ask about."""
        # With a file and a session of its own, the command is not disturbed if the agent is stopped.
        try:
            with TemporaryFile() as output:
                process = subprocess.Popen(
                    command,
                    shell=True,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
                code = _wait(process, timeout)
                output.seek(max(output.seek(0, os.SEEK_END) - OUTPUT_KEPT, 0))
                return Ending(code, output.read(OUTPUT_KEPT).decode(errors="replace").strip())
        except OSError as error:
            raise HostError(f"cannot start a command: {error}") from error

    def rejoin(self, job: str, timeout: float) -> Ending | None:
        """Wait for a command that an earlier agent has started, or give None if nothing is known of it."""
        return None

    def inhibitor(self) -> str | None:
        """Say what forbids a reboot at present."""
        return None

    def reboot(self) -> Ending:
        raise HostError("only an agent with --host-bus reboots by itself")


def _wait(process: "subprocess.Popen[bytes]", timeout: float) -> int | None:
    with suppress(subprocess.TimeoutExpired):
        return process.wait(timeout)
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, number)
            process.wait(GRACE)
    return None
