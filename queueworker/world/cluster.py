"""Plays the API server: it stores objects, gives each change a version, and tells its watchers."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from queueworker.formats.selectors import Selector
from queueworker.formats.times import timestamp
from queueworker.kube.objects import Obj, Resource, dig, id_of, labels_of
from queueworker.kube.patches import merged
from queueworker.world.clock import Clock

Watcher = Callable[[Resource, Obj | None, Obj | None], None]  # It gets an object before and after a change.


class Cluster:
    """Objects are never edited in place, so one that was read stays as it was."""

    def __init__(self, clock: Clock) -> None:
        self.watchers: list[Watcher] = []
        self._clock = clock
        self._objects: dict[Resource, dict[str, Obj]] = defaultdict(dict)
        self._on_node: dict[tuple[Resource, str | None], dict[str, None]] = defaultdict(dict)
        self._versions = count(1)

    def get(self, resource: Resource, id: str) -> Obj | None:
        return self._objects[resource].get(id)

    def items(self, resource: Resource, namespace: str = "", **query: Any) -> Iterator[Obj]:
        labels = Selector(text) if (text := query.get("labelSelector")) else None
        fields = [term.partition("=") for term in query.get("fieldSelector", "").split(",") if term]
        objects, node = (
            self._objects[resource],
            next((v for path, _, v in fields if path == "spec.nodeName"), None),
        )
        for obj in [objects[id] for id in (objects if node is None else self._on_node[resource, node])]:
            if (
                namespace in ("", obj["metadata"].get("namespace"))
                and all(_has_field(obj, path, value) for path, _, value in fields)
                and (not labels or labels.matches(labels_of(obj)))
            ):
                yield obj

    def save(self, resource: Resource, obj: Obj) -> Obj:
        """Create an object, or replace it."""
        old, version = self.get(resource, id_of(obj)), str(next(self._versions))
        defaults = {"uid": f"uid-{version}", "creationTimestamp": timestamp(self._clock.now)}
        new = obj | {"metadata": defaults | obj["metadata"] | {"resourceVersion": version}}
        self._objects[resource][id_of(new)] = new
        self._announce(resource, old, new)
        return new

    def patch(self, resource: Resource, id: str, body: Obj) -> None:
        """Apply a merge patch. An object that is gone stays gone."""
        if (old := self.get(resource, id)) and (new := merged(old, body)) != old:
            self.save(resource, new)

    def set_conditions(self, resource: Resource, id: str, conditions: list[Obj]) -> None:
        """Replace the conditions of these types and keep the others, as a strategic merge patch does."""
        earlier = dig(self.get(resource, id), "status", "conditions") or []
        by_type = {condition["type"]: condition for condition in (*earlier, *conditions)}
        self.patch(resource, id, {"status": {"conditions": list(by_type.values())}})

    def delete(self, resource: Resource, id: str) -> None:
        if old := self._objects[resource].pop(id, None):
            self._announce(resource, old, None)

    def _announce(self, resource: Resource, old: Obj | None, new: Obj | None) -> None:
        id, (was_on, is_on) = id_of(new or old or {}), (dig(each, "spec", "nodeName") for each in (old, new))
        if was_on != is_on:
            self._on_node[resource, was_on].pop(id, None)
            self._on_node[resource, is_on] |= {id: None} if is_on else {}
        for watcher in self.watchers:
            watcher(resource, old, new)


def _has_field(obj: Obj, path: str, value: str) -> bool:
    """A path that ends in `!` comes from `path!=value`."""
    return bool(dig(obj, *path.removesuffix("!").split(".")) == value) != path.endswith("!")
