"""Plays an agent's steps of an upgrade, and the host that undoes one which is not confirmed."""

from collections import defaultdict
from functools import partial
from typing import TYPE_CHECKING

from queueworker.agent.node_agents import APPLY, CHECK, CONFIRM, UNDO
from queueworker.kube.objects import Obj
from queueworker.world.clock import Clock

if TYPE_CHECKING:
    from queueworker.world.hosts import Hosts


class Upgrades:
    def __init__(self, hosts: "Hosts", clock: Clock) -> None:
        self._hosts, self._clock = hosts, clock
        self._verdicts: dict[str, dict[str, str]] = defaultdict(dict)  # Each node has its last upgrade's.

    def step(self, node: str, order: Obj) -> None:
        seconds = self._hosts.all[node].upgrade_seconds if order["action"] in (APPLY, UNDO) else 1
        self._clock.after(seconds, partial(self._finish, node, order["action"], order["upgrade"]))

    def _finish(self, node: str, action: str, upgrade: Obj) -> None:
        id, side = upgrade["id"], "from" if action in (UNDO, CHECK) else "to"
        has_worked = "fails" not in self._troubles(node, action, upgrade, side)
        if action == APPLY:
            self._verdicts[node] = {id: "open"}
            self._install(node, action, upgrade, side)
            self._clock.after(upgrade["confirmWithin"], partial(self._undo, node, upgrade, "open"))
        elif action == UNDO:
            has_worked = self._undo(node, upgrade, "open", "confirmed")
        elif action == CONFIRM and (has_worked := has_worked and self._verdicts[node].get(id) == "open"):
            self._verdicts[node][id] = "confirmed"
        ending = (
            {"state": "Succeeded"}
            if has_worked
            else {"state": "Failed", "message": "its command exited with 1"}
        )
        self._hosts.report(node, {"order": ending})

    def _undo(self, node: str, upgrade: Obj, *verdicts: str) -> bool:
        if self._verdicts[node].get(upgrade["id"]) not in verdicts:
            return True
        if "fails" in self._troubles(node, UNDO, upgrade, "from"):
            return False
        self._verdicts[node][upgrade["id"]] = "undone"
        self._install(node, UNDO, upgrade, "from")
        self._hosts.reconnect(node)
        return True

    def _install(self, node: str, action: str, upgrade: Obj, side: str) -> None:
        troubles = self._troubles(node, action, upgrade, side)
        versions = {each["component"]: each[side] for each in upgrade["changes"]}
        self._hosts.all[node].applied += versions.values()
        if "cuts the network" in troubles:
            self._hosts.cut_off[node] = {}
        if troubles & {"cuts the network", "kills the kubelet"}:
            self._hosts.set_ready(node, "Unknown")
        self._hosts.set_versions(
            node, versions, **{"rebootRequired": True} if "needs a reboot" in troubles else {}
        )

    def _troubles(self, node: str, action: str, upgrade: Obj, side: str) -> set[str | None]:
        return {self._hosts.all[node].troubles.get((action, each[side])) for each in upgrade["changes"]}
