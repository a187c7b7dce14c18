"""Why a node may not go on."""

from dataclasses import dataclass
from enum import StrEnum


class Awaited(StrEnum):
    """Whom, or what, a hold waits for."""

    TIME = "time"
    TURN = "its turn"  # Other nodes must move first, or another profile of this node.
    NODE = "the node"  # Its pods, its agent or its reboot.
    CHECK = "a check"  # Something that others control, such as a label or an alert.
    PERSON = "a person"


@dataclass(frozen=True)
class Hold:
    name: str  # That of the guard, of the file's check, or of the work under way.
    cause: str
    waits_for: Awaited
    remedy: str = ""  # What a person can do. It is empty where the hold lifts by itself.
    stall: str | None = None  # If this is set, `status` and an alert report the hold under this one word.
    warning: str | None = None  # If this is set, the Node gets a Warning with this reason.
    changes_in: float | None = None  # Time alone may lift it after this many seconds.
    wakes_on: tuple[str, ...] = ()  # It may lift when another node gains or loses one of these index tags.

    def __str__(self) -> str:
        return f"{self.cause}; {self.remedy}" if self.remedy else self.cause

    def as_json(self) -> dict[str, str]:
        return {"name": self.name, "cause": self.cause, "waitsFor": self.waits_for, "remedy": self.remedy}

    @property
    def is_routine(self) -> bool:
        """It lifts without anybody's help."""
        return self.waits_for in (Awaited.TIME, Awaited.TURN, Awaited.NODE) and not self.stall
