"""Judges a run by the API server's watch stream and audit log, and by nothing that queueworker says."""

import json
from bisect import bisect
from collections import Counter, defaultdict
from datetime import datetime
from itertools import pairwise

from queueworker.kube.install import CONTROL_PLANES
from queueworker.kube.objects import (
    PODS,
    annotations_of,
    condition_of,
    dig,
    is_ready,
    labels_of,
    name_of,
    uid_of,
    version_of,
)
from queueworker.sandbox.fleet import MACHINES, MASTER
from tests.faults.churn import MACHINE
from tests.support.maintenance import History

STATE = "cloud.sap/maintenance-state"
CYCLE = {
    "operational": "maintenance-required",
    "maintenance-required": "in-maintenance",
    "in-maintenance": "operational",
}
CONFIG = "machineconfiguration.openshift.io/currentConfig"


class Checker:
    def __init__(self, rig, kube, budget):
        self.rig, self.kube, self.budget = rig, kube, budget
        self.nodes, self.pods = History(rig, kube=kube), History(rig, PODS, kube)

    def violations(self, acknowledged):
        lives = defaultdict(list)
        for event in list(self.nodes.events):
            lives[uid_of(event["object"])].append(event["object"])
        gaps = [f"the watch stream has a gap: {gap}" for gap in self.nodes.gaps + self.pods.gaps]
        return [
            *gaps,
            *self._budgets(),
            *self._evictions(lives),
            *self._writers(),
            *self._order(lives, acknowledged),
        ]

    def unconverged(self):
        nodes = {name_of(event["object"]): event for event in list(self.nodes.events)}
        nodes = {name: event["object"] for name, event in nodes.items() if event["type"] != "DELETED"}
        for name, node in nodes.items():
            if (
                labels_of(node).get(STATE) != "operational"
                or "due" in labels_of(node)
                or node["spec"].get("unschedulable")
            ):
                yield f"{name} is not through maintenance"
            source = json.loads(annotations_of(node).get("queueworker.dev/config-source", "{}"))
            condition = condition_of(node, "ConfigOK")
            if (source or condition) and source.get("uid", "local default") not in str(condition):
                yield f"{name} has the wrong ConfigOK"
        wanted = {
            annotations_of(n)[MACHINE]: uid_of(n) for n in nodes.values() if MACHINE in annotations_of(n)
        }
        for machine in self.kube.items(MACHINES):
            if dig(machine, "status", "nodeRef", "uid") != wanted.get(name_of(machine)):
                yield f"Machine {name_of(machine)} has the wrong link"
        unready = sorted(
            name for name, n in nodes.items() if MASTER.items() <= labels_of(n).items() and not is_ready(n)
        )
        message = dig(
            condition_of(self.kube.get(CONTROL_PLANES, "cluster"), "NodeControllerDegraded"), "message"
        )
        if message != (
            f'The master node(s) "{",".join(unready)}" not ready'
            if unready
            else "All master node(s) are ready"
        ):
            yield "NodeControllerDegraded is wrong"

    def _budgets(self):
        for held in self.nodes.holders():
            zones = Counter(labels_of(node)["zone"] for node in held.values())
            if len(held) > self.budget or max(zones.values(), default=0) > 1:
                version = max(int(version_of(node)) for node in held.values())
                yield f"over budget at version {version}: {sorted(held)}"

    def _evictions(self, lives):
        for pod in (event["object"] for event in list(self.pods.events) if event["type"] == "DELETED"):
            # The node that it was made on may have been replaced since; either may be drained.
            namesakes = [life for life in lives.values() if name_of(life[0]) == pod["spec"]["nodeName"]]
            cuts = [
                bisect(life, int(version_of(pod)), key=lambda node: int(version_of(node)))
                for life in namesakes
            ]
            then = [life[cut - 1] for life, cut in zip(namesakes, cuts, strict=True) if cut]
            candidates = [node for node in then if node is then[-1] or uid_of(node) == labels_of(pod)["node"]]
            if not any(
                labels_of(n).get(STATE) == "in-maintenance" and n["spec"].get("unschedulable")
                for n in candidates
            ):
                yield f"{name_of(pod)} was evicted from a node that was not admitted and cordoned"

    def _writers(self):
        for entry in self.rig.audit():
            user, reads = entry["user"].get("username", ""), entry["verb"] in ("get", "list", "watch")
            if (
                dig(entry, "objectRef", "resource") == "nodes"
                and not reads
                and user
                and not user.endswith(":write")
            ):
                yield f"{user} wrote {entry['requestURI']}"

    def _order(self, lives, acknowledged):
        landed = set()
        for life in lives.values():
            name = name_of(life[0])
            data = (json.loads(annotations_of(node).get("cloud.sap/maintenance-data", "{}")) for node in life)
            for earlier, later in pairwise(
                filter(None, (dig(found, "Profiles", "default") for found in data))
            ):
                times = [datetime.fromisoformat(entry["Transition"]) for entry in (earlier, later)]
                stayed = times[0] == times[1] and later["Previous"] in (
                    earlier["Previous"],
                    earlier["Current"],
                )
                if not (
                    stayed
                    if later["Current"] == earlier["Current"]
                    else times[0] < times[1] and CYCLE[earlier["Current"]] == later["Current"]
                ):
                    yield f"{name} went back from {earlier} to {later}"
            numbers = [int(annotations_of(node)[CONFIG]) for node in life if CONFIG in annotations_of(node)]
            landed |= {(name, number) for number in numbers}
            if numbers != sorted(numbers):
                yield f"the writes to {name} landed out of order"
        yield from (
            f"the acknowledged write {write} never landed" for write in acknowledged if write not in landed
        )
