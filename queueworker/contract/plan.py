"""What a sync has decided."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from queueworker.contract.actions import Action, Change, NodePatch, Obstacle
from queueworker.kube.events import Event
from queueworker.kube.objects import Obj


class Count(NamedTuple):
    """Adds to counters of the whole fleet, once for as long as plans repeat its id."""

    id: str
    amounts: Callable[[], Iterable[tuple[str, dict[str, str], float]]]  # Each has a metric and its labels.


class Waiter(NamedTuple):
    """The key stands in a line. Only the first of a line is woken, and it wakes the next as it leaves."""

    line: str
    wakes_on: tuple[str, ...]  # The first is woken when any object gains or loses one of these tags.
    since: float  # The line is in the order of this.
    wakes_in: float | None = None  # The first is also woken after this many seconds.


class Stall(NamedTuple):
    """Something that will not advance without a person. It shows in `status`, a metric and an alert."""

    cause: str  # This is one word, since it becomes a label of a metric.
    text: str


@dataclass(frozen=True)
class Report:
    """The state of things, for people."""

    summary: str = ""
    since: str | None = None
    stalls: tuple[Stall, ...] = ()
    waits_for: str | None = None  # `jobs` shows this beside a key that is delayed.
    outlook: Callable[[], Iterable[Change]] | None = None  # `plan` shows what later runs will change.
    details: Obj | None = None  # The sync's NodeReporter puts these into words.
    log_details: bool = False
    applies: bool = True  # Otherwise the sync has nothing to do with this node, and `explain` leaves it out.


@dataclass(frozen=True, kw_only=True)
class Plan:
    actions: tuple[Action, ...] = ()  # The worker carries these out in order.
    # The rest assumes that they worked. If some did not, this gets those by id and says what holds then.
    revise: "Callable[[Mapping[str, Obstacle]], Plan] | None" = None
    node_patch: NodePatch | None = None
    warnings: tuple[Event, ...] = ()  # Each is sent once for as long as plans repeat it.
    counts: tuple[Count, ...] = ()
    waiters: tuple[Waiter, ...] | None = ()  # With None, the key stays in the lines that it is in.
    error: str | None = None  # This fails the key, after the rest has been carried out.
    again: float | None = None  # The key runs again after this many seconds, at the latest.
    notes: Obj = field(default_factory=dict)  # The next run has these in `View.notes`, unless Redis is lost.
    report: Report = Report()

    def changes(self) -> list[Change]:
        """Describe all that it would do, in order."""
        return [action.change() for action in (*self.actions, self.node_patch) if action]
