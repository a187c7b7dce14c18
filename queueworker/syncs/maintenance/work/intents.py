"""What the parts of a pass give back: intents for the engine, and one look at the work under way."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from queueworker.contract import Action, Count, Stall, Waiter
from queueworker.kube.objects import Obj
from ..holds import Hold
from ..record import ActionResult, Chain, Notice


class Timer(NamedTuple):
    seconds: float | None  # The next pass comes after the shortest of these.


class Note(NamedTuple):
    fields: Obj  # Notes are merged, and the next pass gets them.


class OpenOrder(NamedTuple):
    order: Obj  # The node's agent is to have this order. Any other is withdrawn.


Intent = Action | Count | Note | Notice | OpenOrder | Stall | Timer | Waiter


def telling_of(hold: Hold, in_line_since: float = 0) -> Iterator[Intent]:
    """Report a hold as it asks, and see to it that a pass comes when it may have lifted."""
    if hold.stall:
        yield Stall(hold.stall, str(hold))
    if hold.warning:
        yield Notice(hold.warning, str(hold))
    line = Waiter(hold.name, hold.wakes_on, in_line_since, hold.changes_in)
    yield line if hold.wakes_on else Timer(hold.changes_in)


class Progress(Protocol):
    def summary(self) -> str:
        """Give a few words for `jobs`, and for whoever has asked for the node."""

    def as_json(self) -> Obj:
        """Give the fields to add to the profile's part of `explain`."""


class Look(NamedTuple):
    """A pass takes one look at a drain or an order, and never waits for it."""

    hold: Hold | None  # What the work still waits for. With None it is finished.
    progress: Progress | None = None
    intents: Sequence[Intent] = ()
    chain: Chain | None = None  # If this is set, it replaces the chain on the Node.
    cause: str | None = None  # The journal gives this as the cause of that, or of the end of the work.
    evicted: Sequence[str] = ()  # This and the next two are for the visit's record.
    result: ActionResult | None = None
    waits_for_pods: bool = False
    error: str | None = None  # If this is set, the profile's pass fails, and is tried again with a backoff.
