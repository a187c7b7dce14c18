"""The worker process."""

from collections.abc import Callable, Generator
from functools import cached_property

from queueworker import logs
from queueworker.formats.times import utcnow
from queueworker.kube.objects import NODES, Obj
from queueworker.queue.consumer import Consumer
from queueworker.queue.outcomes import Outcome, Result
from queueworker.role.lifecycle import Role
from queueworker.store.memos import Memos
from queueworker.syncs.view import View
from queueworker.worker.deadline import deadline
from queueworker.worker.run import Run

_METRIC_RESULTS = {"failed": "error", "retry": "requeue"}


class Worker(Role):
    name = "worker"

    def step(self) -> None:
        self._consumer.serve(self.running, self.setbacks.clear)

    @cached_property
    def _consumer(self) -> Consumer:
        return Consumer(self.identity, self.context.sync_queue, self._handle, self.context.metrics)

    def _handle(self, keys: list[str], in_time: Callable[[], bool]) -> Generator[Result, None, None]:
        context = self.context
        epochs = context.snapshots.epochs()
        memos = Memos(context.redis).get(keys)
        view = View(context.snapshots, context.kube, utcnow())
        view.get_all(NODES, {context.catalog.parse(key)[1] for key in keys})
        for key in keys:
            yield self._run(key, view, epochs, memos[key])
            if not in_time():
                return

    def _run(self, key: str, view: View, epochs: dict[str, Obj], memo: Obj) -> Result:
        sync, node_name = self.context.catalog.parse(key)
        if sync is None:
            return Result(key, Outcome())
        if any(str(source.resource) not in epochs for source in sync.sources):
            return Result(key, Outcome("postponed", after=30))  # the end of the list adds it sooner
        try:
            with deadline(self.context.settings.worker.timeout):
                result = Run(self.context, key, epochs, memo).sync(sync, node_name, view)
        except Exception as error:
            result = Result(key, Outcome.of(error))
        outcome = result.outcome
        if outcome.kind == "failed":
            logs.warning("sync-failed", key=key, error=outcome.error)
        label = _METRIC_RESULTS.get(outcome.kind, "success" if outcome.after is None else "requeue_after")
        self.context.metrics.reconciles.labels(sync.name, label).inc()
        return result
