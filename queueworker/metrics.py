"""What one process counts. Names follow controller-runtime's where it has one."""

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600)


def queue_labels(queue: str) -> dict[str, str]:
    """In controller-runtime each controller has a queue of its own name, and both labels hold it."""
    return {"name": queue, "controller": queue}


class Metrics:
    def __init__(self) -> None:
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.requests = self._counter("rest_client_requests", "API requests", "code", "method", "host")
        self.reconciles = self._counter("controller_runtime_reconcile", "Sync runs", "controller", "result")
        self.reconcile_errors = self._counter("controller_runtime_reconcile_errors", "Failed", "controller")
        name, text = "controller_runtime_reconcile_time_seconds", "Time a sync ran"
        self.reconcile_time = Histogram(name, text, ["controller"], buckets=_BUCKETS, registry=self.registry)
        self.waited = self._histogram("workqueue_queue_duration_seconds", "Time a key waited")
        self.worked = self._histogram("workqueue_work_duration_seconds", "Time a key ran")
        self.events = self._counter("queueworker_watch_events", "Watch events", "resource", "result")
        self.writes = self._counter("queueworker_writes", "Changes made or tried", "action", "result")
        self.conflicts = self._counter("queueworker_write_conflicts", "Writes answered with 409")
        self.refusals = self._counter("queueworker_refused_writes", "Proposals that were not sent", "reason")
        self.leader = Gauge("queueworker_leader", "1 while leading", ["role"], registry=self.registry)

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(name, text, labels, registry=self.registry)

    def _histogram(self, name: str, text: str) -> Histogram:
        return Histogram(name, text, ["name", "controller"], buckets=_BUCKETS, registry=self.registry)
