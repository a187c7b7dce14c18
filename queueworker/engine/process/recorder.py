"""Says what was done: in the log, the journal, the metrics, and Kubernetes Events."""

from contextlib import suppress
from dataclasses import dataclass
from secrets import token_hex
from typing import TYPE_CHECKING

from redis import Redis
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_fixed

from queueworker import logs
from queueworker.contract import JOURNAL, Change, Record, moment
from queueworker.engine.history.keeper import Keeper
from queueworker.engine.store.snapshots import RedisCall
from queueworker.formats.times import utcnow
from queueworker.kube.events import Event
from queueworker.kube.failures import Conflict, KubeError
from queueworker.kube.objects import EVENTS, Obj
from queueworker.metrics import Metrics

if TYPE_CHECKING:
    from queueworker.kube.client import Kube

DRY_RUN = "dry-run"  # This is the result of what only would have been done.


@dataclass
class Recorder:
    kube: "Kube"
    redis: Redis
    metrics: Metrics
    keeper: Keeper
    journal_size: int

    def note(self, key: object, change: Change, result: str = "ok") -> RedisCall:
        """Log a change, and give the call that journals it, so that it can commit with its outcome."""
        fields = {"key": str(key)} | vars(change) | {"result": result}
        entry = {"id": token_hex(8), "time": moment(self.keeper.now())} | fields
        call = self.keeper.hold(Record(JOURNAL, entry), self.journal_size)
        (logs.warning if result.startswith("failed") else logs.info)(fields.pop("action"), **fields)
        self.metrics.writes.labels(change.action, result.partition(":")[0]).inc()
        return call

    def record(self, key: object, change: Change, result: str = "ok") -> None:
        self.redis.execute_command(*self.note(key, change, result))

    def emit(self, event: Event) -> bool:
        """An Event that cannot be sent is logged. It never fails the work that it reports."""
        fields = {"reason": event.reason, "about": event.about["name"], "message": event.message}
        try:
            self._create(event.manifest(utcnow()))
        except KubeError as error:
            logs.warning("event-failed", **fields, error=str(error))
            return False
        logs.info("event", **fields)
        return True

    @retry(
        retry=retry_if_exception(lambda error: isinstance(error, KubeError) and error.transient),
        stop=stop_after_attempt(2),
        wait=wait_fixed(0.05),
        reraise=True,
    )
    def _create(self, manifest: Obj) -> None:
        with suppress(Conflict):  # The first attempt had landed after all.
            self.kube.create(EVENTS, manifest)
