"""The nodes that really reboot: their daemons and slow workloads, their bad days, and whoever is on call."""

import time
from collections import Counter

from queueworker.agent.node_agents import NODE_AGENTS
from queueworker.kube.objects import CONFIG_MAPS, NODES, PODS, dig, is_ready, name_of, uid_of
from queueworker.syncs.maintenance.checks.skips import EXCEPTIONS
from queueworker.syncs.maintenance.record import NodeRecord
from tests.support.containers import Containers
from tests.support.memory import REPLICA_SETS

METAL = ("metal-0", "metal-1", "metal-2")
VERIFY_WITHIN = 10
SLOW_START = 2
BROKEN_FOR = VERIFY_WITHIN + 5
SKIPPED_AFTER = 5


def owned_by(kind, name):
    return [{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": True}]


class Metal(Containers):
    """One thread does all of it. So a daemon is never back before its node's workload is known to be down."""

    def __init__(self, world, churn):
        self.world, self.churn, self.kube, self.fleet = world, churn, world.kube, world.fleet
        self.next_reboot = {}  # By node: "broken" or "lost".
        self.has_happened = Counter()
        self.violations = []
        self._broken, self._lost, self._since = {}, {}, {}
        self._boots = {}
        for name in METAL:
            self._add_node(name)
            churn.agents.start(name, server=world.rig.proxy.url)
            daemon = {"labels": {"app": "network"}, "ownerReferences": owned_by("DaemonSet", "network")}
            self.fleet.add_pod(f"network-{name}", name, daemon)
            labels = {"app": name}
            template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "i"}]}}
            spec = {"selector": {"matchLabels": labels}, "template": template}
            self.kube.create(REPLICA_SETS, {"metadata": {"namespace": "default", "name": name}, "spec": spec})
        super().__init__(world.rig, world.fleet, churn.agents.all, selector="app=network")
        self.is_broken = lambda pod: time.monotonic() < self._broken.get(pod["spec"]["nodeName"], 0)

    def doom(self, name, fate):
        """Its next reboot goes wrong."""
        with self.churn.held:
            self.next_reboot[name] = fate, self.world.checker.eras[-1]
            self.churn.agents.all[name].comes_back = fate != "lost"
        self.churn.agents.all[name].sentinel.touch()

    def look(self):
        with self.churn.held:
            for name in METAL:
                if node := self.kube.get(NODES, name):
                    self._run_its_workload(node)
                    self._meet_its_fate(node)
                    self._retry(node)
                else:
                    self._skip_and_replace(name)
            super().look()

    def _has_lasted(self, what, holds, seconds):
        if not holds:
            self._since.pop(what, None)
        return holds and time.monotonic() - self._since.setdefault(what, time.monotonic()) > seconds

    def _run_its_workload(self, node):
        """Its one pod has a local volume."""
        name = name_of(node)
        pod = self.kube.get(PODS, f"default/web-{name}")
        if dig(self.kube.get(REPLICA_SETS, f"default/{name}"), "status", "readyReplicas") != (pod and 1):
            status = {"replicas": 1, "readyReplicas": pod and 1}
            self.fleet.edit(f"default/{name}", {"status": status}, REPLICA_SETS, "status")
        if self._has_lasted(("start", name), not (pod or node["spec"].get("unschedulable")), SLOW_START):
            labels = {"app": name, "node": uid_of(node)}
            self.fleet.add_pod(
                f"web-{name}", name, {"labels": labels, "ownerReferences": owned_by("ReplicaSet", name)}
            )
        elif pod and not is_ready(pod):
            self.fleet.delete(f"default/web-{name}", PODS)  # A fault came between its creation and its start.

    def _meet_its_fate(self, node):
        name = name_of(node)
        host, (fate, era) = self.churn.agents.all[name], self.next_reboot.get(name, (None, None))
        if fate and (self.churn.is_calm or era is not self.world.checker.eras[-1]):
            self.next_reboot[name], fate, host.comes_back = (None, None), None, True
        boot, shown = host.boot_id.read_text().strip(), dig(node, "status", "nodeInfo", "bootID")
        has_rebooted, self._boots[name] = self._boots.get(name, boot) != boot, boot
        if has_rebooted and (fate == "broken" or (fate == "lost" and shown != boot)):
            self.has_happened[fate] += 1
            del self.next_reboot[name]
            if fate == "broken":
                self._broken[name] = time.monotonic() + BROKEN_FOR
            else:
                self._lost[name] = era
                self.fleet.delete(name)
                self.fleet.delete(name, NODE_AGENTS)  # No garbage collector runs here.
                return
        host.comes_back = fate != "lost"
        if shown != host.reported:  # As after a restore.
            host.reported = ""
        if self.kube.get(EXCEPTIONS, name):
            self.fleet.delete(name, EXCEPTIONS)

    def _retry(self, node):
        standing, name = NodeRecord.read(node).standing, name_of(node)
        is_held = standing.still_due or len(standing.orders) >= 3
        if is_held and dig(self.kube.get(NODE_AGENTS, name), "spec", "retry") != standing.retry_id:
            self.fleet.edit(name, {"spec": {"retry": standing.retry_id}}, NODE_AGENTS)
            self.has_happened["retried"] += 1

    def _skip_and_replace(self, name):
        if not self._has_lasted(("gone", name), True, SKIPPED_AFTER):
            return
        halts = any(dig(each, "data", "node") == name for each in self.kube.items(CONFIG_MAPS, "queueworker"))
        is_skipped = self.kube.get(EXCEPTIONS, name)
        if halts and not is_skipped:
            head = {"apiVersion": EXCEPTIONS.api_version, "kind": "MaintenanceException"}
            spec = {"type": "Skip", "nodeName": name, "duration": "1h", "reason": "lost"}
            self.kube.create(EXCEPTIONS, head | {"metadata": {"name": name}, "spec": spec})
        elif not halts:
            if not is_skipped and self._lost.get(name) is self.world.checker.eras[-1]:
                self.violations.append(f"{name} was lost, and nothing halted until it was skipped")
            self._add_node(name)
            del self._since["gone", name]

    def _add_node(self, name):
        self.fleet.add_node(name, {"zone": f"z{METAL.index(name)}", "cloud.sap/maintenance-profile": "metal"})
