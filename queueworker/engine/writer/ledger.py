"""The Nodes as the writer knows them: the snapshots in Redis, and on top whatever it knows to be newer.

It starts from a consistent list and takes in every write of ours, and lets go of a Node once the watcher
has caught up with it. Every question that a check can ask goes through it.
"""

import heapq
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

from queueworker.contract import Query, Reader, Refused, Selection, View
from queueworker.engine.catalog import Catalog
from queueworker.engine.store.memory import MemoryCache
from queueworker.engine.store.snapshots import Epoch, Snapshots
from queueworker.kube.client import Kube
from queueworker.kube.objects import NODES, Obj, Resource, is_newer, name_of, without_version


class Ledger:
    def __init__(self, kube: Kube, snapshots: Snapshots, catalog: Catalog) -> None:
        self._kube, self._snapshots, self._catalog = kube, snapshots, catalog
        self._ahead: MemoryCache | None = None  # It is None until the first admission needs it.
        self._epoch: Epoch | None = None
        self._lock = threading.Lock()

    def reset(self) -> None:
        self._epoch = None

    def note(self, node: Obj) -> None:
        with self._lock:
            if self._ahead:
                self._ahead.put(NODES, self._catalog.snapshot(NODES, node))

    @contextmanager
    def view(self, reader: Reader, doubtful: list[Obj]) -> Iterator[View]:
        """`doubtful` are Nodes as they will be if a request lands that may still. Both versions count."""
        epoch, catalog = self._current_epoch(), self._catalog
        if epoch != self._epoch or not self._ahead:
            self._list()
            self._epoch = epoch
        newer, possible = MemoryCache(catalog.tags), MemoryCache(catalog.tags)
        for node in self._still_ahead():
            newer.put(NODES, node)
        for node in doubtful:
            possible.put(NODES, catalog.snapshot(NODES, node))
        yield View(_Overlay(self._snapshots, newer, possible), reader)
        if self._current_epoch() != epoch:
            raise Refused("snapshots", "the snapshots were dropped while the writer read them")

    def _current_epoch(self) -> Epoch:
        epoch = self._snapshots.epochs().get(str(NODES))
        if not epoch:
            raise Refused("snapshots", "the Nodes have not been listed")
        if epoch.layout != self._catalog.layout:
            raise Refused("settings", "the watcher has other settings or another version than the writer")
        return epoch

    def _list(self) -> None:
        self._epoch, self._ahead = None, MemoryCache(lambda *_: set())
        for page in self._kube.pages(NODES):
            stored = self._snapshots.watched(NODES, [name_of(node) for node in page["items"]])
            for listed, snapshot in zip(page["items"], stored, strict=True):
                # A snapshot may be newer than the list, but never newer than a read that follows it.
                if snapshot and is_newer(snapshot, listed):
                    if (live := self._kube.get(NODES, name_of(listed))) and is_newer(snapshot, live):
                        self._snapshots.distrust(f"the version of Node {name_of(listed)} went back")
                        raise Refused("snapshots", "the cluster went back to an earlier state")
                elif not (snapshot and self._says_the_same(snapshot, listed)):
                    self.note(listed)

    def _still_ahead(self) -> Iterator[Obj]:
        assert self._ahead
        names = self._ahead.ids(NODES)
        pairs = zip(self._ahead.get(NODES, names), self._snapshots.watched(NODES, names), strict=True)
        for own, snapshot in pairs:
            assert own
            if snapshot is None:  # It is new or was deleted, and only the API server can tell which.
                ahead = self._kube.get(NODES, name_of(own)) is not None
            else:
                ahead = is_newer(own, snapshot) and not self._says_the_same(snapshot, own)
            if ahead:
                yield own
                continue
            with self._lock:
                if self._ahead.get(NODES, [name_of(own)]) == [own]:  # It may have been written again.
                    self._ahead.drop(NODES, name_of(own))

    def _says_the_same(self, snapshot: Obj, node: Obj) -> bool:
        """A heartbeat moves only the version, so a snapshot that is behind can still be right."""
        return without_version(snapshot) == without_version(self._catalog.snapshot(NODES, node))


class _Overlay:
    """A cache in which `newer` replaces what Redis holds, and `possible` counts beside it."""

    def __init__(self, stored: Snapshots, newer: MemoryCache, possible: MemoryCache) -> None:
        self._stored, self._newer, self._possible = stored, newer, possible
        self.installed = stored.installed

    def get(self, resource: Resource, ids: Sequence[str]) -> list[Obj | None]:
        possible, newer = self._possible.get(resource, ids), self._newer.get(resource, ids)
        versions = zip(possible, newer, self._stored.watched(resource, ids), strict=True)
        return [next(filter(None, each), None) for each in versions]

    def ids(self, resource: Resource) -> list[str]:
        return sorted({*self._stored.ids(resource), *self._newer.ids(resource)})

    def all(self, resource: Resource) -> Iterator[Obj]:
        return filter(None, self.get(resource, self.ids(resource)))

    def find(self, resource: Resource, tag: str) -> list[str]:
        stored = set(self._stored.find(resource, tag)).difference(self._newer.ids(resource))
        return sorted(stored.union(self._newer.find(resource, tag), self._possible.find(resource, tag)))

    def count(self, resource: Resource, tag: str | None = None) -> int:
        replaced = self._newer.ids(resource)
        uncertain = self._possible.ids(resource) if tag is None else self._possible.find(resource, tag)
        own = {*(replaced if tag is None else self._newer.find(resource, tag)), *uncertain}
        return self._stored.count(resource, tag, besides={*replaced, *uncertain}) + len(own)

    def select(self, resource: Resource, query: Query) -> Selection:
        # A Node that may come to have the tag that is asked to be lacking is counted under that tag alone.
        if query.lacking:
            query = query._replace(besides=query.besides.union(self._possible.find(resource, query.lacking)))
        layers = (self._newer, self._possible)
        own = {id for layer in layers for id in layer.select(resource, query._replace(named=None)).ids}
        others = query._replace(besides=query.besides.union(self._newer.ids(resource), own))
        stored = self._stored.select(resource, others)
        return Selection(stored.size + len(own), sorted([*stored.ids, *own])[: query.named])

    def tags(self, resource: Resource, prefix: str) -> Iterator[str]:
        layers = (self._stored, self._newer, self._possible)
        in_order = heapq.merge(*(layer.tags(resource, prefix) for layer in layers))
        return (tag for tag, _ in groupby(in_order) if self.count(resource, tag))
