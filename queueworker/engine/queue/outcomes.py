"""How the run of a key is reported to the queue."""

import traceback
import zlib
from base64 import b64encode
from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict

import orjson

from queueworker import logs
from queueworker.contract import Waiter
from queueworker.contract.writes import Outcome, Proposal, Write
from queueworker.engine.queue.script import millis, without_nulls
from queueworker.engine.store.snapshots import RedisCall, written
from queueworker.formats.words import storable
from queueworker.kube.failures import ApiError
from queueworker.kube.objects import NODES, Obj


class Posted(TypedDict):
    """A write as its mailbox has it."""

    id: str
    node: str
    write: str


def posted(write: Write) -> Posted:
    return {"id": write.id, "node": write.node, "write": write.encode()}


class Settlement(NamedTuple):
    """The end of a proposal, and with it of the run of its key."""

    write: Proposal
    outcome: Outcome
    calls: Sequence[RedisCall] = ()  # These commit in the same step.
    node: Obj | None = None  # This is the Node's snapshot, as the writer last saw it.

    def for_lua(self) -> dict[str, Any]:
        ending = {"key": self.write.key, "outcome": for_lua(self.outcome), "calls": self.calls}
        if self.node:
            ending["written"] = written(NODES, self.node)
        return ending | posted(self.write)


class Result(NamedTuple):
    key: str
    outcome: Outcome
    calls: Sequence[RedisCall] = ()  # These commit in the same step.
    proposal: Posted | None = None  # With this, the outcome waits until the writer has settled it.
    waiters: Sequence[Waiter] | None = None  # With None, the key stays in the lines that it is in.
    settlement: Settlement | None = None  # The writer settles most writes together, as their job ends.

    def for_lua(self) -> dict[str, Any]:
        own: dict[str, Any] = {"key": self.key, "calls": self.calls}
        if self.proposal:
            own["proposal"] = self.proposal
        if self.settlement:
            own["settlement"] = self.settlement.for_lua()
        if self.waiters is not None:
            own["waiters"] = list(map(_waiter_for_lua, self.waiters))
        return for_lua(self.outcome) | own


def for_lua(outcome: Outcome) -> dict[str, Any]:
    times = {"after": millis(outcome.after), "at_least": millis(outcome.at_least)}
    fields = without_nulls(vars(outcome) | times)
    if outcome.trace:  # rq keeps tracebacks compressed.
        fields["trace"] = b64encode(zlib.compress(outcome.trace.encode())).decode()
    return fields


def _waiter_for_lua(waiter: Waiter) -> dict[str, Any]:
    wakes_in = millis(waiter.wakes_in and waiter.wakes_in + 0.005)
    return without_nulls(
        {"topic": topic_of(waiter), "since": round(waiter.since * 1000), "wakes_in": wakes_in}
    )


def topic_of(waiter: Waiter) -> str:
    return orjson.dumps([waiter.line, *waiter.wakes_on]).decode()


def failure(error: BaseException, after: float | None = None, at_least: float = 0) -> Outcome:
    at_least = max(at_least, getattr(error, "retry_after", 0))
    trace = storable(logs.redact("".join(traceback.format_exception(error))))
    text, status = logs.describe(error), error.status if isinstance(error, ApiError) else None
    return Outcome(kind="failed", after=after, at_least=at_least, error=text, status=status, trace=trace)
