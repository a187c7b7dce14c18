"""The syncs that the settings turn on."""

from collections.abc import Callable

from queueworker.kube.objects import CONFIG_MAPS, Obj, Resource, annotations_of, digest, pick
from queueworker.settings import Settings
from queueworker.syncs.base import NODE_SOURCE, Source, Sync, identity_of
from queueworker.syncs.machines import MachinesSync
from queueworker.syncs.maintenance.sync import MaintenanceSync
from queueworker.syncs.masters import MastersSync
from queueworker.syncs.pauses import AUTHORS, CONFIG_MAP
from queueworker.syncs.view import Cache


def _maintenance(settings: Settings) -> Sync | None:
    if settings.maintenance.file is None:
        return None
    return MaintenanceSync(settings.maintenance.file, settings.maintenance.max_not_ready)


SYNCS: dict[str, Callable[[Settings], Sync | None]] = {
    "masters": lambda settings: MastersSync(settings.masters) if settings.masters.enabled else None,
    "machine": lambda settings: MachinesSync(settings.machines) if settings.machines.enabled else None,
    "maintenance": _maintenance,
}

_LAYOUT = 1  # raise it when a release trims or indexes objects differently


class Catalog:
    def __init__(self, settings: Settings) -> None:
        self.syncs = {name: sync for name, build in SYNCS.items() if (sync := build(settings))}
        self.pause_source = Source(
            CONFIG_MAPS, _trim_pauses, settings.namespace, {"fieldSelector": f"metadata.name={CONFIG_MAP}"}
        )
        sources = [NODE_SOURCE, self.pause_source, *(s for sync in self.syncs.values() for s in sync.sources)]
        self.sources: dict[Resource, Source] = {source.resource: source for source in sources}
        # Snapshots made under another layout are thrown away, not compared.
        chosen = settings.model_dump(include={"namespace", "masters", "machines"})
        self.layout = digest([_LAYOUT, list(self.syncs), chosen])

    @property
    def maintenance(self) -> MaintenanceSync | None:
        sync = self.syncs.get(MaintenanceSync.name)
        return sync if isinstance(sync, MaintenanceSync) else None

    def parse(self, key: str) -> tuple[Sync | None, str]:
        """A key's sync, if that is on, and its node."""
        name, _, node = key.partition("/")
        return self.syncs.get(name), node

    def terms(self, resource: Resource, obj: Obj | None) -> set[str]:
        return (
            {term for sync in self._readers(resource) for term in sync.terms(resource, obj)} if obj else set()
        )

    def keys(self, resource: Resource, old: Obj | None, new: Obj | None, cache: Cache) -> set[str]:
        return {key for sync in self._readers(resource) for key in sync.keys(resource, old, new, cache)}

    def read_with(self, resource: Resource) -> set[Resource]:
        """Every resource of the syncs that read this one."""
        if resource == self.pause_source.resource:
            return set(self.sources)
        return {source.resource for sync in self._readers(resource) for source in sync.sources}

    def _readers(self, resource: Resource) -> list[Sync]:
        return [sync for sync in self.syncs.values() if any(s.resource == resource for s in sync.sources)]


def _trim_pauses(config_map: Obj) -> Obj:
    trimmed = identity_of(config_map) | pick(config_map, "data")
    trimmed["metadata"]["annotations"] = pick(annotations_of(config_map), AUTHORS)
    return trimmed
