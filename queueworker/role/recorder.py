"""Says what was done: in the log, the journal, the metrics, and Kubernetes Events."""

from contextlib import suppress

from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_fixed

from queueworker import logs
from queueworker.formats.times import utcnow
from queueworker.kube.events import Event
from queueworker.kube.failures import Conflict, KubeError
from queueworker.kube.objects import EVENTS
from queueworker.role.context import Context
from queueworker.store import journal
from queueworker.store.entry import Entry
from queueworker.store.snapshots import Command


class Recorder:
    def __init__(self, context: Context) -> None:
        self._context = context

    def note(self, entry: Entry) -> Command:
        """Log an entry, and return the command that journals it."""
        failed = entry.result.startswith("failed")
        fields = dict(vars(entry))
        (logs.warning if failed else logs.info)(fields.pop("action"), **fields)
        self._context.metrics.writes.labels(entry.action, entry.result.partition(":")[0]).inc()
        return journal.append(entry, self._context.settings.journal.entries)

    def record(self, entry: Entry) -> None:
        self._context.redis.execute_command(*self.note(entry))

    def emit(self, event: Event) -> bool:
        """An Event that cannot be sent is logged. It never fails the work that it reports."""
        manifest = event.manifest(utcnow())
        retrying = Retrying(
            retry=retry_if_exception(lambda error: isinstance(error, KubeError) and error.transient),
            stop=stop_after_attempt(2),
            wait=wait_fixed(0.05),
            reraise=True,
        )
        fields = {"reason": event.reason, "about": event.about["name"], "message": event.message}
        try:
            with suppress(Conflict):  # the first attempt had landed
                retrying(self._context.kube.create, EVENTS, manifest)
        except KubeError as error:
            logs.warning("event-failed", **fields, error=str(error))
            return False
        logs.info("event", **fields)
        return True
