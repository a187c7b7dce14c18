"""`config/NODE` publishes one node's condition. `config` alone looks after the checkpoints."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from queueworker.agent import node_agents
from queueworker.agent.node_agents import KUBELET_CONFIG, LOCAL, NODE_AGENTS, components_of
from queueworker.contract import Cache, Key, Plan, Report, Source, Sync, View
from queueworker.contract.actions import Action, Create, Delete, NodePatch, Obstacle, Patch
from queueworker.formats.times import timestamp
from queueworker.kube import objects
from queueworker.kube.objects import CONFIG_MAPS, NODES, Obj, Resource, annotations_of, id_of, name_of, pick
from queueworker.kube.patches import annotating, difference
from queueworker.kubelet_config import records
from queueworker.kubelet_config.records import FAILURE, REPORT, SOURCE, STARTS, STATE, BadReference, State
from queueworker.syncs.node_config import condition
from queueworker.syncs.node_config.assignment import Assignment
from queueworker.syncs.node_config.condition import NO_MESSAGE, Condition
from queueworker.syncs.node_config.init_file import InitFile
from queueworker.syncs.node_config.settings import SECTION, Settings

_CHECKPOINT = "checkpoint"


class NodeConfigSync(Sync):
    name, section = "config", SECTION
    Settings = Settings
    node_conditions = (condition.TYPE,)

    def __init__(self, settings: Any, namespace: str) -> None:
        super().__init__(settings, namespace)
        self.sources = (
            Source(CONFIG_MAPS, _keep_checkpoint, namespace),
            Source(NODE_AGENTS, node_agents.keep, optional=True),
        )
        self.files: InitFile = InitFile(settings.init)

    def reads(self, node: Obj) -> object:
        ours = pick(annotations_of(node), *records.ANNOTATIONS)
        current = objects.condition_of(node, condition.TYPE)
        is_down = '"trial"' in ours.get(STATE, "") and not objects.is_ready(node)
        return (
            [objects.uid_of(node), ours, current, is_down]
            if ours or condition.is_bare_overlay(current)
            else None
        )

    def tags(self, resource: Resource, obj: Obj) -> Iterator[str]:
        if resource == NODES:
            yield from map(_refers_to, _uids_on(obj))
        elif records.CHECKSUM in annotations_of(obj):
            yield _CHECKPOINT

    def keys(self, resource: Resource, old: Obj | None, new: Obj | None, cache: Cache) -> Iterator[Key]:
        yield from super().keys(resource, old, new, cache)
        obj = new or old or {}
        if resource == NODES:
            if _uids_on(old) - _uids_on(new) or (old is None and self.settings.init):
                yield Key(self.name)
        elif resource == NODE_AGENTS:
            before, after = (
                objects.dig(components_of(each), KUBELET_CONFIG, "version") for each in (old, new)
            )
            yield from [self.key(name_of(obj))] if before != after and {before, after} - {None, LOCAL} else []
        elif name_of(obj).startswith(records.CHECKPOINT_PREFIX):
            yield Key(self.name)
            yield from map(self.key, cache.find(NODES, _refers_to(_uid_of_checkpoint(obj))))

    def decide(self, key: Key, view: View) -> Plan:
        if not key.node:
            return self._tidy_checkpoints(view)
        if (node := view.get(NODES, key.node)) and self.reads(node):
            return self._publish(node, view, {})
        return Plan(report=Report("nothing is assigned"))

    def _publish(self, node: Obj, view: View, obstacles: Mapping[str, Obstacle]) -> Plan:
        before = pick(annotations_of(node), STATE, REPORT, FAILURE, STARTS)
        after = dict(before)
        state = State.on(node, STATE) or State()
        assignment = Assignment(self.settings, self.namespace, node, view, obstacles, state)
        wanted = None
        if SOURCE in annotations_of(node):  # The sync owns the condition, so earlier reports are void.
            wanted, after = assignment.decide(), pick(before, STARTS)
        elif STATE in before:
            wanted = assignment.decide()
        if wanted:
            after[STATE] = assignment.state.encode()
        if assignment.starts and assignment.starts.by_agent:
            after[STARTS] = assignment.starts.encode()
        if REPORT in after:
            reported = objects.json_annotation(node, REPORT) or {}
            wanted = Condition(*(str(reported.get(name) or "") for name in ("message", "reason", "status")))
        if FAILURE in after:
            wanted = (wanted or Condition()).overlaid(after[FAILURE])

        body = annotating(changed) if (changed := difference(before, after)) else {}
        current = objects.condition_of(node, condition.TYPE)
        if wanted and (entry := wanted.patch(current, timestamp(view.now))):
            body["status"] = {"conditions": [entry]}
        elif not wanted and condition.is_bare_overlay(current):
            body["status"] = {"conditions": [{"type": condition.TYPE, "$patch": "delete"}]}
        summary = f"{wanted.message or NO_MESSAGE}: {wanted.reason}" if wanted else "nothing is reported"
        return Plan(
            actions=tuple(assignment.creates),
            revise=lambda obstacles: self._publish(node, view, obstacles),
            node_patch=NodePatch(node, body, summary, status=True) if body else None,
            warnings=tuple(assignment.warnings),
            error="; ".join(assignment.errors) or None,
            again=assignment.again,
            report=Report(summary, objects.dig(current, "lastTransitionTime")),
        )

    def _tidy_checkpoints(self, view: View) -> Plan:
        saved = {_uid_of_checkpoint(obj): obj for obj in view.find(CONFIG_MAPS, _CHECKPOINT)}
        actions: list[Action] = []
        if (text := self.files.text) is not None:
            wanted = records.checkpoint(self.namespace, records.INIT, text)
            copy = saved.pop(records.INIT, None)
            if copy is None:
                actions.append(Create(CONFIG_MAPS, wanted, "publish the init config"))
            elif records.content_of(copy) != text:
                actions.append(Patch(CONFIG_MAPS, copy, wanted, "the init config changed"))
        unused = {uid for uid in saved if uid == records.INIT or not view.count(NODES, _refers_to(uid))}
        if unused:  # A last-known-good may be the only copy left, so the cache is not trusted with this.
            unused -= {uid for node in view.reader.items(NODES) for uid in _uids_on(node)} - {records.INIT}
        actions += [Delete(CONFIG_MAPS, saved[uid], "no node refers to it") for uid in sorted(unused)]
        return Plan(actions=tuple(actions))


def _keep_checkpoint(config_map: Obj) -> Obj:
    if not name_of(config_map).startswith(records.CHECKPOINT_PREFIX):
        return {}
    return objects.only_annotations(config_map, records.CHECKSUM) | pick(config_map, "data")


def _uids_on(node: Obj | None) -> set[str]:
    uids: set[str | None] = set()
    if node and STATE in annotations_of(node) and (state := State.on(node, STATE)):
        uids |= {state.current, state.last_known_good}
    if SOURCE in annotations_of(node):
        with suppress(BadReference):
            uids.add(records.read_source(annotations_of(node)[SOURCE])["uid"])
    return {uid for uid in uids if uid}


def _refers_to(uid: str) -> str:
    return f"config:{uid}"


def _uid_of_checkpoint(obj: Obj) -> str:
    return id_of(obj).partition(f"/{records.CHECKPOINT_PREFIX}")[2]
