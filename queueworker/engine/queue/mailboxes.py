"""Node writes on their way to the writer. lua/writes.lua holds the rules."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from queueworker import logs
from queueworker.contract import Key
from queueworker.contract.writes import Write, decode
from queueworker.engine.queue.outcomes import Settlement, posted
from queueworker.engine.queue.script import Script, millis
from queueworker.engine.store.snapshots import RedisCall

Reply = Literal["landed", "refused"]


def mailbox_key(node: str) -> Key:
    """Each node's mailbox is a key of the writer's queue."""
    return Key("node", node)


class Ticket(NamedTuple):
    reply: Reply | None
    error: str | None  # This is from the latest attempt.
    in_doubt: bool  # A request went out and was not clearly refused.


class Mailboxes:
    def __init__(self, script: Script) -> None:
        self._script = script

    def submit(self, write: Write, limit: int, patience: float) -> bool:
        """Give False while `limit` direct writes are waiting."""
        return bool(self._call("submit", write, limit=limit, patience=millis(patience)))

    def wait(self, write: Write, seconds: float) -> None:
        self._script.redis.blpop([f"qw:bell:{write.id}"], max(seconds, 0.01))

    def ticket(self, write: Write, *, withdraw: bool = False) -> Ticket | None:
        """Give None if Redis was emptied or restarted since the write was submitted."""
        held = self._call("ticket", write, withdraw=withdraw)
        return Ticket(held["reply"] or None, held["error"] or None, held["in_doubt"]) if held else None

    def decoded(self, node: str, mailbox: list[str]) -> Iterator[Write]:
        for stored in mailbox:
            if write := decode(stored):
                yield write
            else:  # If it was a proposal, its key runs again once the housekeeper finds it gone.
                logs.warning("write-unreadable", node=node, content=ascii(stored[:200]))
                self._script.redis.lrem(f"qw:mailbox:{node}", 1, stored)

    def begin(self, write: Write, version: str) -> list[str] | None:
        """Give the Node versions at which earlier requests may yet land, or None if it is called off."""
        begun = self._call("begin", write, version=version)
        return list(begun["doubts"]) if begun else None

    def note_failure(self, write: Write, error: str, *, refused: bool = False) -> None:
        """`refused` means that the attempt had begun, and certainly did not land."""
        self._call("note_failure", write, error=error, refused=refused)

    def answer(self, write: Write, reply: Reply | None, calls: Sequence[RedisCall] = ()) -> None:
        self._call("settle", write, reply=reply, calls=calls)

    def settle(self, settlement: Settlement) -> None:
        self._script("settle", **settlement.for_lua())

    def _call(self, op: str, write: Write, /, **arguments: Any) -> Any:
        return self._script(op, **posted(write), **arguments)
