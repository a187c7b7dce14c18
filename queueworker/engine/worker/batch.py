"""What the keys of one job read from Redis together. It comes with their claim, from lua/reads.lua."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from queueworker.contract import Cache, Key, Pauses, Query, Selection, View
from queueworker.engine.queue.keyed import Claim
from queueworker.engine.store.last_runs import LastRun
from queueworker.engine.store.snapshots import Snapshots, current_epochs, latest
from queueworker.engine.worker.effects import OutOfDate
from queueworker.formats.times import utcnow
from queueworker.kube.objects import Obj, Resource


class Batch:
    """It is also the cache of its view, and asks Redis only for what did not come with the claim."""

    def __init__(self, claim: Claim, snapshots: Snapshots, view_of: Callable[[Cache, Pauses], View]) -> None:
        run, epochs, objects, pauses, last_runs, repeats = claim.reads
        self.keys = list(map(Key.parse, claim.keys))
        self.epochs = current_epochs(run, epochs)
        self.last_runs = {
            key: LastRun.model_validate_json(text or "{}")
            for key, text in zip(self.keys, last_runs, strict=True)
        }
        self.view = view_of(self, Pauses(latest(pauses, None)))
        self.view.notes = {key: run.notes for key, run in self.last_runs.items()}
        self.repeats = dict(zip(self.keys, repeats, strict=True))
        self._objects = dict(zip(epochs[::2], objects, strict=True))
        self._positions = {key.node: position for position, key in enumerate(self.keys)}
        self._snapshots = snapshots
        self._has_read_more = False

    def close(self) -> None:
        """The view refers back to this, and the cycle would keep every snapshot until a collection."""
        del self.view

    def fresh_view(self) -> View:
        """After a conflict, what came with the claim is out of date."""
        self._objects = {}
        return replace(self.view, now=utcnow())

    def check_cache(self) -> None:
        """Call this before acting. A cache dropped while a sync read it looks like a deleted fleet."""
        if self._has_read_more and self._snapshots.epochs() != self.epochs:
            raise OutOfDate
        self._has_read_more = False

    def installed(self, resource: Resource) -> bool:
        return str(resource) in self.epochs and self.epochs[str(resource)].installed

    def get(self, resource: Resource, ids: Sequence[str]) -> list[Obj | None]:
        if (claimed := self._objects.get(str(resource))) == []:
            return [None] * len(ids)
        if claimed and self._positions.keys() >= set(ids):
            watched, written = claimed
            return [latest(watched[self._positions[id]], written[self._positions[id]]) for id in ids]
        return self._more().get(resource, ids) if ids else []

    def find(self, resource: Resource, tag: str) -> list[str]:
        return [] if self._objects.get(str(resource)) == [] else self._more().find(resource, tag)

    def ids(self, resource: Resource) -> list[str]:
        return self._more().ids(resource)

    def all(self, resource: Resource) -> Iterable[Obj]:
        return () if self._objects.get(str(resource)) == [] else self._more().all(resource)

    def count(self, resource: Resource, tag: str | None = None) -> int:
        return self._more().count(resource, tag)

    def select(self, resource: Resource, query: Query) -> Selection:
        return self._more().select(resource, query)

    def tags(self, resource: Resource, prefix: str) -> Iterator[str]:
        return self._more().tags(resource, prefix)

    def _more(self) -> Snapshots:
        self._has_read_more = True
        return self._snapshots
