"""Which processes are alive, and what each says of itself."""

from typing import Any

from pydantic import BaseModel
from redis import Redis

_KEY = "qw:roster"
_ALIVE_FOR = 6
_REPORT = """redis.call('HSET', KEYS[1], ARGV[1], '{"seen":' .. redis.call('TIME')[1] .. ',' .. ARGV[2])"""


class Process(BaseModel):
    id: str
    role: str
    layout: str
    seen: int = 0  # This is by Redis's clock, the only one that all processes share.
    leading: bool | None = None  # Workers are all active, so they leave this out.
    problem: str | None = None
    rules: str | None = None  # This and the fields below sum up the `Files` of its syncs.
    fingerprint: str = ""
    rejected: str | None = None
    warnings: list[str] = []


class Processes:
    def __init__(self, redis: Redis) -> None:
        self._redis: Any = redis

    def report(self, process: Process) -> None:
        fields = process.model_dump_json(exclude_unset=True, exclude={"seen"}).removeprefix("{")
        self._redis.eval(_REPORT, 1, _KEY, process.id, fields)

    def leave(self, id: str) -> None:
        self._redis.hdel(_KEY, id)

    def alive(self, *, prune: bool = False) -> list[Process]:
        (now, _), stored = self._redis.pipeline(transaction=False).time().hvals(_KEY).execute()
        since, listed = int(now) - _ALIVE_FOR, list(map(Process.model_validate_json, stored))
        if prune and (dead := [process.id for process in listed if process.seen < since]):
            self._redis.hdel(_KEY, *dead)
        return sorted((process for process in listed if process.seen >= since), key=lambda p: (p.role, p.id))
