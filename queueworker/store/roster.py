"""Which processes are alive, and what each says of itself."""

from typing import Any

import orjson
from redis import Redis

from queueworker.kube.objects import Obj

_KEY = "qw:roster"
_ALIVE_FOR = 6


class Roster:
    def __init__(self, redis: Redis) -> None:
        self._redis: Any = redis

    def report(self, identity: str, state: Obj) -> None:
        self._redis.hset(_KEY, identity, orjson.dumps(state | {"id": identity, "seen": self._now()}))

    def leave(self, *identities: str) -> None:
        self._redis.hdel(_KEY, *identities)

    def members(self) -> list[Obj]:
        return sorted(self._entries(alive=True), key=lambda member: (member["role"], member["id"]))

    def prune(self) -> None:
        if dead := self._entries(alive=False):
            self.leave(*(member["id"] for member in dead))

    def _entries(self, *, alive: bool) -> list[Obj]:
        now = self._now()
        entries = map(orjson.loads, self._redis.hvals(_KEY))
        return [entry for entry in entries if (now - entry["seen"] <= _ALIVE_FOR) == alive]

    def _now(self) -> int:
        return int(self._redis.time()[0])  # the one clock that all processes share
