"""The worker process."""

from collections.abc import Callable, Generator
from functools import cached_property

from queueworker import logs
from queueworker.kube.objects import NODES, Obj
from queueworker.kube.pacing import Pacer
from queueworker.queue.consumer import Consumer
from queueworker.queue.outcomes import Outcome, Result
from queueworker.role.context import Context
from queueworker.role.lifecycle import Role
from queueworker.role.rules import Rules
from queueworker.store.memos import remember
from queueworker.worker.batch import Batch
from queueworker.worker.run import Run

_RULES = "qw:rules"  # the version that the fleet was last run under
_METRIC_RESULTS = {"failed": "error", "retry": "requeue"}


class Worker(Role):
    name = "worker"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._rules = Rules(self)
        self._rules_compared = self._owes_rerun = False
        self._owes_init_config = context.catalog.init_config is not None

    def begin(self) -> None:
        self._rules.follow(self._rerun_under_new_rules)

    def state(self) -> Obj:
        return self._rules.state()

    def step(self) -> None:
        if self._owes_init_config:  # it may differ from the copy that nodes fetch
            self.context.sync_queue.add(["config"])
            self._owes_init_config = False
        self._consumer.serve(self.running, self.setbacks.clear)

    @cached_property
    def _consumer(self) -> Consumer:
        # A job costs more than a key, so under a steady trickle short rests make fewer and fuller jobs.
        pacer = Pacer(15, burst=20)
        return Consumer(self.identity, self.context.sync_queue, self._handle, self.context.metrics, pacer)

    def _rerun_under_new_rules(self, reloaded: bool) -> None:
        """Each worker does this when it reloads, so that no node is left with the last one's old decision."""
        context, sync = self.context, self.context.catalog.maintenance
        self._owes_rerun = self._owes_rerun or reloaded
        if sync is None or (self._rules_compared and not self._owes_rerun):
            return
        if self._owes_rerun or context.redis.get(_RULES) not in (None, sync.rules.encode()):
            context.sync_queue.add(map(sync.key, context.snapshots.ids(NODES)), "resync")
        context.redis.set(_RULES, sync.rules)
        self._owes_rerun, self._rules_compared = False, True

    def _handle(self, keys: list[str], in_time: Callable[[], bool]) -> Generator[Result, None, None]:
        batch = Batch(self.context, keys)
        for key in keys:
            yield self._run(key, batch)
            if not in_time():
                return

    def _run(self, key: str, batch: Batch) -> Result:
        epochs = batch.epochs
        sync, _ = self.context.catalog.parse(key)
        if any(epoch["layout"] != self.context.catalog.layout for epoch in epochs.values()):
            return Result(
                key, Outcome("postponed", after=5)
            )  # the watcher has other settings, as in a rollout
        if sync is None:
            return Result(key, Outcome(), (remember(key, {}),), places=())
        if any(
            str(source.resource) not in epochs
            for source in (*sync.sources, self.context.catalog.pause_source)
        ):
            return Result(key, Outcome("postponed", after=30))  # the end of the list adds it sooner
        result = Run(self.context, sync, key, batch).result(batch.view)
        outcome = result.outcome
        if outcome.kind == "failed":
            logs.warning("sync-failed", key=key, error=outcome.error)
        label = _METRIC_RESULTS.get(outcome.kind, "success" if outcome.after is None else "requeue_after")
        self.context.metrics.reconciles.labels(sync.name, label).inc()
        return result
