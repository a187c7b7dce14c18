"""Commands as transient units of the host's systemd, and reboots through its logind.

Each command gets a folder that the agent and the host both see. Its result is left there, so it does not
matter which agent comes to read it.
"""

import os
import shlex
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from secrets import token_hex
from typing import Any

from jeepney import DBusAddress, DBusErrorResponse, new_method_call
from jeepney.io.blocking import open_dbus_connection
from jeepney.wrappers import unwrap_msg

from queueworker.agent.shell import (
    GRACE,
    OUTPUT_FOLLOWS_WITHIN,
    OUTPUT_KEPT,
    STOPPED,
    Ending,
    HostError,
    Shell,
    exports,
    script,
    text_of,
)
from queueworker.kube.objects import digest

_SYSTEMD, _LOGIND = (
    DBusAddress(f"/org/freedesktop/{name}", f"org.freedesktop.{name}", f"org.freedesktop.{name}.Manager")
    for name in ("systemd1", "login1")
)
_ANSWERS_WITHIN = 25
_JOBS_KEPT = 20
_AT_BOOT = "queueworker-upgrade.service"
_AT_BOOT_UNIT = """[Unit]
Description=Undo an upgrade that queueworker does not confirm
After=network.target

[Service]
ExecStart=/bin/sh {script}
KillMode=process

[Install]
WantedBy=multi-user.target
"""


class Systemd(Shell):
    has_logind = True

    def __init__(self, bus: Path, state: Path) -> None:
        self._bus, self._state = bus, state

    def run(self, command: str, timeout: float, job: str | None = None) -> Ending:
        folder, unit = self._names(job)
        settings = {
            "Description": ("s", "queueworker action" if job else "queueworker check"),
            "Type": ("s", "oneshot"),
            "ExecStart": (
                "a(sasb)",
                [("/bin/sh", ["/bin/sh", str(folder / "run")], not job)],
            ),  # A check's no is no failure.
            "TimeoutStartUSec": ("t", int(max(timeout, 1) * 1e6)),  # To systemd, 0 means no limit.
            "TimeoutStopUSec": ("t", GRACE * 10**6),
            "RemainAfterExit": ("b", bool(job)),  # What an action starts in the background may stay.
            "LogLevelMax": ("i", 6 if job else 4),  # Checks are too many for the host's journal.
        }
        deadline = time.monotonic() + timeout
        if self._prepare(folder, command, is_job=bool(job)):
            self._start(unit, settings)
        ending = self._wait(folder, unit, deadline)
        if (folder / "run").exists():  # The script's first act is to delete itself.
            remedy = "the agent and the host must both have that folder, under the same path"
            raise HostError(f"systemd did not run {folder / 'run'}; {remedy}")
        return ending

    def rejoin(self, job: str, timeout: float) -> Ending | None:
        folder, unit = self._names(job)
        return self._wait(folder, unit, time.monotonic() + timeout) if folder.exists() else None

    def detach(self, argv: list[str]) -> None:
        settings = {
            "Description": ("s", "queueworker upgrade"),
            "ExecStart": ("a(sasb)", [(argv[0], argv, True)]),
            "KillMode": ("s", "process"),  # What an upgrade has started is meant to stay.
        }
        self._start(f"queueworker-upgrade-{token_hex(6)}.service", settings)

    def run_at_boot(self, script: Path) -> None:
        unit = shlex.quote(_AT_BOOT_UNIT.format(script=script))
        enable = f"systemctl enable --no-reload {_AT_BOOT} && sync"
        ending = self.run(f"printf %s {unit} >/etc/systemd/system/{_AT_BOOT} && {enable}", 120)
        if ending.code != 0:
            raise HostError(
                f"cannot install {_AT_BOOT}, which undoes a bad upgrade: {ending.output or ending.how}"
            )

    def inhibitor(self) -> str | None:
        """Before systemd 257, logind lets root pass such a lock without a word."""
        [locks] = self._call(_LOGIND, "ListInhibitors")
        for what, who, why, mode, _, pid in locks:
            if "shutdown" in what.split(":") and mode.startswith("block"):
                return f"{who} (process {pid}) inhibits a shutdown: {why}"
        return None

    def reboot(self) -> Ending:
        self._call(_LOGIND, "Reboot", "b", False)
        return Ending(0, "")

    def _start(self, unit: str, settings: Mapping[str, object]) -> None:
        properties = [*settings.items(), ("CollectMode", ("s", "inactive-or-failed"))]
        self._call(_SYSTEMD, "StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", properties, [])

    def _names(self, job: str | None) -> tuple[Path, str]:
        if job is None:
            return self._state / "check", f"queueworker-check-{token_hex(6)}.service"
        name = digest(job)[:16]  # The id comes from the cluster, so it must not become a path.
        return self._state / "jobs" / name, f"queueworker-action-{name}.service"

    def _prepare(self, folder: Path, command: str, *, is_job: bool) -> bool:
        """Give False if the job has been started before."""
        if is_job and folder.exists():
            return False
        lines = [*exports(), f"set -- {shlex.quote(command)} {OUTPUT_KEPT}", script("job.sh")]
        try:
            siblings = sorted(folder.parent.glob("*"), key=os.path.getmtime)
            for old in siblings[:-_JOBS_KEPT] if is_job else [folder]:
                shutil.rmtree(old, ignore_errors=True)
            folder.mkdir(0o700, parents=True)
            (folder / "run").write_bytes(os.fsencode("\n".join(lines)))
        except OSError as error:
            raise HostError(f"cannot write to {self._state}: {error.strerror}; check --state-dir") from error
        return True

    def _wait(self, folder: Path, unit: str, deadline: float) -> Ending:
        """The host enforces the time limit. Ours only ends the wait if the bus stays away."""
        pause, give_up = 0.02, max(deadline, time.monotonic()) + 2 * GRACE
        while self._may_be_running(unit) and time.monotonic() < give_up:
            if (folder / "code").exists():
                give_up = min(give_up, time.monotonic() + OUTPUT_FOLLOWS_WITHIN)
            time.sleep(pause := min(pause * 2, 1))
        code, output = (text_of(folder / name) for name in ("code", "output"))
        if code.isdecimal():
            return Ending(int(code), output)
        return Ending(None if time.monotonic() >= deadline else STOPPED, output)

    def _may_be_running(self, unit: str) -> bool:
        with suppress(HostError):  # An upgrade may restart the bus, or systemd itself.
            [found] = self._call(_SYSTEMD, "ListUnitsByPatterns", "asas", [], [unit])
            return any(
                state in ("activating", "deactivating") or job for _, _, _, state, _, _, _, job, *_ in found
            )
        return True

    def _call(
        self, service: DBusAddress, method: str, signature: str | None = None, *arguments: object
    ) -> Any:
        try:
            with open_dbus_connection(f"unix:path={self._bus}", auth_timeout=_ANSWERS_WITHIN) as connection:
                message = new_method_call(service, method, signature, arguments)
                return unwrap_msg(connection.send_and_get_reply(message, timeout=_ANSWERS_WITHIN))
        except DBusErrorResponse as error:
            cause = " ".join(map(str, error.data)) or error.name
            remedy = "the host needs systemd and logind, and the agent must be root and unconfined"
            raise HostError(f"the host's bus refuses {method}: {cause}; {remedy}") from error
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or str(error) or "no answer"
            raise HostError(
                f"cannot use the host's bus at {self._bus}: {cause}; check that D-Bus runs there"
            ) from error
