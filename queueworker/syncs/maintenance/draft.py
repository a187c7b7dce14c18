"""What a pass has decided so far."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta

from queueworker.kube.events import Event
from queueworker.kube.objects import Obj, annotations_of, labels_of, reference_to
from queueworker.syncs.intents import Evict, Notify, Setback, Shuffles, Wait
from queueworker.syncs.maintenance.config import Config
from queueworker.syncs.maintenance.state import NodeState, format_time, parse_time
from queueworker.syncs.view import View

EVENT_SOURCE = "maintenance"
_INSTANT = timedelta(microseconds=1)


def editable(node: Obj) -> Obj:
    """A copy in which all that a trigger may edit exists, and is its own."""
    metadata = {
        "labels": dict(labels_of(node)),
        "annotations": dict(annotations_of(node)),
        "finalizers": list(node["metadata"].get("finalizers") or ()),
    }
    return node | {"metadata": node["metadata"] | metadata, "spec": dict(node.get("spec") or {})}


@dataclass
class Draft:
    config: Config
    view: View
    stored: Obj
    setbacks: Mapping[str, Setback]
    node: Obj
    state: NodeState
    active: list[str]
    sent_before: Mapping[str, str]  # the notification times as stored
    busy: bool  # a profile is in maintenance, or has been during this pass
    admission: Obj | None = None
    again: float | None = None
    unsent: set[str] = field(default_factory=set)  # notifiers with a message that failed
    causes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    warnings: list[Event] = field(default_factory=list)
    notifications: list[Notify] = field(default_factory=list)
    evictions: list[Evict] = field(default_factory=list)
    shuffles: list[Shuffles] = field(default_factory=list)
    waits: list[Wait] = field(default_factory=list)

    def again_in(self, seconds: float | None) -> None:
        if seconds is not None:
            seconds += 0.005  # just past the moment, not just short of it
            self.again = min(seconds, self.again or seconds)

    def event(self, type: str, reason: str, message: str) -> Event:
        return Event(reference_to(self.stored), type, reason, message, EVENT_SOURCE, "ChangeMaintenanceState")

    def warn(self, reason: str, message: str) -> None:
        self.warnings.append(self.event("Warning", reason, message))

    def now_after(self, *times: str) -> str:
        """Now, or later if that keeps the order: schedules compare these times, and clocks differ."""
        return format_time(max([self.view.now, *(parse_time(time) + _INSTANT for time in times)]))
