"""What a pass has decided so far."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta

from queueworker.contract.actions import Action, Obstacle
from queueworker.contract.plan import Count, Stall, Waiter
from queueworker.contract.view import View
from queueworker.kube.events import Event
from queueworker.kube.objects import Obj, annotations_of, reference_to, uid_of
from queueworker.syncs.maintenance.file.config import Config
from queueworker.syncs.maintenance.record.cordons import CHAINS
from queueworker.syncs.maintenance.record.places import Place
from queueworker.syncs.maintenance.record.state import (
    IN_MAINTENANCE,
    NodeState,
    ProfileState,
    format_time,
    parse_time,
)

EVENT_SOURCE = "maintenance"
_INSTANT = timedelta(microseconds=1)


@dataclass
class Progress:
    config: Config
    view: View
    stored: Obj
    obstacles: Mapping[str, Obstacle]
    node: Obj
    state: NodeState
    active: list[str]
    sent_before: Mapping[str, str]  # These are the notification times as stored.
    earlier_notes: Obj  # What the last pass left for this one. An emptied Redis forgets them.
    notes: Obj = field(default_factory=dict)
    busy: bool = False  # A profile is in maintenance, or has been during this pass.
    place: Place | None = None  # The stored record, if it is to be believed.
    admission: Obj | None = None
    order: Obj | None = None  # The node's agent should have this order open, and no other.
    has_drained: bool = False  # A drain has finished in this pass.
    again: float | None = None
    waits_for: str | None = None
    unsent: set[str] = field(default_factory=set)  # A message of these notifiers has failed.
    endings: dict[str, str] = field(default_factory=dict)  # This says how profiles left, if not as planned.
    causes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    warnings: list[Event] = field(default_factory=list)
    actions: list[Action] = field(default_factory=list)
    counts: list[Count] = field(default_factory=list)
    waiters: list[Waiter] = field(default_factory=list)
    stalls: list[Stall] = field(default_factory=list)

    def in_maintenance(self) -> dict[str, ProfileState]:
        return {name: entry for name, entry in self.state.profiles.items() if entry.current == IN_MAINTENANCE}

    def still_stands(self, profile: str, live: Obj) -> bool:
        """Say whether the profile's unfinished chain is still the one that this pass has seen."""
        chains = [annotations_of(node).get(CHAINS) for node in (live, self.stored)]
        return (
            uid_of(live) == uid_of(self.stored)
            and chains[0] == chains[1]
            and profile in self.config.profiles_of(live)
        )

    def stall(self, cause: str, text: str) -> None:
        self.stalls.append(Stall(cause, text))

    def again_in(self, seconds: float | None) -> None:
        if seconds is not None:
            seconds += 0.005  # The timer must not fall just short of the moment.
            self.again = min(seconds, self.again or seconds)

    def event(self, type: str, reason: str, message: str) -> Event:
        return Event(reference_to(self.stored), type, reason, message, EVENT_SOURCE, "ChangeMaintenanceState")

    def warn(self, reason: str, message: str) -> None:
        self.warnings.append(self.event("Warning", reason, message))

    def now_after(self, *times: str) -> str:
        """Now, or later if that keeps the order: schedules compare these times, and clocks differ."""
        return format_time(max([self.view.now, *(parse_time(time) + _INSTANT for time in times)]))
