"""Machines for real agents to run on. Each is a folder, in which a reboot only rewrites some files."""

import shlex
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from secrets import token_hex

from queueworker.kube.failures import KubeError
from queueworker.sandbox.fleet import Fleet
from queueworker.sandbox.processes import QUEUEWORKER, Process, running


class Host:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        self.name, self.folder = folder.name, folder
        self.sentinel, self.boot_id, self.reboots = (
            folder / name for name in ("sentinel", "boot-id", "reboots")
        )
        self.boot_id.write_text(token_hex(16))
        self.reboots.touch()
        self.comes_back = True  # If this is off, its kubelet stays silent after a reboot.
        self.reported = ""

    @property
    def reboot_count(self) -> int:
        return len(self.reboots.read_text().split())

    def agent_arguments(self) -> list[str]:
        reboot = "rm -f sentinel; cat /proc/sys/kernel/random/uuid | tee -a reboots > next; mv next boot-id"
        flags = {
            "node": self.name,
            "sentinel": self.sentinel,
            "boot-id-file": self.boot_id,
            "period": "200ms",
            "state-dir": self.folder / "state",
        }
        flags["action"] = f"reboot=cd {shlex.quote(str(self.folder))} && {{ {reboot}; }}"
        return ["agent", *(f"--{name}={value}" for name, value in flags.items())]


class Hosts(ExitStack):
    """It also plays each kubelet, as far as reporting a new boot id goes."""

    def __init__(self, fleet: Fleet, directory: Path) -> None:
        super().__init__()
        self.all: dict[str, Host] = {}
        self._fleet, self._directory = fleet, directory
        stopped = threading.Event()
        kubelets = threading.Thread(target=self._report_boots, args=[stopped], daemon=True)
        kubelets.start()
        self.callback(kubelets.join)
        self.callback(stopped.set)

    def add(self, name: str) -> Host:
        self.all[name] = Host(self._directory / "hosts" / name)
        return self.all[name]

    def start_agent(self, host: Host, kubeconfig: object) -> Process:
        argv = [*QUEUEWORKER, *host.agent_arguments(), f"--kubeconfig={kubeconfig}"]
        return self.enter_context(running(argv, host.folder / "agent.log"))

    def _report_boots(self, stopped: threading.Event) -> None:
        while not stopped.wait(0.05):
            for host in list(self.all.values()):
                if host.comes_back and (boot_id := host.boot_id.read_text().strip()) != host.reported:
                    with suppress(KubeError):
                        self._fleet.edit(
                            host.name, {"status": {"nodeInfo": {"bootID": boot_id}}}, subresource="status"
                        )
                        host.reported = boot_id
