"""Plays each node's agent, and its kubelet as far as a reboot goes."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from queueworker.agent.node_agents import (
    NODE_AGENTS,
    REBOOT,
    UPGRADE_STEPS,
    components_of,
    open_order,
    seconds_left,
    unfit_for,
)
from queueworker.formats.times import timestamp
from queueworker.kube.objects import NODES, PODS, Obj, Resource, dig, id_of, is_ready, name_of, pick
from queueworker.kube.patches import merged
from queueworker.world.clock import Clock
from queueworker.world.cluster import Cluster
from queueworker.world.upgrades import Upgrades


@dataclass
class Host:
    """How one machine behaves, and what it has done."""

    action_seconds: float = 120  # A reboot takes this long too.
    fails: bool = False  # The command of each action exits with an error.
    comes_back: bool = True  # Otherwise it stays down after a reboot.
    daemons_seconds: float | None = (
        20  # Its ready pods take this long to be so again after a reboot, or never.
    )
    clears_sentinel: bool = True
    started: list[str] = field(default_factory=list)
    upgrade_seconds: float = 30
    # What goes wrong, by a step of an upgrade and its version: `fails`, `needs a reboot`, or for `apply` also
    # `kills the kubelet` and `cuts the network`.
    troubles: dict[tuple[str, str], str] = field(default_factory=dict)
    applied: list[str] = field(default_factory=list)  # Every version that was ever applied, in order.


class Hosts:
    def __init__(self, cluster: Cluster, clock: Clock) -> None:
        self.all: dict[str, Host] = defaultdict(Host)
        self._cluster, self._clock = cluster, clock
        self._boots = count(1)
        self._upgrades = Upgrades(self, clock)
        self.cut_off: dict[str, Obj] = {}  # What each such agent has yet to report.
        cluster.watchers.append(self._see)

    def start_agent(self, node: str, *, reboot_required: bool) -> Host:
        status = {"bootID": "boot-0", "rebootRequired": reboot_required}
        self._cluster.patch(NODES, node, {"status": {"nodeInfo": pick(status, "bootID")}})
        self._cluster.save(NODE_AGENTS, {"metadata": {"name": node}, "status": status})
        return self.all[node]

    def versions_of(self, node: str) -> dict[str, str]:
        agent = merged(self._cluster.get(NODE_AGENTS, node), {"status": self.cut_off.get(node, {})})
        return {name: each["version"] for name, each in components_of(agent).items() if "version" in each}

    def set_versions(self, node: str, versions: dict[str, str], **more: object) -> None:
        if versions:
            listed = [
                {"name": name, "version": each} for name, each in (self.versions_of(node) | versions).items()
            ]
            self.report(node, {"components": listed} | more)

    def reconnect(self, node: str) -> None:
        self.report(node, self.cut_off.pop(node, {}))
        self.set_ready(node, "True")
        self._start(node)

    def _see(self, resource: Resource, old: Obj | None, new: Obj | None) -> None:
        if resource == NODE_AGENTS and new and open_order(new):
            self._clock.after(0, partial(self._start, name_of(new)))

    def _start(self, node: str) -> None:
        agent, host = self._cluster.get(NODE_AGENTS, node), self.all[node]
        if (
            node in self.cut_off
            or not (order := open_order(agent))
            or seconds_left(order, self._clock.now) <= 0
        ):
            return
        if unfit_for(order, self._cluster.get(NODES, node), dig(agent, "status", "bootID")):
            return
        host.started.append(order["action"])
        started = {"state": "Started", "bootID": dig(agent, "status", "bootID"), "message": None}
        self.report(node, {"order": pick(order, "id", "action") | started})
        if order["action"] in UPGRADE_STEPS:
            self._upgrades.step(node, order)
        elif host.fails:
            self.report(node, {"order": {"state": "Failed", "message": "its command exited with 1"}})
        elif order["action"] != REBOOT:
            self._clock.after(
                host.action_seconds, partial(self.report, node, {"order": {"state": "Succeeded"}})
            )
        else:
            self.set_ready(node, "Unknown")
            if host.comes_back:
                self._clock.after(host.action_seconds, partial(self.boot, node))

    def boot(self, node: str) -> None:
        """At first the pods keep the status that they had, as they do until a kubelet reports anew."""
        host, boot = self.all[node], {"bootID": f"boot-{next(self._boots)}"}
        has_order = dig(self._cluster.get(NODE_AGENTS, node), "status", "order")
        ending = {"order": {"state": "Succeeded"}} if has_order else {}
        self.report(node, boot | {"rebootRequired": not host.clears_sentinel} | ending)
        for pod in filter(is_ready, self._cluster.items(PODS, fieldSelector=f"spec.nodeName={node}")):
            set_ready = partial(self._cluster.set_conditions, PODS, id_of(pod))
            self._clock.after(1, partial(set_ready, [{"type": "Ready", "status": "False"}]))
            if host.daemons_seconds is not None:
                self._clock.after(
                    1 + host.daemons_seconds, partial(set_ready, [{"type": "Ready", "status": "True"}])
                )
        self._cluster.patch(NODES, node, {"status": {"nodeInfo": boot}})
        self.set_ready(node, "True")

    def report(self, node: str, status: Obj) -> None:
        if node in self.cut_off:
            self.cut_off[node] = merged(self.cut_off[node], status)
        else:
            self._cluster.patch(NODE_AGENTS, node, {"status": status})

    def set_ready(self, node: str, status: str) -> None:
        ready = {"type": "Ready", "status": status, "lastTransitionTime": timestamp(self._clock.now)}
        self._cluster.set_conditions(NODES, node, [ready])
