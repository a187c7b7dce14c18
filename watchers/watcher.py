"""The watcher process: stands by until it may feed Redis, then runs one reflector per resource."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle

from redis import RedisError

from queueworker import logs
from queueworker.backoff import Backoff
from queueworker.contract import HALTED
from queueworker.engine.process.context import Context
from queueworker.engine.process.role import Role
from queueworker.engine.store import counters, watcher_lock
from queueworker.engine.store.last_runs import LastRuns
from queueworker.engine.store.processes import Processes
from queueworker.engine.store.snapshots import RedisCall
from queueworker.kube.objects import Obj, digest
from watchers.feed import Feed
from watchers.fleet_metrics import FleetMetrics
from watchers.hints import Hints
from watchers.reflector import Reflector

_TICK = 0.5
_PROBE_EVERY = 2
_WORKERS = "qw:workers"  # Every key has been run under the fingerprints whose digest is here.


class Watcher(Role):
    name = "watcher"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.reflectors: list[Reflector] = []
        self._hints = Hints(context)
        self._lately: deque[RedisCall] = deque(maxlen=500)
        self._leader = context.metrics.leader.labels(self.name)
        context.metrics.registry.register(FleetMetrics(context, lambda: self.reflectors))

    def begin(self) -> None:
        self.in_background(Backoff("hints", self.stop), lambda: self._hints.refresh(self.reflectors), _TICK)
        for remote in self.context.remotes.values():  # A list or a watch that hangs would tell much later.
            self.in_background(Backoff("probe", self.stop), remote.probe, _PROBE_EVERY)

    def step(self) -> None:
        term = watcher_lock.acquire(self.context.redis)
        if term is None:
            self.stop.wait(_TICK)
            return
        feed = Feed(term, self.context, self._lately)
        try:
            nodes = self._lead(feed)
        finally:
            feed.over.set()
            self.reflectors = []
            self._leader.set(0)
            logs.info("standing-by", role=self.name)
            with suppress(RedisError):
                term.release()
        self.stop.wait(2 * _TICK if self._cut_off(nodes) else 0)  # A standby gets the first try.

    def state(self) -> Obj:
        problem = "; ".join(dict.fromkeys(self._problems(self.reflectors))) or self.backoff.error
        return {"leading": bool(self.reflectors), "problem": problem, "warnings": self._hints.texts}

    def _problems(self, reflectors: list[Reflector]) -> Iterator[str]:
        settings = self.context.settings
        too_old = time.monotonic() - settings.watcher.timeout - settings.stalled_after
        for reflector in reflectors:
            other = reflector.source.cluster
            if other and (away := self.context.remotes[other].problem):
                yield f"{other.name}: {away}"
                continue
            what = f"{reflector.source.resource}{f' in {other.name}' if other else ''}"
            if reflector.backoff.error:
                yield f"{what}: {reflector.backoff.error}"
            if reflector.heard_at < too_old:
                yield f"{what}: its watch has gone silent"

    def _cut_off(self, nodes: Reflector) -> bool:
        """A watcher that reaches only Redis must not keep a healthy one standing by."""
        silent_for = time.monotonic() - nodes.heard_at
        return bool(nodes.backoff.error) and silent_for > self.context.settings.watcher.timeout + 10

    def _lead(self, feed: Feed) -> Reflector:
        logs.info("leading", role=self.name)
        self.backoff.clear()
        self._leader.set(1)
        feed.begin()
        context, settings = self.context, self.context.settings.watcher
        sources = context.catalog.sources.values()
        self.reflectors = [
            Reflector(context.kube_for, feed, each, settings, context.metrics) for each in sources
        ]
        for reflector in self.reflectors:
            threading.Thread(target=reflector.run, daemon=True).start()
        resynced, nodes = time.monotonic(), self.reflectors[0]
        at_home = [reflector for reflector in self.reflectors if not reflector.source.cluster]
        turns = cycle([True, False])
        while self.running() and not (feed.over.is_set() or self._cut_off(nodes)) and feed.term.renew():
            feed.store_heartbeats()
            if next(turns):  # Workers report once a second, and the snapshots' age is in whole seconds.
                self._rerun_if_workers_changed(feed)
                feed.note_halts(
                    {
                        each.text
                        for each in LastRuns(context.redis).stalls(context.view().pauses)
                        if each.cause == HALTED
                    }
                )
            elif all(reflector.is_listed for reflector in at_home) and not any(self._problems(at_home)):
                feed.snapshots.note_current()
            if time.monotonic() - resynced >= settings.resync:
                logs.info("resync", keys=feed.resync())
                counters.prune(context.redis, time.time())
                resynced = time.monotonic()
            self.stop.wait(_TICK)
        return nodes

    def _rerun_if_workers_changed(self, feed: Feed) -> None:
        """Whatever workers decided under other settings or files may no longer hold."""
        redis = self.context.redis
        workers = [process for process in Processes(redis).alive(prune=True) if process.role == "worker"]
        fingerprints = sorted({worker.fingerprint for worker in workers})
        if fingerprints and (known := redis.get(_WORKERS)) != digest(fingerprints):
            if known:
                logs.info("resync", keys=feed.resync(), cause="the workers' settings or files changed")
            redis.set(_WORKERS, digest(fingerprints))
