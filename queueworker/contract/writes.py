"""Node writes as they cross Redis.

A direct write is its caller's data, so every later release reads it. A proposal is only a sync's latest
decision: one that cannot be read is dropped, and its key decides again.
"""

from secrets import token_hex
from typing import Any, Literal

import orjson
from pydantic import BaseModel, Field

from queueworker.contract.actions import Change
from queueworker.errors import QueueworkerError
from queueworker.kube.events import Event
from queueworker.kube.objects import NODES, Obj

FORMAT = 1


class Outcome(BaseModel, frozen=True):
    """How the run of a key ended.

    done       Earlier failures are forgotten.
    failed     The key backs off, and shows as a failed job.
    retry      The key backs off quietly: nothing is wrong, but its decision was out of date.
    postponed  The key did not run, so earlier failures stand.
    """

    kind: Literal["done", "failed", "retry", "postponed"] = "done"
    after: float | None = None  # The key runs again after this many seconds, at the latest.
    at_least: float = 0  # This is a floor under the backoff.
    error: str = ""
    status: int | None = None  # The API server's, if the error is its answer.
    trace: str = ""
    reason: str | None = Field(None, exclude=True)  # A pause gives none, since it is meant to hold work up.


class Repeats(BaseModel, frozen=True):
    """How many times in a row a key has found the same wrong values after its write had landed."""

    found: str = ""
    rounds: int = 0
    at: float = 0


class Write(BaseModel, frozen=True):
    """A patch for one Node. As it stands here it is a direct write, whose caller waits for the result."""

    id: str = Field(default_factory=lambda: token_hex(12))
    node: str
    uid: str
    patch: Obj
    cause: str
    stored: str = Field("", exclude=True)  # Redis removes a write from its mailbox by this very text.

    def change(self, before: Any = None) -> Change:
        """Describe it for the journal."""
        return Change("patch", f"{NODES}/{self.node}", self.cause, before, self.patch)

    def encode(self) -> str:
        """Give the text that stands in the mailbox."""
        return self.stored or orjson.dumps({"v": FORMAT} | self.model_dump()).decode()


class Proposal(Write, frozen=True, extra="forbid"):
    """A sync's NodePatch. Its key counts as running until the writer has settled it."""

    key: str
    version: str  # The patch is sent at this resourceVersion first.
    read: str  # After a conflict it is sent again only if this digest of `Sync.reads` still holds.
    layout: str
    before: Any
    events: tuple[Event, ...]
    status: bool
    rules: str
    pause_scopes: tuple[str, ...]
    admission: Obj | None
    outcome: Outcome  # The key ends this way if the patch lands.
    repeats: Repeats | None = None


def decode(stored: str) -> Write | None:
    """Give None for what is no write at all. One in a later format must wait for a later writer."""
    try:
        fields = orjson.loads(stored)
        if (version := fields.pop("v")) > FORMAT:
            raise QueueworkerError(f"a write in format {version} is waiting; upgrade the writer")
        return (Proposal if fields.get("key") else Write)(**fields, stored=stored)
    except (AttributeError, LookupError, TypeError, ValueError):
        return None
