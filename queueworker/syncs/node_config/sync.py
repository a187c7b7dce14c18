"""`config/NODE` publishes one node's condition. `config` alone looks after the checkpoints."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from queueworker.errors import UsageError
from queueworker.formats import yamlfile
from queueworker.formats.times import timestamp
from queueworker.kube import objects
from queueworker.kube.objects import CONFIG_MAPS, NODES, Obj, Resource, annotations_of, id_of, name_of, pick
from queueworker.kube.patches import annotating, difference
from queueworker.settings import Settings
from queueworker.syncs.base import NODE_SOURCE, Sync
from queueworker.syncs.config_maps import own_config_maps
from queueworker.syncs.intents import Create, Delete, NodePatch, Patch, Plan, Setback
from queueworker.syncs.node_config import condition, kubelet, records
from queueworker.syncs.node_config.assignment import Assignment
from queueworker.syncs.node_config.condition import Condition
from queueworker.syncs.node_config.records import FAILURE, REPORT, SOURCE, STATE, BadReference, State
from queueworker.syncs.view import Cache, View

_CHECKPOINT = "checkpoint"


class NodeConfigSync(Sync):
    name = "config"

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.sources = (NODE_SOURCE, own_config_maps(settings.namespace))

    @cached_property
    def init_config(self) -> str | None:
        if not (path := self._settings.node_config.init):
            return None
        text = yamlfile.decode(yamlfile.read_bytes(path), str(path))
        if errors := kubelet.inspect(text).errors:
            raise UsageError("\n".join(f"{path}: {error}" for error in errors))
        return text

    def reads(self, node: Obj) -> object:
        ours, current = (
            pick(annotations_of(node), *records.ANNOTATIONS),
            objects.condition_of(node, condition.TYPE),
        )
        return [objects.uid_of(node), ours, current] if ours or condition.is_bare_overlay(current) else None

    def terms(self, resource: Resource, obj: Obj) -> Iterator[str]:
        if resource == NODES:
            yield from map(_refers_to, _uids_on(obj))
        elif records.CHECKSUM in annotations_of(obj):
            yield _CHECKPOINT

    def keys(self, resource: Resource, old: Obj | None, new: Obj | None, cache: Cache) -> Iterator[str]:
        yield from super().keys(resource, old, new, cache)
        obj = new or old or {}
        if resource == NODES:
            if _uids_on(old) - _uids_on(new) or (old is None and self._settings.node_config.init):
                yield self.name
        elif name_of(obj).startswith(records.CHECKPOINT_PREFIX):
            yield self.name
            yield from map(self.key, cache.find(NODES, _refers_to(_uid_of_checkpoint(obj))))

    def decide(self, node_name: str, view: View) -> Plan:
        if not node_name:
            return self._tidy_checkpoints(view)
        node = view.get(NODES, node_name)
        return (
            self._publish(node, view, {})
            if node and self.reads(node)
            else Plan(summary="nothing is assigned")
        )

    def _publish(self, node: Obj, view: View, setbacks: Mapping[str, Setback]) -> Plan:
        before = pick(annotations_of(node), STATE, REPORT, FAILURE)
        after = dict(before)
        assignment = Assignment(self._settings, node, view, setbacks, State.on(node, STATE) or State())
        wanted = None
        if SOURCE in annotations_of(node):  # the sync owns the condition, so earlier reports are void
            wanted, after = assignment.decide(), {}
        elif STATE in before:
            wanted = assignment.decide()
        if wanted:
            after[STATE] = assignment.state.encode()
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
        summary = (
            f"{wanted.message or condition.NO_MESSAGE}: {wanted.reason}" if wanted else "nothing is reported"
        )
        return Plan(
            creates=tuple(assignment.creates),
            revise=lambda setbacks: self._publish(node, view, setbacks),
            node_patch=NodePatch(node, body, summary, status=True) if body else None,
            warnings=tuple(assignment.warnings),
            error="; ".join(assignment.errors) or None,
            again=assignment.again,
            summary=summary,
            since=objects.dig(current, "lastTransitionTime"),
        )

    def _tidy_checkpoints(self, view: View) -> Plan:
        saved = {_uid_of_checkpoint(obj): obj for obj in view.find(CONFIG_MAPS, _CHECKPOINT)}
        creates, patches = [], []
        if (text := self.init_config) is not None:
            wanted, copy = (
                records.checkpoint(self._settings.namespace, records.INIT, text),
                saved.pop(records.INIT, None),
            )
            if copy is None:
                creates.append(Create(CONFIG_MAPS, wanted, "publish the init config"))
            elif records.content_of(copy) != text:
                patches.append(Patch(CONFIG_MAPS, copy, wanted, "the init config changed"))
        unused = {uid for uid in saved if uid == records.INIT or not view.count(NODES, _refers_to(uid))}
        if unused:  # a last-known-good may be the only copy left, so the cache's word is not enough
            unused -= {uid for node in view.reader.items(NODES) for uid in _uids_on(node)} - {records.INIT}
        deletes = [Delete(CONFIG_MAPS, saved[uid], "no node refers to it") for uid in sorted(unused)]
        return Plan(creates=tuple(creates), patches=tuple(patches), deletes=tuple(deletes))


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
