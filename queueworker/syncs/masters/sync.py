"""One key, `masters`, which keeps the status of the operator resource."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import orjson

from queueworker.contract import Cache, Key, Patch, Plan, Report, Source, Sync, View
from queueworker.formats.selectors import Selector
from queueworker.formats.times import timestamp
from queueworker.kube import objects
from queueworker.kube.events import Event
from queueworker.kube.objects import NODES, Obj, Resource, dig, is_ready, name_of, pick, uid_of
from queueworker.kube.patches import annotating
from queueworker.syncs.masters.settings import Settings

CONDITION = "NodeControllerDegraded"
EVENT_SOURCE = "queueworker-node-controller"
UIDS = "queueworker.dev/master-uids.v1"  # This stands in for `nodeUID` where the CRD would drop that.
MASTER = "master"


class MastersSync(Sync):
    name = section = "masters"
    Settings = Settings

    def __init__(self, settings: Any, namespace: str) -> None:
        super().__init__(settings, namespace)
        self._selectors = [Selector(text) for text in settings.selectors]
        self._resource = Resource(settings.target.api_version, settings.target.resource)
        self.sources = (Source(self._resource, _keep_of_target, name=settings.target.name),)

    def reads(self, node: Obj) -> object:
        return [uid_of(node), is_ready(node)] if self._is_master(node) else None

    def tags(self, resource: Resource, obj: Obj) -> Iterable[str]:
        return [MASTER] if resource == NODES and self._is_master(obj) else []

    def keys(self, resource: Resource, old: Obj | None, new: Obj | None, cache: Cache) -> Iterable[Key]:
        yield from super().keys(resource, old, new, cache)
        if resource != NODES:
            if _our_part(old) != _our_part(new):
                yield Key(self.name)
        elif old and not (new and uid_of(new) == uid_of(old)):
            # With no master visible, entries outlive their labels and go with their Nodes.
            [target] = cache.get(self._resource, [self.settings.target.name])
            if name_of(old) in _entries(target):
                yield Key(self.name)

    def key(self, node_name: str) -> Key:
        return Key(self.name)

    def decide(self, key: Key, view: View) -> Plan:
        target = view.get(self._resource, self.settings.target.name)
        if target is None:
            return Plan(report=Report(f"{self._resource}/{self.settings.target.name} does not exist"))
        nodes = {name_of(node): node for node in view.find(NODES, MASTER) if self._is_master(node)}
        for name in _entries(target).keys() - nodes.keys():
            if node := view.live(NODES, name):
                nodes[name] = node
        masters = {name: node for name, node in sorted(nodes.items()) if self._is_master(node)}
        condition = self._condition(masters, objects.condition_of(target, CONDITION), timestamp(view.now))
        uids = {name: uid_of(node) for name, node in (masters or nodes).items()}
        return self._plan(target, _confirmed(uids, target, view), masters.keys(), condition)

    def _plan(self, target: Obj, uids: dict[str, str], masters: Iterable[str], condition: Obj) -> Plan:
        old, known = _entries(target), _known_uids(target)
        kept = [name for name in old if name in uids and known.get(name, uids[name]) == uids[name]]
        # A replaced master leaves in this write and returns in the next, because OpenShift's CRD
        # does not let an entry shed its revision.
        removed = [name for name in old if name not in kept]
        added = [name for name in masters if name not in old]
        unknown = [name for name in kept if name not in known]

        def event(type: str, reason: str, message: str) -> Event:
            return Event(objects.reference_to(target), type, reason, message, EVENT_SOURCE)

        status: Obj = {}
        events = [
            event("Warning", "MasterNodeRemoved", f"Observed removal of master node {n}") for n in removed
        ]
        events += [event("Normal", "MasterNodeObserved", f"Observed new master node {n}") for n in added]
        listed = {name: uids[name] for name in kept + added}
        if removed or added or unknown:
            status["nodeStatuses"] = [old.get(n, {}) | {"nodeName": n, "nodeUID": uids[n]} for n in listed]
        alone = None
        if condition != (previous := objects.condition_of(target, CONDITION)):
            conditions = {c["type"]: c for c in dig(target, "status", "conditions") or ()}
            status["conditions"] = list((conditions | {CONDITION: condition}).values())
            is_news = condition["message"] != dig(previous, "message")
            news = (event("Normal", "MasterNodesReadyChanged", condition["message"]),) if is_news else ()
            events += news
            body = {"status": pick(status, "conditions")}
            alone = Patch(self._resource, target, body, condition["message"], "status", news)

        def annotate(uids: Obj) -> Patch:
            note = annotating({UIDS: orjson.dumps(uids).decode()})
            return Patch(self._resource, target, note, "to recognise a replaced master")

        patches = []
        annotated = _annotated_uids(target)
        if outdated := {name: uids[name] for name in added if annotated.get(name, uids[name]) != uids[name]}:
            # It goes first, or the new entry looks replaced too.
            patches.append(annotate(annotated | outdated))
        if status:
            cause = "; ".join(event.message for event in events) or "the status was out of date"
            patches.append(Patch(self._resource, target, {"status": status}, cause, "status", tuple(events)))
        if alone and "nodeStatuses" in status:  # A list that is refused must not hide a failed master.
            patches = [replace(patch, otherwise=alone) for patch in patches]
        if unknown or (UIDS in objects.annotations_of(target) and annotated | outdated != listed):
            patches.append(annotate(listed))
        report = Report(condition["message"], condition["lastTransitionTime"])
        return Plan(actions=tuple(patches), report=report)

    def _condition(self, masters: dict[str, Obj], previous: Obj | None, now: str) -> Obj:
        reason = "MasterNodesReady"
        if not masters:
            selectors = " or ".join(f'"{text}"' for text in self.settings.selectors)
            status, reason, message = "Unknown", "NoMasterNodes", f"No node matches {selectors}"
        elif unready := [name for name, node in masters.items() if not is_ready(node)]:
            status, message = "True", f'The master node(s) "{",".join(unready)}" not ready'
        else:
            status, message = "False", "All master node(s) are ready"
        since = dig(previous, "lastTransitionTime") if dig(previous, "status") == status else None
        ours = {"type": CONDITION, "status": status, "reason": reason, "message": message}
        return (previous or {}) | ours | {"lastTransitionTime": since or now}

    def _is_master(self, node: Obj) -> bool:
        labels = objects.labels_of(node)
        return any(selector.matches(labels) for selector in self._selectors)


def _confirmed(uids: dict[str, str], target: Obj, view: View) -> dict[str, str]:
    """An entry that disagrees with the cache may be the newer of the two, so ask before dropping it."""
    doubted = [name for name, uid in _known_uids(target).items() if uids.get(name, uid) != uid]
    return uids | {name: uid_of(node) for name in doubted if (node := view.live(NODES, name))}


def _keep_of_target(target: Obj) -> Obj:
    status = pick(target.get("status"), "nodeStatuses", "conditions")
    return objects.only_annotations(target, UIDS) | {"status": status}


def _our_part(target: Obj | None) -> object:
    if target is None:
        return None
    condition = objects.condition_of(target, CONDITION)
    return uid_of(target), list(_entries(target)), _known_uids(target), condition


def _entries(target: Obj | None) -> dict[str, Obj]:
    return {entry["nodeName"]: entry for entry in dig(target, "status", "nodeStatuses") or ()}


def _known_uids(target: Obj) -> dict[str, str]:
    annotated = _annotated_uids(target)
    uids = {name: entry.get("nodeUID") or annotated.get(name) for name, entry in _entries(target).items()}
    return {name: uid for name, uid in uids.items() if uid}


def _annotated_uids(target: Obj) -> Obj:
    return objects.json_annotation(target, UIDS) or {}
