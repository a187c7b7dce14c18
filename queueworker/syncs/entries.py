"""Intents as journal entries. `plan` and a dry run show the same ones."""

from collections.abc import Iterator

from queueworker.kube.objects import NODES, PODS, Obj, dig, id_of, name_of
from queueworker.kube.patches import replaced
from queueworker.store.entry import Entry
from queueworker.syncs.intents import Create, Delete, Evict, NodePatch, Notify, Patch, Plan


def patch_entry(key: str, patch: Patch, target: Obj) -> Entry:
    what = f"{patch.resource}/{id_of(target)}"
    return Entry("patch", key, what, patch.cause, replaced(target, patch.body), patch.body)


def node_entry(key: str, patch: NodePatch) -> Entry:
    node = patch.node
    if types := {condition["type"] for condition in dig(patch.body, "status", "conditions") or ()}:
        node = node | {
            "status": {"conditions": [c for c in node["status"]["conditions"] if c["type"] in types]}
        }
    return patch_entry(key, Patch(NODES, node, patch.body, patch.cause), node)


def object_entry(key: str, intent: Create | Delete) -> Entry:
    action = "create" if isinstance(intent, Create) else "delete"
    return Entry(action, key, f"{intent.resource}/{id_of(intent.obj)}", intent.cause)


def notify_entry(key: str, notify: Notify) -> Entry:
    cause = f"{notify.message.profile} is {notify.message.state}"
    return Entry("notify", key, f"notifier/{notify.notifier}", cause, after=notify.message.text)


def evict_entry(key: str, evict: Evict) -> Entry:
    cause = f"{evict.profile} drains {name_of(evict.node)}"
    return Entry("force-delete" if evict.force else "evict", key, f"{PODS}/{id_of(evict.pod)}", cause)


def side_entries(key: str, plan: Plan) -> Iterator[Entry]:
    """All but the Node write."""
    yield from (patch_entry(key, patch, patch.target) for patch in plan.patches)
    yield from (object_entry(key, intent) for intent in plan.creates + plan.deletes)
    yield from (notify_entry(key, notify) for notify in plan.notifications)
    yield from (evict_entry(key, evict) for evict in plan.evictions)
