"""The decision for one Node and one Machine API."""

from dataclasses import dataclass, field

import orjson

from queueworker.contract import Patch, View
from queueworker.formats.times import timestamp
from queueworker.kube import objects
from queueworker.kube.events import Event
from queueworker.kube.objects import NODES, Obj, dig, id_of, name_of, uid_of
from queueworker.kube.patches import annotating
from queueworker.syncs.machines.apis import MachineApi, MalformedAnnotation
from queueworker.syncs.machines.settings import Settings

# This marks a Machine whose link is ours to undo. It has the Node's name, UID and last known readiness,
# and `machines.clusterName` if that is set.
MARK = "queueworker.dev/link.v1"
# The snapshot of another workload cluster's Machine has only this field, which says why it is not ours.
FOREIGN = "foreign"


def linked_to(node_name: str) -> str:
    return f"linked:{node_name}"


def provided_by(provider_id: str) -> str:
    return f"provider:{objects.digest(provider_id)}"


def mark_of(machine: Obj | None) -> Obj:
    return objects.json_annotation(machine, MARK) or {}


def ref_of(machine: Obj | None) -> Obj:
    return dig(machine, "status", "nodeRef") or {}


@dataclass
class Links:
    api: MachineApi
    settings: Settings
    node_name: str
    node: Obj | None
    view: View
    patches: list[Patch] = field(default_factory=list)
    warnings: list[Event] = field(default_factory=list)
    error: str | None = None
    summary: str = ""

    def decide(self) -> None:
        held = self._find(linked_to(self.node_name))
        node = self.node or (self.view.live(NODES, self.node_name) if held else None)
        try:
            vouched = node and self.api.machine_named_by(node, self.settings.namespace)
        except MalformedAnnotation as malformed:
            self._warn("InvalidMachineAnnotation", str(malformed), node)
            return  # A typo is no reason to undo a link.
        live = node if node and not self.api.is_gone(node) else None
        wanted = live and (vouched or self._matching_provider(live, held))
        for machine in held:
            if id_of(machine) != wanted:
                self._unlink(machine, node, vouched=id_of(machine) == vouched)
        if live and wanted:
            self._link(wanted, live, vouched=bool(vouched))

    def _find(self, tag: str) -> list[Obj]:
        return [machine for machine in self.view.find(self.api.resource, tag) if FOREIGN not in machine]

    def _matching_provider(self, node: Obj, held: list[Obj]) -> str | None:
        provider_id = self.settings.match_provider_id and dig(node, "spec", "providerID")
        if not provider_id:
            return None
        matches = sorted(map(id_of, self._find(provided_by(provider_id))))
        if len(matches) > 1:
            self._warn("AmbiguousProviderID", f"Machines {', '.join(matches)} share its providerID", node)
            return next((id_of(machine) for machine in held if id_of(machine) in matches), None)
        return matches[0] if matches else None

    def _link(self, id: str, node: Obj, *, vouched: bool) -> None:
        machine = self.view.get(self.api.resource, id)
        if self.settings.namespace not in (None, id.partition("/")[0]):
            self._warn("MachineOfAnotherCluster", f"Machine {id} is outside machines.namespace", node)
            return
        if machine is None:
            self.error = f"Machine {id} does not exist; create it, or correct {self.api.annotation}"
            return
        if FOREIGN in machine:
            self._warn("MachineOfAnotherCluster", f"Machine {id} {machine[FOREIGN]}", node)
            return
        ref, mark = ref_of(machine), mark_of(machine)
        # A mark alone is a link in the making.
        holder = ref or {"name": mark.get("node"), "uid": mark.get("uid")}
        if self._held_by_another(holder):
            self._warn("MachineAlreadyLinked", f"Machine {id} is linked to node {holder['name']}", node)
            return
        self.summary = f"linked to Machine {id}"
        wanted = {"node": self.node_name, "uid": uid_of(node), "ready": objects.is_ready(node)}
        if self.settings.cluster_name:
            wanted["cluster"] = self.settings.cluster_name
        marked = mark.get("node") == self.node_name
        if not _refers_to(ref, node) or (marked and mark.get("uid") != uid_of(node)):
            # The mark goes first: a crash in between must not leave a link that we cannot tell is ours.
            self._mark(machine, wanted)
            self._set_status(machine, {"nodeRef": self.api.node_ref(node)}, f"link node {self.node_name}")
        elif marked and mark.get("ready") != wanted["ready"]:
            self._set_status(machine, {}, f"node {self.node_name} changed readiness")
            self._mark(machine, wanted)
        elif marked or vouched:
            self._mark(machine, wanted)  # The annotation may be gone by the time that we have to unlink.

    def _unlink(self, machine: Obj, node: Obj | None, *, vouched: bool) -> None:
        ref, mark = ref_of(machine), mark_of(machine)
        marked = mark.get("node") == self.node_name
        ours = marked and ref.get("name") == self.node_name and ref.get("uid") in (None, mark.get("uid"))
        if ours or (vouched and node and _refers_to(ref, node)):
            why = "is gone" if node is None or self.api.is_gone(node) else "no longer names it"
            self._set_status(machine, {"nodeRef": None}, f"unlink: node {self.node_name} {why}")
        if marked:
            self._mark(machine, None)

    def _held_by_another(self, ref: Obj) -> bool:
        if ref.get("name") in (None, "", self.node_name):
            return False
        other = self.view.get(NODES, ref["name"])
        if not (other and _refers_to(ref, other)):
            other = self.view.live(NODES, ref["name"])
        return bool(other and _refers_to(ref, other) and not self.api.is_gone(other))

    def _set_status(self, machine: Obj, fields: Obj, cause: str) -> None:
        body = {"status": fields | {"lastUpdated": timestamp(self.view.now)}}
        self.patches.append(Patch(self.api.resource, machine, body, cause, "status"))

    def _mark(self, machine: Obj, mark: Obj | None) -> None:
        if mark_of(machine) != (mark or {}):
            body = annotating({MARK: orjson.dumps(mark).decode() if mark else None})
            self.patches.append(Patch(self.api.resource, machine, body, "record whose link it is"))

    def _warn(self, reason: str, message: str, node: Obj | None) -> None:
        self.summary = message
        if node:
            self.warnings.append(Event(objects.reference_to(node), "Warning", reason, message))


def _refers_to(ref: Obj, node: Obj) -> bool:
    # Some APIs drop the UID.
    return ref.get("name") == name_of(node) and ref.get("uid") in (None, uid_of(node))
