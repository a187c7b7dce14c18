"""What a pass asks of the engine, besides the write of its Node."""

from dataclasses import dataclass
from typing import Self

from queueworker.contract.actions import Action
from queueworker.contract.plan import Count, Stall, Waiter
from queueworker.kube.objects import Obj
from queueworker.syncs.maintenance.holds import Hold
from queueworker.syncs.maintenance.record.draft import Notice


@dataclass(frozen=True)
class Intents:
    """Each part of a pass gives its own, and they are added up."""

    actions: tuple[Action, ...] = ()
    orders: tuple[Obj, ...] = ()  # The agent is to have the last of these open. Any other is withdrawn.
    warnings: tuple[Notice, ...] = ()
    stalls: tuple[Stall, ...] = ()
    waiters: tuple[Waiter, ...] = ()
    counts: tuple[Count, ...] = ()
    timers: tuple[float | None, ...] = ()  # The next pass comes after the shortest of these seconds.
    notes: tuple[Obj, ...] = ()  # These are merged, and the next pass gets them.

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(tuple.__add__, vars(self).values(), vars(other).values()))

    @classmethod
    def telling_of(cls, hold: Hold) -> Self:
        """Give the stall, the Warning and the timer of a hold. In a line, only the first gets the timer."""
        return cls(
            timers=() if hold.wakes_on else (hold.changes_in,),
            stalls=(Stall(hold.stall, str(hold)),) if hold.stall else (),
            warnings=(Notice(hold.warning, str(hold)),) if hold.warning else (),
        )
