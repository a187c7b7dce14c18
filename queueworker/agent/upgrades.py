"""The agent's part of an upgrade. scripts/upgrade.sh does the work, in a folder that both can see.

So each step can be asked for again by any agent. It is carried out once, and gives the same answer.
"""

import fcntl
import os
import re
import shlex
import shutil
import time
from contextlib import suppress
from pathlib import Path

from queueworker.agent.components import Components, write
from queueworker.agent.node_agents import APPLY, CONFIRM, KUBELET_CONFIG, PREPARE, UNDO, VERSION
from queueworker.agent.shell import GRACE, STOPPED, Ending, HostError, Shell, exports, script, text_of
from queueworker.kube.objects import Obj, digest

_KEPT = 5
_STEP_TAKES = 1800  # At most.
_TIMED_OUT = ("124", "137")  # These are `timeout`'s own exit codes.
_STARTS_WITHIN = 5


class Upgrades:
    def __init__(
        self, shell: Shell, state: Path, node: str, components: Components, needs_reboot: str, reboot: str
    ) -> None:
        self._shell, self._components, self._folder = shell, components, state / "upgrades" / node
        self._resume = self._folder / "resume"
        self._for_a_reboot = {"needs_reboot": needs_reboot, "reboot": reboot}

    def resume(self) -> None:
        if not self._shell.has_logind and os.access(self._resume, os.R_OK):
            self._shell.detach(["/bin/sh", str(self._resume)])

    def note_contact(self) -> None:
        """While the cluster can be heard, only the cluster decides on a reboot."""
        with suppress(OSError):  # There has been no upgrade yet.
            (self._folder / "heard").touch()

    def step(self, order: Obj, seconds: float) -> Ending:
        upgrade, action = order.get("upgrade"), order["action"]
        versions = (
            [change[side] for change in upgrade["changes"] for side in ("from", "to")] if upgrade else [""]
        )
        if not (upgrade and all(re.fullmatch(VERSION, version) for version in versions)):
            raise HostError("the order has no valid versions; apply the CRDs in helm/crds/")
        folder, deadline = self._folder / digest(upgrade["id"])[:16], time.monotonic() + seconds
        if action in (PREPARE, APPLY):
            verb = action.partition("/")[2]
            if not (folder / verb).exists():
                if action == APPLY:
                    self._close_the_others(folder, deadline)
                self._lay_out(folder, order)
            return self._wait_for(folder, verb, deadline)
        if action == UNDO:
            return self._undo(folder, order["id"], deadline)
        if action == CONFIRM:
            return self._confirm(folder, upgrade, seconds)
        return self._verify(upgrade, "from", seconds)

    def _close_the_others(self, own: Path, deadline: float) -> None:
        """One that was left unconfirmed, as after a skip, must not undo this one later."""
        for other in (apply.parent for apply in self._folder.glob("*/apply") if apply.parent != own):
            _decide(other, "confirmed")
            while _is_running(other):
                if time.monotonic() > deadline:
                    raise HostError(f"an earlier upgrade is still at work in {other}")
                time.sleep(0.2)

    def _lay_out(self, folder: Path, order: Obj) -> None:
        upgrade, command = order["upgrade"], self._components.command
        changes = [(each["component"], each["from"], each["to"]) for each in upgrade["changes"]]
        began = {
            name: shlex.quote(str(folder / f"began-{number}")) for number, (name, *_) in enumerate(changes)
        }
        undos = (
            f"[ ! -e {began[name]} ] || {command(name, 'apply', old)} || code=$?"
            for name, old, _ in changes[::-1]
        )
        may_reboot = order.get("cordoned") and upgrade.get("mayReboot")
        values = {
            "limit": str(_STEP_TAKES),
            "patience": str(upgrade["confirmWithin"]),
            "prepare": " && ".join(command(name, "prepare", new) for name, _, new in changes),
            "apply": " && ".join(
                f": >{began[name]} && {command(name, 'apply', new)}" for name, _, new in changes
            ),
            "undo": "\n".join(["code=0", *undos, "exit $code"]),
            **(self._for_a_reboot if may_reboot else dict.fromkeys(self._for_a_reboot, "")),
        }
        for new in (new for name, _, new in changes if name == KUBELET_CONFIG and "kubeletConfig" in upgrade):
            write(self._components.configs / new, upgrade["kubeletConfig"])
        lines = [*exports(), *(f"{name}={shlex.quote(value)}" for name, value in values.items())]
        write(folder / "run", "\n".join([*lines, "attempt= is_old=", script("upgrade.sh")]))
        for old in sorted(self._folder.glob("*/"), key=os.path.getmtime)[:-_KEPT]:
            shutil.rmtree(old, ignore_errors=True)
        if order["action"] == APPLY:
            run = shlex.quote(str(folder / "run"))
            write(self._resume, f"[ ! -e {shlex.quote(str(folder / 'apply'))} ] || exec /bin/sh {run}\n")
            self._shell.run_at_boot(self._resume)

    def _confirm(self, folder: Path, upgrade: Obj, seconds: float) -> Ending:
        if (
            not (folder / "verdict").is_symlink()
            and (ending := self._verify(upgrade, "to", seconds)).code != 0
        ):
            return ending
        if _decide(folder, "confirmed") != "confirmed":
            raise HostError(
                f"it was not confirmed within {upgrade['confirmWithin']}s, so the node has undone it"
            )
        return Ending(0, "")

    def _verify(self, upgrade: Obj, side: str, seconds: float) -> Ending:
        for change in upgrade["changes"]:
            found = self._components.version_of(name := change["component"])
            if found.get("version") != change[side]:
                cause = found.get("problem") or f"it runs {found['version']}"
                raise HostError(f"{name} should run {change[side]}, but {cause}")
        commands = (self._components.command(change["component"], "verify") for change in upgrade["changes"])
        return self._shell.run(" && ".join(commands), min(seconds, upgrade["confirmWithin"]))

    def _undo(self, folder: Path, order: str, deadline: float) -> Ending:
        """The first order adopts any undo that the host has begun. Another order is a person's retry."""
        if not (folder / "run").exists():
            return Ending(0, "nothing had been applied")
        number, _, owner = text_of(folder / "attempt").partition(" ")
        is_a_retry = owner not in ("", digest(order)) and text_of(folder / f"undo-{number}/code") != "0"
        attempt = int(number or 1) + bool(is_a_retry and (folder / f"undo-{number}/code").exists())
        write(folder / "attempt", f"{attempt} {digest(order)}\n")
        _decide(folder, "undo")
        return self._wait_for(folder, f"undo-{attempt}", deadline)

    def _wait_for(self, folder: Path, step: str, deadline: float) -> Ending:
        started_at = -float(_STARTS_WITHIN)
        while not (folder / step / "code").exists():
            if time.monotonic() > deadline + 2 * GRACE:
                return Ending(None, "")
            if time.monotonic() > started_at + _STARTS_WITHIN and not _is_running(folder):
                self._shell.detach(["/bin/sh", str(folder / "run"), step])
                started_at = time.monotonic()
            time.sleep(0.2)
        code, output = (text_of(folder / step / name) for name in ("code", "output"))
        return Ending(None if code in _TIMED_OUT else int(code or STOPPED), output)


def _decide(folder: Path, verdict: str) -> str:
    """Give the verdict that stands, which is ours unless another came first."""
    try:
        with suppress(FileExistsError):
            (folder / "verdict").symlink_to(verdict)
            os.fsync(directory := os.open(folder, os.O_RDONLY))
            os.close(directory)
        return str((folder / "verdict").readlink())
    except OSError as error:
        raise HostError(f"the host has lost its record of the upgrade, {folder}: {error.strerror}") from error


def _is_running(folder: Path) -> bool:
    with suppress(BlockingIOError), (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return False
    return True
