"""`agent/NODE` removes the object of a Node that is gone, and takes each of its updates to the writer."""

from collections.abc import Iterable

from queueworker.agent.node_agents import NODE_AGENTS, belongs_to, keep, seconds_left
from queueworker.contract import Cache, Failure, Key, Plan, Report, Source, Sync, View
from queueworker.contract.actions import Delete, NodePatch, Patch
from queueworker.kube.objects import NODES, Obj, Resource, annotations_of, dig, name_of, uid_of
from queueworker.kube.patches import annotating

# Whoever holds an agent's token can ask, so nothing else on the Node may be written this way.
_ALLOWED = {f"machineconfiguration.openshift.io/{key}" for key in ("state", "currentConfig", "reason", "ssh")}


class AgentsSync(Sync):
    name = "agent"
    sources = (Source(NODE_AGENTS, keep, optional=True),)

    def reads(self, node: Obj) -> object:
        return uid_of(node)

    def keys(self, resource: Resource, old: Obj | None, new: Obj | None, cache: Cache) -> Iterable[Key]:
        if resource == NODES:
            if old and not (new and uid_of(new) == uid_of(old)) and cache.get(NODE_AGENTS, [name_of(old)])[0]:
                yield self.key(name_of(old))
        elif new and (
            old is None or any(dig(old, at, "update") != dig(new, at, "update") for at in ("spec", "status"))
        ):
            yield self.key(name_of(new))

    def decide(self, key: Key, view: View) -> Plan:
        if not (agent := view.get(NODE_AGENTS, key.node)):
            return Plan(report=Report("no agent has reported", applies=False))
        node = view.get(NODES, key.node)
        if not (node and belongs_to(agent, node)):
            if belongs_to(agent, view.live(NODES, key.node)):
                return Plan(again=1)
            return Plan(actions=(Delete(NODE_AGENTS, agent, "its Node is gone"),))
        taken, asked = dig(agent, "spec", "update"), dig(agent, "status", "update")
        if taken and "result" not in taken:
            return _carry_out(agent, taken, node, view, view.last_failure(key))
        if asked and asked["id"] != dig(taken, "id") and seconds_left(asked, view.now) > 0:
            if foreign := sorted(asked["annotations"].keys() - _ALLOWED):
                error = f"{foreign[0][:300]} is no update state"
                asked = asked | {"annotations": {}, "result": "Refused", "error": error}
            gone = dict.fromkeys(dig(taken, "annotations") or ())  # A merge patch would keep these.
            update = {"result": None, "error": None} | asked | {"annotations": gone | asked["annotations"]}
            return _answer(agent, update, "take on an update from the node")
        if dig(agent, "status", "rebootRequired"):
            return Plan(report=Report("a reboot is required"))
        problem = dig(agent, "status", "problem")
        return Plan(report=Report(f"it cannot tell: {problem[:500]}" if problem else "no reboot is required"))


def _carry_out(agent: Obj, update: Obj, node: Obj, view: View, failure: Failure | None) -> Plan:
    wanted = {key: value for key, value in update["annotations"].items() if key in _ALLOWED}
    if wanted.items() <= annotations_of(view.live(NODES, name_of(node))).items():
        return _answer(agent, {"result": "Landed"}, "its update has landed")
    if failure and failure.status in (400, 403, 413, 422):
        return _answer(agent, {"result": "Refused", "error": failure.error[:2000]}, "its update was refused")
    if seconds_left(update, view.now) < 0:
        late = {"result": "Unknown", "error": "it was not written in time"}
        return _answer(agent, late, "its update expired")
    patch = NodePatch(node, annotating(wanted), "update state, by way of the cluster")
    return Plan(node_patch=patch, again=0, report=Report("an update is with the writer"))


def _answer(agent: Obj, update: Obj, cause: str) -> Plan:
    patch = Patch(NODE_AGENTS, agent, {"spec": {"update": update}}, cause)
    return Plan(actions=(patch,), report=Report(cause))
