"""Tells the demo's story. An outcome is printed only after it was read back from the cluster or the queue."""

import os
import shlex
import subprocess
from collections.abc import Callable
from textwrap import indent

from rich.console import Console

from queueworker.errors import QueueworkerError
from queueworker.sandbox.processes import QUEUEWORKER, wait_until


class Narrator:
    def __init__(self, env: dict[str, str], console: Console) -> None:
        self.env = env
        self._console = console

    def announces(self, title: str) -> None:
        self._console.print(f"\n{title}", style="bold")

    def does(self, what: str) -> None:
        self._console.print(f"  > {what}")

    def quotes(self, text: str) -> None:
        self._console.print(indent(text.rstrip(), "    "))

    def sees(self, what: str, read: Callable[[], object]) -> None:
        value = wait_until(read, f'"{what}"', timeout=60)
        self._console.print(f"  ✓ {what}{'' if value is True else f' {value}'}", style="green")

    def runs(self, *arguments: str) -> str:
        self._console.print(f"  $ queueworker {shlex.join(arguments)}", style="cyan")
        env = os.environ | self.env
        done = subprocess.run([*QUEUEWORKER, *arguments], env=env, capture_output=True, text=True)
        if done.returncode:
            raise QueueworkerError(done.stderr.strip().removeprefix("queueworker: "))
        return done.stdout

    def reads(self, text: str, *arguments: str) -> None:
        """Run a command, and show the line of its output that holds the text."""
        output = self.runs(*arguments).splitlines()
        self.sees("it says:", lambda: next((line.strip() for line in output if text in line), None))
