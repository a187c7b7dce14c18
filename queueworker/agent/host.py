"""The agent's machine, as its flags describe it."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from queueworker.agent.components import LOOK_TIMEOUT, Components
from queueworker.agent.node_agents import LOCAL, REBOOT
from queueworker.agent.shell import Ending, HostError, Shell, script
from queueworker.errors import UsageError
from queueworker.kube.objects import Obj


class _CannotTell(Exception):
    pass


@dataclass(frozen=True)
class Host:
    shell: Shell
    commands: Mapping[str, str]  # By action.
    sentinel: Path | None
    sentinel_command: str | None
    boot_id_file: Path
    components: Components

    @property
    def reboot_check(self) -> str:
        """Give a shell command that exits with 0 while a reboot is required."""
        of_the_file = self.sentinel and f"test -e {shlex.quote(str(self.sentinel))}"
        return self.sentinel_command or of_the_file or script("reboot-required.sh")

    @property
    def reboot_command(self) -> str:
        return self.commands.get(REBOOT, "systemctl reboot" if self.shell.has_logind else "")

    @property
    def actions(self) -> list[str]:
        return sorted({*self.commands, *[REBOOT] * self.shell.has_logind})

    def boot_id(self) -> str:
        try:
            if found := self.boot_id_file.read_text(errors="replace").strip()[:64]:
                return found
            cause = "it is empty"
        except OSError as error:
            cause = str(error.strerror)
        raise UsageError(f"cannot read a boot id from {self.boot_id_file}: {cause}; check --boot-id-file")

    def look(self) -> Obj:
        """Give the NodeAgent's status. `rebootRequired` is left out if there is no telling."""
        facts: Obj = {"actions": self.actions, "problem": None, "hostProblem": None}
        components = self.components.look()
        known = (
            f"{each['name']}={each['version']}" for each in components if each.get("version", LOCAL) != LOCAL
        )
        facts |= {"components": components or None, "versions": " ".join(known)[:2000] or None}
        try:
            self.obstacle(REBOOT)  # If logind does not answer, that is to be known before any drain.
            return facts | {"rebootRequired": self._needs_reboot()}
        except _CannotTell as error:
            return facts | {"problem": str(error)[:2000]}
        except HostError as error:
            return facts | dict.fromkeys(("problem", "hostProblem"), str(error)[:2000])

    def obstacle(self, action: str) -> str | None:
        """Say why an action must wait."""
        return self.shell.inhibitor() if action == REBOOT and REBOOT not in self.commands else None

    def run(self, action: str, timeout: float, job: str) -> Ending:
        if action not in self.actions:
            raise HostError(f"the agent has no such action; it has: {', '.join(self.actions) or 'none'}")
        command = self.commands.get(action)
        return self.shell.run(command, timeout, job) if command else self.shell.reboot()

    def _needs_reboot(self) -> bool:
        if self.sentinel_command:
            return self._ask(self.sentinel_command, "the sentinel command {0.how}: {0.output}")
        if not self.sentinel:
            remedy = "or name a sentinel (agent.sentinel or agent.sentinelCommand in the chart)"
            return self._ask(self.reboot_check, "the check for a reboot {0.how}: {0.output}; " + remedy)
        if self.shell.has_logind:
            return self._ask(self.reboot_check, "the look at the sentinel {0.how}")
        try:
            return bool(self.sentinel.stat())  # From Python 3.14 on, `exists` hides every error.
        except (FileNotFoundError, NotADirectoryError):
            return False
        except OSError as error:
            raise _CannotTell(f"cannot look at {self.sentinel}: {error.strerror}") from error

    def _ask(self, command: str, otherwise: str) -> bool:
        if (ending := self.shell.run(command, LOOK_TIMEOUT)).code in (0, 1):
            return ending.code == 0
        raise _CannotTell(otherwise.format(ending).removesuffix(": "))
