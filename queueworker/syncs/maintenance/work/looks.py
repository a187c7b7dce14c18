"""What drains and orders have in common: a pass takes one look at them, and never waits."""

from dataclasses import dataclass, field
from typing import Protocol

from queueworker.kube.objects import Obj
from queueworker.syncs.maintenance.holds import Hold
from queueworker.syncs.maintenance.record.parts import Chain
from queueworker.syncs.maintenance.work.intents import Intents


class Progress(Protocol):
    @property
    def summary(self) -> str:
        """A few words for `jobs`, and for whoever has asked for the node."""

    def as_json(self) -> Obj:
        """Give the fields to add to the profile's part of `explain`."""


@dataclass(frozen=True)
class Look:
    hold: Hold | None  # What the work still waits for. With None it is finished.
    progress: Progress | None = None
    intents: Intents = field(default_factory=Intents)
    chain: Chain | None = None  # If this is set, it replaces the chain on the Node.
    cause: str | None = None  # The journal gives this as the cause of that, or of the end of the work.
    error: str | None = None  # If this is set, the profile's pass fails, and is tried again with a backoff.
