"""What a worker does with a plan in a dry run."""

from collections.abc import Callable
from dataclasses import replace

from queueworker.kube.objects import digest
from queueworker.role.recorder import Recorder
from queueworker.store.entry import DRY_RUN, Entry
from queueworker.syncs.entries import node_entry, side_entries
from queueworker.syncs.intents import Plan


def rehearse(key: str, plan: Plan, recorder: Recorder, first_time: Callable[[str], bool]) -> Plan:
    """Journal each intent once. The Node patch goes to the writer once, to be counted."""

    def is_new(entry: Entry) -> bool:
        # Without `after`, which holds the time.
        return first_time(digest([entry.action, entry.object, entry.cause, entry.before]))

    warnings = [Entry("event", key, w.reason, w.message) for w in plan.warnings]
    for entry in filter(is_new, [*side_entries(key, plan), *warnings]):
        recorder.record(replace(entry, result=DRY_RUN))
    propose = plan.node_patch and is_new(node_entry(key, plan.node_patch))
    return plan if propose else replace(plan, node_patch=None)
