"""Plays the kubelets' part for pods: they become ready after a while, and start anew with their node."""

import threading
import time
from contextlib import suppress

from queueworker.kube.failures import KubeError
from queueworker.kube.objects import PODS, dig, id_of, is_deleting, is_ready, uid_of
from queueworker.kube.scheduling import has_finished


class Containers:
    def __init__(self, rig, fleet, hosts, seconds=1.0, selector=""):
        self.is_broken = lambda pod: False  # It is asked only once the pod's node has rebooted.
        self._fleet, self._hosts, self._seconds, self._selector = fleet, hosts, seconds, selector
        self._started, self._boot_ids = {}, {}
        self._stopped = threading.Event()
        thread = threading.Thread(target=self._run, daemon=True)
        thread.start()
        rig.callback(thread.join)
        rig.callback(self._stopped.set)

    def _run(self):
        while not self._stopped.wait(self._seconds / 4):
            with suppress(KubeError):
                self.look()

    def look(self):
        for pod in self._fleet.kube.items(PODS, "default", labelSelector=self._selector):
            if "nodeName" in pod["spec"] and not (has_finished(pod) or is_deleting(pod)):
                self._report(pod)

    def _report(self, pod):
        host = self._hosts.get(pod["spec"]["nodeName"])
        seen = self._boot_ids.setdefault(pod["spec"]["nodeName"], set())
        seen.add(host and host.boot_id.read_text().strip())
        boots = len(seen - {""}) - 1
        since = self._started.setdefault((uid_of(pod), boots), time.monotonic())
        ready = time.monotonic() - since > self._seconds and not (boots and self.is_broken(pod))
        if (ready, boots) != (is_ready(pod), restarts_of(pod)):
            container = {"name": "c", "ready": ready, "restartCount": boots, "image": "i", "imageID": ""}
            conditions = [{"type": "Ready", "status": str(ready)}]
            status = {"phase": "Running", "conditions": conditions, "containerStatuses": [container]}
            self._fleet.edit(id_of(pod), {"status": status}, PODS, "status")


def restarts_of(pod):
    return next((each["restartCount"] for each in dig(pod, "status", "containerStatuses") or ()), None)
