"""The worker process."""

from collections.abc import Callable, Generator
from contextlib import closing
from functools import cached_property

from queueworker import logs
from queueworker.contract import Key
from queueworker.contract.writes import Outcome
from queueworker.engine.catalog import Catalog
from queueworker.engine.process.deciding import DecidingRole
from queueworker.engine.process.tenure import belongs_to
from queueworker.engine.queue.consumer import Consumer
from queueworker.engine.queue.keyed import Claim
from queueworker.engine.queue.outcomes import Result
from queueworker.engine.store.last_runs import LastRun, remember
from queueworker.engine.worker.batch import Batch
from queueworker.engine.worker.deadline import listen_for_deadlines
from queueworker.engine.worker.effects import Tools
from queueworker.engine.worker.run import Run
from queueworker.kube.failures import KubeError

_METRIC_RESULTS = {"failed": "error", "retry": "requeue"}

_EVICTIONS_AT_ONCE = 10


class Worker(DecidingRole):
    name = "worker"

    def step(self) -> None:
        self._consumer.serve(self.running, self.backoff.clear)

    @cached_property
    def _consumer(self) -> Consumer:
        context = self.context
        redis, queue = context.rq_redis, context.sync_queue
        return Consumer(self.identity, redis, queue, self._handle, context.metrics, pauses=context.pauses_id)

    def _handle(self, claim: Claim, in_time: Callable[[], bool]) -> Generator[Result, None, None]:
        context = self.context
        kube, catalog, snapshots = context.kube, context.catalog, context.snapshots
        # Under a rate limit, the last of a burst would be sent long after the look at its Node.
        at_once = 1 if context.settings.rate_limit else _EVICTIONS_AT_ONCE
        parts = context.recorder, context.pause_switch, context.answers, context.remotes
        tools = Tools(kube, catalog, snapshots, *parts, at_once)
        listen_for_deadlines()
        with closing(Batch(claim, snapshots, context.view_of)) as batch:
            waiting = self._waiting_for_the_cluster()
            postponed = {
                sync: waiting or _postponed(sync, catalog, batch) for sync in {key.sync for key in batch.keys}
            }
            for text, key in zip(claim.keys, batch.keys, strict=True):
                outcome = postponed[key.sync]
                yield Result(text, outcome) if outcome else self._run(key, tools, batch)._replace(key=text)
                if not in_time():
                    return

    def _waiting_for_the_cluster(self) -> Outcome | None:
        try:
            rival = None if self.context.settings.dry_run else self.context.tenure.rival()
        except KubeError as error:
            return Outcome(kind="postponed", after=2, reason=str(error))
        return Outcome(kind="postponed", after=5, reason=belongs_to(rival)) if rival else None

    def _run(self, key: Key, tools: Tools, batch: Batch) -> Result:
        sync = tools.catalog.syncs.get(key.sync)
        if sync is None:
            return Result(str(key), Outcome(), remember(str(key), LastRun()), waiters=())
        with self.context.metrics.reconcile_time.labels(sync.name).time():
            result = Run(self.context.settings, tools, sync, key, batch).result()
        outcome = result.outcome
        if outcome.kind == "failed":
            logs.warning("sync-failed", key=str(key), error=outcome.error)
        label = _METRIC_RESULTS.get(outcome.kind, "success" if outcome.after is None else "requeue_after")
        self.context.metrics.reconciles.labels(sync.name, label).inc()
        self.context.metrics.reconcile_errors.labels(sync.name).inc(outcome.kind == "failed")
        return result


def _postponed(name: str, catalog: Catalog, batch: Batch) -> Outcome | None:
    """Give the outcome of a sync's keys if its snapshots cannot be used."""
    sync = catalog.syncs.get(name)
    for resource in map(str, catalog.needed_by(sync)):
        if resource in batch.epochs and batch.epochs[resource].layout != catalog.layout:
            reason = "the watcher has other settings or another version than the worker"
            return Outcome(kind="postponed", after=5, reason=reason)
        if sync and resource not in batch.epochs:  # The end of the list adds the key sooner.
            return Outcome(kind="postponed", after=30, reason=f"{resource} are not listed")
    return None
