"""One term of feeding Redis. A snapshot, its index entries and the keys it causes commit together."""

import threading
from collections import deque
from secrets import token_hex
from typing import NamedTuple

from queueworker.contract import CONFIG_MAP, DEEDS, Pauses, Record, deed
from queueworker.engine.process import restores
from queueworker.engine.process.context import Context
from queueworker.engine.queue.keyed import Wakeups
from queueworker.engine.store import snapshots, streams
from queueworker.engine.store.last_runs import LastRuns
from queueworker.engine.store.snapshots import Epoch, RedisCall
from queueworker.engine.store.watcher_lock import Term
from queueworker.formats.times import utcnow
from queueworker.kube.objects import CONFIG_MAPS, MANAGER, NODES, Obj, Resource, name_of

_HALTS = "qw:halts"


class Update(NamedTuple):
    id: str
    old: Obj | None  # It has no version. If nothing else has changed, it is `new` itself.
    new: Obj | None


class Feed:
    def __init__(self, term: Term, context: Context, lately: deque[RedisCall]) -> None:
        """`lately` outlasts the term. It has the last rows for the history, in case Redis loses them."""
        self.term, self.catalog, self.snapshots = term, context.catalog, context.snapshots
        self._context, self._queue, self._lately = context, context.sync_queue, lately
        self.over = threading.Event()
        # Keys for one resource come from the index of another, so changes must not interleave.
        self._lock = threading.RLock()
        self._heartbeats: list[RedisCall] = []  # They go first in the next commit.

    def begin(self) -> None:
        self._commit(list(self._lately))
        # What earlier settings had watched would grow stale, and be trusted again if they came back.
        for name in set(self.snapshots.stored_resources()) - set(map(str, self.catalog.sources)):
            self._commit(snapshots.wipe(name))

    def begin_list(self, resource: Resource) -> bool:
        """Say whether the stored snapshots can be built on. If not, they are dropped and syncs wait."""
        if restores.look(self._context):
            self.over.set()
        self.snapshots.forget_written(resource)
        epoch = self.snapshots.epochs().get(str(resource))
        if epoch and epoch.layout == self.catalog.layout:
            return True
        self._commit(snapshots.wipe(resource))
        return False

    def end_list(self, resource: Resource, *, installed: bool) -> None:
        """Start an epoch if there is none, with the keys that were held back meanwhile."""
        with self._lock:
            epoch = self.snapshots.epochs().get(str(resource))
            if epoch and epoch.installed == installed:
                return
            epoch = Epoch(run=self.term.run, id=token_hex(4), layout=self.catalog.layout, installed=installed)
            self._commit([snapshots.start_epoch(resource, epoch)], Wakeups(resyncs=self._all_keys()))

    def store(self, resource: Resource, updates: list[Update], *, with_keys: bool) -> int:
        """Store the changes, and count them."""
        calls: list[RedisCall] = []
        events: set[str] = set()
        tags: set[str] = set()
        changes = 0
        with self._lock:
            for id, old, new in updates:
                calls += [snapshots.put(resource, id, new)] if new else snapshots.remove(resource, id)
                if new and old is new:
                    continue
                changes += 1
                before, after = self.catalog.tags(resource, old), self.catalog.tags(resource, new)
                calls += snapshots.retag(resource, id, before - after, after - before)
                tags |= before ^ after
                calls += (rows := list(map(streams.append, self.catalog.records(resource, old, new))))
                self._lately += rows if with_keys else ()  # A fresh list gives its own again.
                if resource == CONFIG_MAPS and _lifts_a_pause(old, new):
                    events.update(self._all_keys())
                elif with_keys:
                    events.update(self.catalog.keys(resource, old, new, self.snapshots))
            if changes or resource != NODES:
                self._commit(calls, Wakeups(events, tags=tags if with_keys else ()))
            else:
                self._heartbeats += calls
        return changes

    def store_heartbeats(self) -> None:
        """A heartbeat causes no key, so it can wait. But a patch at the version before it would conflict."""
        if self._heartbeats:
            self._commit([])

    def note_halts(self, halts: set[str]) -> None:
        """Journal each halt as it begins and ends."""
        if (known := set(map(str, self._context.redis.smembers(_HALTS)))) != halts:
            actions = {text: "halt" if text in halts else "halt-ended" for text in sorted(known ^ halts)}
            now, said = utcnow(), {"by": MANAGER, "again": "maybe"}
            deeds = [
                deed(a, [text, now], now, "a rollout", cause=text, scope=text, **said)
                for text, a in actions.items()
            ]
            rows = [streams.append(Record(DEEDS, each)) for each in deeds]
            with self._lock:
                self._lately += rows
                self._commit([*rows, ["DEL", _HALTS], *(["SADD", _HALTS, text] for text in halts)])

    def resync(self) -> int:
        keys = self._all_keys()
        self._commit([], Wakeups(resyncs=keys))
        return len(keys)

    def _all_keys(self) -> set[str]:
        """A key that has run before is among them, since its object may be gone or its sync turned off."""
        return set(LastRuns(self.term.redis).keys()) | {
            key
            for resource in self.catalog.sources
            for obj in self.snapshots.scan(resource)
            for key in self.catalog.keys(resource, None, obj, self.snapshots)
        }

    def _commit(self, calls: list[RedisCall], wakeups: Wakeups | None = None) -> None:
        with self._lock:
            calls, self._heartbeats = self._heartbeats + calls, []
            if not self._queue.feed(self.term, calls, wakeups or Wakeups()):
                self.over.set()


def _lifts_a_pause(old: Obj | None, new: Obj | None) -> bool:
    return bool(old and name_of(old) == CONFIG_MAP and Pauses(old).all.keys() - Pauses(new).all.keys())
