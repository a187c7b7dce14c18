"""Node writes on their way to the writer. lua/writes.lua holds the rules."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from secrets import token_hex
from typing import Any, Literal

import orjson

from queueworker import logs
from queueworker.errors import QueueworkerError
from queueworker.kube.objects import Obj
from queueworker.queue.outcomes import Outcome
from queueworker.queue.script import Script, millis
from queueworker.store.snapshots import Command

KEY_PREFIX = "node/"

Reply = Literal["landed", "refused"]


@dataclass(frozen=True, kw_only=True)
class Write:
    """A patch for one Node. With a `key` it is that sync's proposal; without, a caller's command."""

    v: int = 1
    id: str = field(default_factory=lambda: token_hex(12))
    node: str
    uid: str
    patch: Obj
    cause: str
    key: str | None = None
    detail: Obj = field(default_factory=dict)
    stored: str = field(default="", repr=False, compare=False)

    def encode(self) -> str:
        return self.stored or orjson.dumps({k: v for k, v in vars(self).items() if k != "stored"}).decode()

    def as_proposal(self) -> dict[str, str]:
        return {"id": self.id, "node": self.node, "write": self.encode()}


@dataclass(frozen=True)
class Ticket:
    reply: Reply | None
    error: str | None  # of the latest attempt
    in_doubt: bool  # a request went out and was not clearly refused


class Mailboxes:
    def __init__(self, script: Script) -> None:
        self._script = script

    # The caller's side.

    def submit(self, write: Write, limit: int, patience: float) -> bool:
        """False while `limit` commands are waiting."""
        return bool(self._call("submit", write, limit=limit, patience=millis(patience)))

    def wait(self, write: Write, seconds: float) -> None:
        self._script.redis.blpop([f"qw:bell:{write.id}"], max(seconds, 0.01))

    def ticket(self, write: Write, *, withdraw: bool = False) -> Ticket | None:
        """None if Redis was emptied or restarted since the command was submitted."""
        held = self._call("ticket", write, withdraw=withdraw)
        return Ticket(held["reply"] or None, held["error"] or None, held["in_doubt"]) if held else None

    # The writer's side.

    def read(self, nodes: Sequence[str]) -> dict[str, list[bytes]]:
        pipeline = self._script.redis.pipeline(transaction=False)
        for node in nodes:
            pipeline.lrange(f"qw:mailbox:{node}", 0, -1)
        return dict(zip(nodes, pipeline.execute(), strict=True))

    def decode(self, node: str, stored: bytes) -> Write | None:
        """What is no write at all is removed. One in a later format stays, for a later writer."""
        try:
            fields = orjson.loads(stored)
            if fields["v"] <= Write.v:
                return Write(**fields, stored=stored.decode())
        except (ValueError, TypeError, KeyError):
            logs.warning("write-unreadable", node=node, content=repr(stored[:200]))
            self._script.redis.lrem(f"qw:mailbox:{node}", 1, stored)
            return None
        raise QueueworkerError(f"a write in format {fields['v']} is waiting; upgrade the writer")

    def begin(self, write: Write, version: str) -> list[str] | None:
        """The Node versions at which earlier requests may yet land, or None if the command is called off."""
        begun = self._call("begin", write, version=version)
        return list(begun["doubts"]) if begun else None

    def setback(self, write: Write, error: str, *, refused: bool) -> None:
        """Note why an attempt failed. `refused`: it had begun, and certainly did not land."""
        self._call("setback", write, error=error, refused=refused)

    def answer(self, write: Write, reply: Reply | None, commands: Sequence[Command] = ()) -> None:
        self._call("settle", write, reply=reply, commands=commands)

    def settle(self, write: Write, outcome: Outcome, commands: Sequence[Command] = ()) -> None:
        """End a proposal, and with it the run of its key."""
        self._call("settle", write, key=write.key, outcome=outcome.for_lua(), commands=commands)

    def _call(self, op: str, write: Write, /, **arguments: Any) -> Any:
        return self._script(op, **write.as_proposal(), **arguments)
