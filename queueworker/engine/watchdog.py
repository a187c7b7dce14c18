"""The watchdog: work that is due and has not advanced, whatever the cause."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from queueworker.contract import UNREADABLE, Stall
from queueworker.engine.process.context import Context
from queueworker.engine.queue.state import QueueState, read_queue
from queueworker.engine.store.last_runs import LastRuns
from queueworker.formats.times import format_duration


def stalls(context: Context, queues: Iterable[QueueState] | None = None) -> Iterator[Stall]:
    after = context.settings.stalled_after
    keys_by_reason = defaultdict(list)
    for queue in queues or map(read_queue, context.queues):
        for key, reason in sorted(queue.stalled(after).items()):
            keys_by_reason[reason].append(key)
    for reason, (first, *others) in keys_by_reason.items():
        which = f"{first} and {len(others)} more keys have" if others else f"{first} has"
        delay = f"not advanced for more than {format_duration(after)}"
        yield Stall("keys", f"{which} {delay}: {reason}; see `queueworker jobs`")
    for resource in context.catalog.sources:
        for id in context.snapshots.find(resource, UNREADABLE):
            yield Stall(UNREADABLE, f"{resource}/{id} cannot be read; look for a malformed field in it")
    yield from LastRuns(context.redis).stalls(context.view().pauses)
