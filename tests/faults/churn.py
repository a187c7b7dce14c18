"""A fleet that never holds still, and a caller who keeps writing."""

import json
import threading
from contextlib import suppress
from itertools import count

from queueworker import WriteFailed
from queueworker.kube.failures import Conflict, KubeError
from queueworker.kube.objects import (
    NODES,
    PODS,
    id_of,
    is_deleting,
    is_ready,
    labels_of,
    name_of,
    pick,
    uid_of,
)
from queueworker.kubelet_config import kubelet, records
from queueworker.sandbox.fleet import MACHINES, MASTER, small_crd
from tests.faults.metal import METAL, Metal
from tests.support.agents import Agents

MACHINE = "cluster.k8s.io/machine"
MASTERS = ("master-0", "master-1", "master-2")
MOST_DUE = 12  # so that what is left when the faults stop can be done in time


def finish_deleted_pods(kube):
    """Do a kubelet's part. The API server marks a pod, then removes it; a cut request can end in between."""
    with suppress(KubeError):
        for pod in kube.items(PODS):
            if is_deleting(pod) and not pod["metadata"].get("finalizers"):
                kube.request("DELETE", PODS.path(id_of(pod)), {"gracePeriodSeconds": 0})


class Churn:
    def __init__(self, world, random, size):
        self.fleet, self.kube, self.rig, self.random = world.fleet, world.kube, world.rig, random
        self.names = [f"node-{number}" for number in range(size)]
        self.acknowledged = []  # (node, number)
        self.held = threading.Lock()  # Whoever holds it finds no node half replaced, and none changes.
        self._due = set()
        self._serial = count()
        self._stopped = threading.Event()
        loops = (self._change, self._call, self._finish_pods)
        self._threads = [threading.Thread(target=loop, daemon=True) for loop in loops]
        configs = [self.fleet.add_config(f"c{n}", f"{kubelet.DEFAULT}maxPods: {n}") for n in (1, 2, "x")]
        self._sources = [
            None,
            *(json.dumps(pick(c["metadata"], "namespace", "name", "uid")) for c in configs),
        ]
        self.add_machines()
        for number, name in enumerate(MASTERS):  # No budget of the file keeps them apart.
            self.fleet.add_node(name, MASTER | {"zone": f"z{number + 2}"})
        for name in self.names:
            self._add(name)
        self.agents = self.rig.enter_context(Agents(self.rig, self.fleet))
        self.metal = Metal(world, self)

    def add_machines(self):
        self.fleet.add_crd(small_crd(MACHINES, "Machine", "Namespaced"))
        for name in self.names[:40]:
            for side in "ab":
                with suppress(Conflict):
                    self.fleet.add_machine(f"{name}-{side}")

    @property
    def is_calm(self):
        return self._stopped.is_set()

    def mend_nodes(self):
        """Nodes that are NotReady would rightly hold maintenance up for good."""
        due = list(self.kube.items(NODES, labelSelector="due"))
        busy = list(self.kube.items(NODES, labelSelector="cloud.sap/maintenance-state=in-maintenance"))
        masters = map(self.fleet.node, MASTERS) if any(name_of(node) in MASTERS for node in due) else ()
        for node in (node for node in (*due, *busy, *masters) if not is_ready(node)):
            self.fleet.report(name_of(node))

    def start(self):
        for thread in self._threads:
            thread.start()

    def stop(self):
        self._stopped.set()
        for thread in self._threads:
            thread.join()

    def replace(self, name):
        self.fleet.delete(name)
        self._add(name)

    def make_due(self, name):
        self._due = {due for due in self._due if "due" in labels_of(self.kube.get(NODES, due))}
        if len(self._due) < MOST_DUE and name not in self._due:
            self._due.add(name)
            self.fleet.add_pod(
                f"pod-{next(self._serial)}", name, {"labels": {"node": uid_of(self.fleet.node(name))}}
            )
            self.fleet.label(name, {"due": ""})

    def _add(self, name):
        claim = {MACHINE: f"{name}-a"} if name in self.names[:40] else None
        self.fleet.add_node(name, {"zone": f"z{self.names.index(name) % 5}"}, claim)

    def _change(self):
        choose = self.random.choice
        changes = [
            lambda name: self.fleet.report(name),
            lambda name: self.fleet.report(choose([name, *MASTERS]), choose(["True", "True", "False"])),
            lambda name: self.make_due(name),
            lambda name: self.fleet.annotate(name, {records.SOURCE: choose(self._sources)}),
            lambda _: self.fleet.annotate(
                n := choose(self.names[:40]), {MACHINE: choose([None, f"{n}-a", f"{n}-b"])}
            ),
            lambda name: self.replace(name),
            lambda _: self.agents.all[choose(METAL)].sentinel.touch(),
            lambda _: [self.make_due(name) for name in MASTERS],
        ]
        while not self._stopped.wait(0.1):
            with self.held, suppress(KubeError):  # a fault may be replacing that very node
                self.random.choices(changes, [20, 6, 5, 4, 4, 1, 1, 0.2])[0](choose(self.names))

    def _finish_pods(self):
        while not self._stopped.wait(2):
            finish_deleted_pods(self.kube)

    def _call(self):
        writer = self.rig.api(timeout=4)
        for number in count():
            if self._stopped.wait(0.2):
                return
            with suppress(WriteFailed):
                writer.set_done(node := MASTERS[number % 3], str(number))
                self.acknowledged.append((node, number))
