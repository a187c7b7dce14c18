"""A cache in memory, for `plan` and for the writer's own count of admissions."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import orjson

from queueworker.contract import Query, Selection
from queueworker.kube.objects import Obj, Resource, id_of, is_newer


class MemoryCache:
    def __init__(self, tags_of: Callable[[Resource, Obj | None], set[str]]) -> None:
        self.absent: set[Resource] = set()
        self._tags_of = tags_of
        self._objects: dict[Resource, dict[str, bytes]] = defaultdict(dict)  # Dicts are five times larger.
        self._index: dict[Resource, dict[str, set[str]]] = defaultdict(dict)
        self._lock = threading.RLock()

    def put(self, resource: Resource, obj: Obj) -> None:
        """Store an object, unless a newer version is here."""
        with self._lock:
            [old] = self.get(resource, [id_of(obj)])
            if not (old and is_newer(old, obj)):
                self.drop(resource, id_of(obj))
                # orjson's result has slack, which a copy leaves behind.
                self._objects[resource][id_of(obj)] = bytes(memoryview(orjson.dumps(obj)))
                for tag in self._tags_of(resource, obj):
                    self._index[resource].setdefault(tag, set()).add(id_of(obj))

    def drop(self, resource: Resource, id: str) -> None:
        with self._lock:
            for tag in self._tags_of(resource, self.get(resource, [id])[0]):
                self._index[resource][tag].discard(id)
                if not self._index[resource][tag]:
                    del self._index[resource][tag]
            self._objects[resource].pop(id, None)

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
        found = set.intersection(*(set(self.find(resource, tag)) for tag in query.having)) - query.besides
        found.difference_update(self.find(resource, query.lacking) if query.lacking else ())
        return Selection(len(found), sorted(found)[: query.named])

    def tags(self, resource: Resource, prefix: str) -> Iterator[str]:
        with self._lock:
            return iter(sorted(tag for tag in self._index[resource] if tag.startswith(prefix)))
