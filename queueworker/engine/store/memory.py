"""A cache in memory, for `plan`, the world in memory and the writer's own count of admissions."""

import sys
import threading
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import orjson

from queueworker.contract import Query, Selection
from queueworker.kube.objects import Obj, Resource, id_of, is_newer

_NONE: frozenset[str] = frozenset()


class MemoryCache:
    def __init__(self, tags_of: Callable[[Resource, Obj | None], set[str]]) -> None:
        self.absent: set[Resource] = set()
        self._tags_of = tags_of
        self._objects: dict[Resource, dict[str, bytes]] = defaultdict(dict)  # Dicts are five times larger.
        self._index: dict[Resource, dict[str, set[str]]] = defaultdict(dict)
        self._in_order: dict[Resource, list[str]] = defaultdict(list)  # The tags of the index.
        self._tags: dict[tuple[Resource, str], tuple[str, ...]] = {}
        self._lock = threading.RLock()

    def put(self, resource: Resource, obj: Obj) -> set[str]:
        """Store an object, unless a newer version is here. Give the tags that it has gained or lost."""
        with self._lock:
            [old] = self.get(resource, [id := id_of(obj)])
            if old and is_newer(old, obj):
                return set()
            # orjson's result has slack, which a copy leaves behind.
            self._objects[resource][id] = bytes(memoryview(orjson.dumps(obj)))
            return self._retag(resource, id, self._tags_of(resource, obj))

    def drop(self, resource: Resource, id: str) -> set[str]:
        with self._lock:
            self._objects[resource].pop(id, None)
            return self._retag(resource, id, set())

    def _retag(self, resource: Resource, id: str, tags: set[str]) -> set[str]:
        index, in_order = self._index[resource], self._in_order[resource]
        changed = tags.symmetric_difference(self._tags.pop((resource, id), ()))
        for tag in changed:
            if tag not in index:
                index[tag] = set()
                insort(in_order, tag)
            index[tag] ^= {id}
            if not index[tag]:
                del index[tag], in_order[bisect_left(in_order, tag)]
        if tags:
            self._tags[resource, id] = tuple(map(sys.intern, tags))
        return changed

    def installed(self, resource: Resource) -> bool:
        return resource not in self.absent

    def get(self, resource: Resource, ids: Sequence[str]) -> list[Obj | None]:
        with self._lock:
            return [orjson.loads(self._objects[resource].get(id, b"null")) for id in ids]

    def ids(self, resource: Resource) -> list[str]:
        return sorted(self._objects[resource])

    def all(self, resource: Resource) -> Iterator[Obj]:
        return filter(None, self.get(resource, self.ids(resource)))

    def find(self, resource: Resource, tag: str) -> list[str]:
        with self._lock:
            return sorted(self._index[resource].get(tag, ()))

    def count(self, resource: Resource, tag: str | None = None) -> int:
        return len(self._objects[resource] if tag is None else self._index[resource].get(tag, ()))

    def select(self, resource: Resource, query: Query) -> Selection:
        with self._lock:
            index = self._index[resource]
            fewest, *others = sorted((index.get(tag, _NONE) for tag in query.having), key=len)
            found = fewest.intersection(*others) - query.besides - index.get(query.lacking or "", _NONE)
        return Selection(len(found), [] if query.named == 0 else sorted(found)[: query.named])

    def tags(self, resource: Resource, prefix: str) -> Iterator[str]:
        """Each is looked up when it is asked for, so the first costs little however many there are."""
        in_order, after = self._in_order[resource], prefix
        while True:
            with self._lock:
                found = in_order[(at := bisect_left(in_order, after)) : at + 1]
            if not (found and found[0].startswith(prefix)):
                return
            yield found[0]
            after = found[0] + "\0"
