"""The syncs as the engine sees them: what to watch, what to keep of it, and which keys a change causes."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

import orjson
from pydantic import BaseModel
from redis import RedisError

from queueworker import logs
from queueworker.contract import DEEDS, UNREADABLE, Cache, Record, Source, Sync, label_tag, pauses
from queueworker.contract.reporting import FleetReporter, NodeReporter, Reporter
from queueworker.engine.settings import Settings
from queueworker.errors import UsageError
from queueworker.formats.yamlfile import Finding
from queueworker.kube import objects
from queueworker.kube.objects import CONFIG_MAPS, NODES, Obj, Resource, dig, digest, id_of, name_of, pick

_LAYOUT = 5  # Raise this when a release keeps other fields or indexes objects differently.
_CONDITION = ("type", "status", "lastTransitionTime")
_WHOLE_CONDITION = (*_CONDITION, "reason", "message")
_VERSIONS = ("containerRuntimeVersion", "kernelVersion", "kubeletVersion")
_NODE_INFO = ("architecture", "bootID", "operatingSystem", "osImage", *_VERSIONS)


class Catalog:
    def __init__(
        self, settings: Settings, syncs: list[Sync], reporters: list[Reporter], missing: list[Finding]
    ) -> None:
        self.all = syncs
        self.node_reporters = [each for each in reporters if isinstance(each, NodeReporter)]
        self.fleet_reporters = [each for each in reporters if isinstance(each, FleetReporter)]
        self.missing = missing  # These say which plugins cannot be loaded. That stops roles, but not `pause`.
        self.syncs = {sync.name: sync for sync in self.all if sync.enabled}
        self.pause_kinds = ["sync", "node", *(sync.pause_kind for sync in self.all if sync.pause_kind)]
        self._whole_conditions = {type for sync in self.syncs.values() for type in sync.node_conditions}
        sources = [Source(NODES, self._keep_node), Source(CONFIG_MAPS, _keep_pauses, settings.namespace)]
        sources += [source for sync in self.syncs.values() for source in sync.sources]
        self.sources = {source.resource: source for source in sources}
        if clash := next((s for s in sources if _scope(s) != _scope(self.sources[s.resource])), None):
            raise UsageError(f"two syncs watch {clash.resource} in different scopes; turn one of them off")
        self._keepers = {each: [s.keep for s in sources if s.resource == each] for each in self.sources}
        self._readers = {
            resource: [sync for sync in self.syncs.values() if resource == NODES or _watches(sync, resource)]
            for resource in self.sources
        }
        # Snapshots made under another layout are thrown away.
        blocks = {name: sync.settings for name, sync in self.syncs.items()}
        described = json.dumps(sorted(blocks.items()), default=_comparable, skipkeys=True)
        self.layout = digest([_LAYOUT, settings.namespace, settings.dry_run, described])

    def snapshot(self, resource: Resource, obj: Obj) -> Obj:
        """Give what is kept of an object. One that cannot be stored keeps its name, and stops only itself."""
        identity = pick(obj, "apiVersion", "kind")
        identity["metadata"] = pick(obj["metadata"], "namespace", "name", "uid", "resourceVersion")
        try:
            snapshot = identity
            for keep in self._keepers.get(resource, ()):
                snapshot = _united(snapshot, keep(obj))
            orjson.dumps(snapshot)
        except Exception as error:
            return identity | {UNREADABLE: repr(error)[:200]}
        return snapshot

    def tags(self, resource: Resource, obj: Obj | None) -> set[str]:
        if obj is None or UNREADABLE in obj:
            return {UNREADABLE} if obj else set()
        tags = {label_tag(*label) for label in objects.labels_of(obj).items()}
        for sync in self._readers.get(resource, ()):
            try:
                tags.update(sync.tags(resource, obj))
            except Exception as error:
                name = f"{resource}/{id_of(obj)}"
                logs.warning("unreadable", object=name, sync=sync.name, error=repr(error))
                tags.add(UNREADABLE)
        return tags

    def keys(self, resource: Resource, old: Obj | None, new: Obj | None, cache: Cache) -> Iterator[str]:
        for sync in self._readers.get(resource, ()):
            try:
                yield from map(str, sync.keys(resource, old, new, cache))
            except RedisError:
                raise
            except Exception:  # The key meets the same trouble when it runs, and fails where people see it.
                yield str(sync.key(name_of(new or old or {}) if resource == NODES else ""))

    def records(self, resource: Resource, old: Obj | None, new: Obj | None) -> Iterator[Record]:
        if UNREADABLE in (new or ()):
            return
        if resource == CONFIG_MAPS and name_of(new or old or {}) == pauses.CONFIG_MAP:
            yield from (Record(DEEDS, deed) for deed in pauses.deeds_between(old, new))
        for sync in self._readers.get(resource, ()):
            try:
                yield from sync.records(resource, None if UNREADABLE in (old or ()) else old, new)
            except Exception as error:
                logs.warning(
                    "not-recorded", object=f"{resource}/{id_of(new or old or {})}", error=repr(error)
                )

    def hints(self, cache: Cache, has_objects: Callable[[Source], bool]) -> list[str]:
        reporters = (each for each in self.fleet_reporters if each.sync.enabled)
        return [text for reporter in reporters for text in reporter.hints(cache, has_objects)]

    def pause_names(self, kind: str, ids_of: Callable[[Resource], list[str]]) -> list[str] | None:
        """Give the names that a pause of this kind may have, or None if they are not known."""
        if kind == "sync":
            return [sync.name for sync in self.all]
        return next((sync.pause_names(ids_of) for sync in self.all if sync.pause_kind == kind), None)

    def needed_by(self, sync: Sync | None) -> list[Resource]:
        return [NODES, CONFIG_MAPS, *(source.resource for source in (sync.sources if sync else ()))]

    def _keep_node(self, node: Obj) -> Obj:
        """A kubelet's heartbeat changes none of this."""
        conditions = [
            pick(c, *(_WHOLE_CONDITION if c.get("type") in self._whole_conditions else _CONDITION))
            for c in dig(node, "status", "conditions") or ()
        ]
        node_info = pick(dig(node, "status", "nodeInfo"), *_NODE_INFO)
        return {
            "metadata": pick(node["metadata"], "labels", "annotations", "finalizers", "deletionTimestamp"),
            "spec": node.get("spec") or {},
            "status": {"conditions": conditions, "nodeInfo": node_info},
        }


def _keep_pauses(config_map: Obj) -> Obj:
    if name_of(config_map) != pauses.CONFIG_MAP:
        return {}
    metadata = pick(config_map["metadata"], "annotations", "managedFields")
    return pick(config_map, "data") | {"metadata": metadata}


def _watches(sync: Sync, resource: Resource) -> bool:
    return any(source.resource == resource for source in sync.sources)


def _comparable(value: object) -> object:
    """Give a setting as every process has it. Pods differ in their paths, and in the order of a set."""
    if isinstance(value, BaseModel):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    return isinstance(value, Path) or repr(value)


def _scope(source: Source) -> object:
    return source.namespace, source.name, source.cluster


def _united(kept: Obj, more: Obj) -> Obj:
    united = kept | more
    for name, value in more.items():
        if isinstance(value, dict) and isinstance(kept.get(name), dict):
            united[name] = _united(kept[name], value)
    return united
