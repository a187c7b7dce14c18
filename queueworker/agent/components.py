"""The programs that tell, install and verify a version of something on the host."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from queueworker.agent.node_agents import KUBELET_CONFIG, VERSION
from queueworker.agent.shell import HostError, Shell, script
from queueworker.kube.objects import Obj, digest

LOOK_TIMEOUT = 60
# Only what it prints on standard output is the version. The rest is of interest if it fails.
_ASK = """exec 3>&1
said=$({{ {program} version >&3 || echo "[exit $?]"; }} 2>&1 | tail -c 400)
case $said in *"[exit "*"]") echo "$said"; exit 1 ;; esac"""


class Components:
    def __init__(self, shell: Shell, state: Path, programs: Mapping[str, str]) -> None:
        """A program with a line break is the text of a script."""
        self._shell, self._state, self._programs = shell, state, dict(programs)
        self.configs = state / "kubelet-configs"
        if shell.has_logind:
            self._programs[KUBELET_CONFIG] = script("kubelet-config.sh")

    def __len__(self) -> int:
        return len(self._programs)

    def look(self) -> list[Obj]:
        return [{"name": name} | self.version_of(name) for name in sorted(self._programs)]

    def version_of(self, name: str) -> Obj:
        try:
            ending = self._shell.run(_ASK.format(program=self.command(name)), LOOK_TIMEOUT)
        except HostError as error:
            return {"problem": str(error)[:500]}
        if ending.code == 0 and re.fullmatch(VERSION, ending.output):
            return {"version": ending.output}
        if ending.code == 0:
            return {"problem": f"`version` printed {ending.output[-100:]!r}, which is not one version"[:500]}
        return {
            "problem": f"`version` {'failed' if ending.code == 1 else ending.how}: {ending.output[-400:]}"
        }

    def command(self, name: str, *arguments: str) -> str:
        if (program := self._programs.get(name)) is None:
            raise HostError(
                f"the agent has no component {name}; it has: {', '.join(self._programs) or 'none'}"
            )
        if "\n" in program:
            program = program.removeprefix("\ufeff").replace("\r\n", "\n")
            # A host may forbid running files in that folder, so the interpreter is named.
            interpreter = program.partition("\n")[0][2:] if program.startswith("#!") else "/bin/sh"
            program = f"{interpreter} {shlex.quote(str(self._saved(program)))}"
        return f"{program} {shlex.join([*[str(self.configs)] * (name == KUBELET_CONFIG), *arguments])}"

    def _saved(self, text: str) -> Path:
        """It goes by its content, so an upgrade is undone by the script that made it."""
        if not (path := self._state / "programs" / digest(text)).exists():
            write(path, text)
        return path


def write(path: Path, text: str) -> None:
    """It is there whole or not at all, even after a power cut."""
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with (unfinished := path.with_name(f".{path.name}.new")).open("wb") as file:
            file.write(os.fsencode(text))
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    except OSError as error:
        raise HostError(f"cannot write {path}: {error.strerror}; check --state-dir") from error
