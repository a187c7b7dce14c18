"""Figures about the whole fleet. Only the leading watcher exports them, so replicas do not multiply them."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress

from prometheus_client.core import Metric
from prometheus_client.registry import Collector
from redis import RedisError

from queueworker.contract import EVERYTHING
from queueworker.contract.reporting import Gauge
from queueworker.engine.process.context import Context
from queueworker.engine.queue.state import read_queue
from queueworker.engine.store import counters
from queueworker.engine.store.processes import Processes
from queueworker.engine.watchdog import stalls
from queueworker.metrics import queue_labels
from watchers.reflector import Reflector

_COUNTERS = {
    "adds": ("workqueue_adds", "Keys that began to wait"),
    "retries": ("workqueue_retries", "Runs that ended in a backoff"),
    "deduplicated": ("queueworker_events_deduplicated", "Adds of a key that was already waiting"),
}


class FleetMetrics(Collector):
    def __init__(self, context: Context, reflectors: Callable[[], list[Reflector]]) -> None:
        self._context = context
        self._reflectors = reflectors

    def collect(self) -> Iterator[Metric]:
        families: dict[str, Metric] = {}
        with suppress(RedisError):
            for kind, (name, help, labels, value) in self._samples() if self._reflectors() else ():
                sample = f"{name}_total" if kind == "counter" else name
                families.setdefault(name, Metric(name, help, kind)).add_sample(sample, labels, value)
        yield from families.values()

    def _samples(self) -> Iterator[tuple[str, Gauge]]:
        yield from (("gauge", gauge) for gauge in self._gauges())
        for queue in self._context.queues:
            counts = read_queue(queue).counts
            for field, (name, help) in _COUNTERS.items():
                yield "counter", Gauge(name, help, queue_labels(queue.name), counts[field])
        # These are untyped, because a counter's name must end in _total, and a sync may need another name.
        for name, labels, total in counters.read(self._context.redis):
            yield "unknown", Gauge(name, "Counted by a sync", labels, total)

    def _gauges(self) -> Iterator[Gauge]:
        context = self._context
        for queue in context.queues:
            state, labels = read_queue(queue), {"name": queue.name}
            yield Gauge(
                "workqueue_depth", "Keys that are waiting", queue_labels(queue.name), len(state.waiting)
            )
            yield Gauge("queueworker_oldest_wait_seconds", "Of any waiting key", labels, state.oldest_wait)
            yield Gauge("queueworker_failing_keys", "Keys whose last run failed", labels, len(state.failing))
        for reflector in self._reflectors():
            labels, age = {"resource": str(reflector.source.resource)}, time.monotonic() - reflector.heard_at
            help = "Since a watch was last heard from"
            yield Gauge("queueworker_watch_staleness_seconds", help, labels, age)
        stalled = list(stalls(context))
        for cause, n in ({"keys": 0} | Counter(stall.cause for stall in stalled)).items():
            yield Gauge("queueworker_stalled", "Work that is due and does not advance", {"cause": cause}, n)
        paused = Counter(scope.partition(".")[0] for scope in context.view().pauses.all)
        for kind in (EVERYTHING, *context.catalog.pause_kinds):
            yield Gauge("queueworker_paused", "Pauses in force", {"scope": kind}, paused[kind])
        rejected = any(process.rejected for process in Processes(context.redis).alive())
        yield Gauge("queueworker_config_rejected", "1 while a bad edit of a file is ignored", {}, rejected)
        for reporter in context.catalog.fleet_reporters:
            yield from reporter.gauges(context.snapshots, stalled)
