"""Keeps the snapshots of one resource current: a paged list, then a watch from where that ended."""

import time
from collections.abc import Callable, Iterable
from urllib.parse import urlencode

import orjson
from urllib3.exceptions import ReadTimeoutError

from queueworker import logs
from queueworker.backoff import Backoff
from queueworker.contract import Source
from queueworker.engine.settings import Watcher
from queueworker.kube.client import Kube
from queueworker.kube.failures import ApiError
from queueworker.kube.objects import Obj, id_of, version_of, without_version
from queueworker.metrics import Metrics
from watchers.feed import Feed, Update

_LOOK_FOR_CRD_EVERY = 3
_SHORTEST_WATCH = 1  # A server that ends every watch at once is not asked faster than this.


class Reflector:
    def __init__(
        self,
        kube_for: Callable[[Source], Kube],
        feed: Feed,
        source: Source,
        settings: Watcher,
        metrics: Metrics,
    ) -> None:
        self.source = source
        self.backoff = Backoff(f"watch-{source.resource.plural}", feed.over, longest=10)
        self.heard_at = time.monotonic()
        self._kube_for, self._feed, self._settings, self._resource = kube_for, feed, settings, source.resource
        self._stored = metrics.events.labels(str(source.resource), "stored")
        self._filtered = metrics.events.labels(str(source.resource), "filtered")
        self._known: dict[str, str] = {}  # Each snapshot is here as its `_contents`.
        self._version: str | None = None
        self._installed: bool | None = None

    @property
    def is_listed(self) -> bool:
        return self._version is not None or self._installed is False

    @property
    def _kube(self) -> Kube:
        return self._kube_for(self.source)  # Another cluster's kubeconfig may be unusable for now.

    def run(self) -> None:
        while not self._feed.over.is_set():
            with self.backoff.survived():
                self._list_and_watch()

    def _list_and_watch(self) -> None:
        try:
            if self._version is None or self._went_back(self._version):
                self._list()
            if self._version is None:
                self._feed.over.wait(_LOOK_FOR_CRD_EVERY)
            else:
                self._watch(self._version)
        except Exception as error:
            status = error.status if isinstance(error, ApiError) else None
            # Any other failure may be an API server that comes back with an older etcd, so we list again.
            if isinstance(error.__cause__, ReadTimeoutError) or status == 429:
                raise
            watching, self._version = self._version, None
            if not (watching and status in (404, 410)):
                raise
            logs.info("relist", resource=str(self._resource), cause=str(error))
            self._feed.over.wait(0.1)

    def _went_back(self, version: str) -> bool:
        """A watch from a version that the cluster has yet to reach again would be silent, and not fail."""
        query = {"fieldSelector": "metadata.name=-"} | self.source.query  # Only the version is wanted.
        path = f"{self._resource.collection(self.source.namespace)}?{urlencode(query)}"
        return int(version_of(self._kube.request("GET", path))) < int(version)

    def _list(self) -> None:
        self._version = None
        warm = self._feed.begin_list(self._resource)
        versions, self._known = {}, {}
        for obj in self._feed.snapshots.scan(self._resource):
            versions[id_of(obj)], self._known[id_of(obj)] = int(version_of(obj)), _contents(obj)
        unseen = set(self._known)
        version = None
        query = self.source.query | {"limit": str(self._settings.page_size)}
        try:
            for page in self._kube.pages(self._resource, self.source.namespace, **query):
                if any(int(version_of(obj)) < versions.get(id_of(obj), 0) for obj in page["items"]):
                    self._feed.snapshots.distrust(f"the versions of {self._resource} went back")
                    self._feed.over.set()
                    return
                unseen -= set(map(id_of, page["items"]))
                self._absorb(((id_of(obj), obj) for obj in page["items"]), with_keys=warm)
                version = version_of(page)
        except ApiError as error:
            if not self.source.is_absent(error):
                raise
            version = None  # Its CRD is not installed, so it has no objects.
        self._absorb(((id, None) for id in unseen), with_keys=warm)
        self._feed.end_list(self._resource, installed=version is not None)
        if version or self._installed is not False:
            action = "listed" if version else "not-installed"
            logs.info(action, resource=str(self._resource), objects=len(self._known))
        self._version, self._installed = version, version is not None

    def _watch(self, version: str) -> None:
        started = time.monotonic()
        source, seconds = self.source, self._settings.timeout
        for events in self._kube.watch(self._resource, version, seconds, source.namespace, **source.query):
            changes = [
                (id_of(event["object"]), None if event["type"] == "DELETED" else event["object"])
                for event in events
                if event["type"] != "BOOKMARK"
            ]
            stored = self._absorb(changes)
            self._stored.inc(stored)
            self._filtered.inc(len(changes) - stored)
            self._version = version_of(events[-1]["object"])
            if self._feed.over.is_set():
                return
        self.heard_at = time.monotonic()
        self._feed.over.wait(_SHORTEST_WATCH - (time.monotonic() - started))

    def _absorb(self, objects: Iterable[tuple[str, Obj | None]], *, with_keys: bool = True) -> int:
        """Store them, and count those that differ in a field we keep."""
        updates = []
        for id, obj in objects:
            known = self._known.pop(id, "null")
            if new := obj and self._feed.catalog.snapshot(self._resource, obj):
                self._known[id] = _contents(new)
            updates.append(Update(id, new if known == self._known.get(id) else orjson.loads(known), new))
        changed = self._feed.store(self._resource, updates, with_keys=with_keys) if updates else 0
        self.heard_at = time.monotonic()
        if self._version:
            self.backoff.clear()
        return changed


def _contents(snapshot: Obj) -> str:
    """Text is smaller than the object, and a heartbeat is told from a change without parsing it."""
    return orjson.dumps(without_version(snapshot)).decode()
