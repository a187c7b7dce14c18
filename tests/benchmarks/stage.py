"""A fleet of realistic Nodes, and the instruments: the API server's watch stream and the operating system."""

import compileall
import hashlib
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from queueworker.kube.failures import KubeError
from queueworker.kube.objects import NODES, name_of, version_of
from queueworker.sandbox.fleet import MASTER
from tests.support.rig import until

CONDITIONS = ("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")


def compile_sources():
    """An installed package starts from bytecode, as the peers do."""
    for package in ("queueworker", "watchers"):
        compileall.compile_dir(package, quiet=1)


def name(number):
    return f"ip-10-{number // 250}-{number % 250}.compute.internal"


def add_realistic_node(fleet, number, annotations=None):
    """About 7 KB as the API server returns it."""
    hashes = [hashlib.sha256(f"{image}".encode()).hexdigest() for image in range(29)]
    labels = {f"example.com/label-{label}": f"value-{number % (label + 1)}" for label in range(8)}
    labels |= {"kubernetes.io/hostname": name(number), "version": "1.0.0"} | (MASTER if number < 3 else {})
    times = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), "2026-01-01T00:00:00Z")
    conditions = [
        {"type": type, "status": "False", "reason": f"KubeletHasNo{type}"} | times for type in CONDITIONS
    ]
    resources = {"cpu": "16", "memory": "64Gi", "pods": "110", "ephemeral-storage": "100Gi"}
    status = {
        "conditions": [*conditions, {"type": "Ready", "status": "True", "reason": "KubeletReady"} | times],
        "capacity": resources,
        "allocatable": resources,
        "addresses": [{"type": "Hostname", "address": name(number)}],
        "nodeInfo": {
            "kernelVersion": "6.12.4",
            "osImage": "Debian 13",
            "kubeletVersion": "v1.34.3",
            "bootID": hashes[0],
        },
        "images": [
            {"names": [f"example.com/app@sha256:{h}", f"example.com/app:{h[:12]}"], "sizeBytes": 10**8}
            for h in hashes
        ],
    }
    return fleet.add_node(
        name(number), labels, annotations, spec={"providerID": f"cloud:///{number}"}, status=status
    )


def in_parallel(action, items):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(action, items))


class Arrivals:
    """When each object last came to satisfy a test, as the watch stream tells it."""

    def __init__(self, kube, test, resource=NODES):
        self.at = {}
        self._stopped = False
        version = version_of(next(kube.pages(resource, limit=1)))
        threading.Thread(target=self._follow, args=[kube, test, resource, version], daemon=True).start()

    def _follow(self, *arguments):
        try:
            self._read(*arguments)
        except KubeError:
            if not self._stopped:  # otherwise the sandbox has simply gone
                raise

    def _read(self, kube, test, resource, version):
        while not self._stopped:
            for events in kube.watch(resource, version, seconds=5):
                now, version = time.monotonic(), version_of(events[-1]["object"])
                for obj in (event["object"] for event in events if event["type"] != "BOOKMARK"):
                    self.at.setdefault(name_of(obj), now) if test(obj) else self.at.pop(name_of(obj), None)
                if self._stopped:
                    return

    def of_all(self, count):
        until(lambda: len(self.at) >= count, 900)
        return max(self.at.values())

    def close(self):
        self._stopped = True


class Meter:
    def __init__(self, processes):
        self._processes = [psutil.Process(process.pid) for process in processes]

    def cpu(self):
        return sum(sum(process.cpu_times()[:2]) for process in self._processes)

    def mebibytes(self):
        return [round(process.memory_info().rss / 2**20) for process in self._processes]

    def peaks(self):
        texts = (Path(f"/proc/{process.pid}/status").read_text() for process in self._processes)
        return [round(int(re.search(r"VmHWM:\s*(\d+)", text)[1]) / 1024) for text in texts]

    def until_idle(self):
        def idle():
            before = self.cpu()
            time.sleep(1)
            return self.cpu() - before < 0.1

        until(idle, 300)
