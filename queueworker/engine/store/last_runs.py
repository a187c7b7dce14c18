"""What the last run of each key left for the next run, and for the reports."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import orjson
from pydantic import BaseModel, Field
from redis import Redis

from queueworker.contract import Key, Obstacle, Pauses, Stall, scope_of
from queueworker.engine.store.snapshots import RedisCall
from queueworker.kube.objects import Obj

_KEY = "qw:memos"
_STALLS = "qw:stalls"
_NAME = re.compile(r"[-a-z0-9.]*[a-z0-9]")


class LastRun(BaseModel, frozen=True):
    done: tuple[str, ...] = ()  # These ids stand for warnings, messages and counts that must not be repeated.
    obstacles: dict[str, Obstacle] = Field(default_factory=dict)
    stalls: tuple[Stall, ...] = ()
    notes: Obj = Field(default_factory=dict)
    waits_for: str | None = None
    details: Obj | None = None


class LastRuns:
    def __init__(self, redis: Redis) -> None:
        self._redis: Any = redis

    def get(self, keys: Sequence[Key]) -> dict[Key, LastRun]:
        stored = self._redis.hmget(_KEY, list(map(str, keys))) if keys else []
        return {key: LastRun.model_validate_json(run or "{}") for key, run in zip(keys, stored, strict=True)}

    def keys(self) -> list[str]:
        return list(self._redis.hkeys(_KEY))

    def stalls(self, pauses: Pauses) -> list[Stall]:
        """Give each once. A paused node does not run, so what it has said of others may be long over."""
        found = set()
        for key, stored in self._redis.hgetall(_STALLS).items():
            node, stalls = Key.parse(key).node, (Stall(*stall) for stall in orjson.loads(stored))
            is_paused = scope_of("node", node) in pauses.all
            found |= {stall for stall in stalls if not is_paused or node in _NAME.findall(stall.text)}
        return sorted(found)

    def of_sync(self, name: str) -> Iterator[LastRun]:
        found = dict(self._redis.hscan_iter(_KEY, match=f"{name}/*", count=1000))
        return map(LastRun.model_validate_json, found.values())


def remember(key: str, run: LastRun) -> list[RedisCall]:
    """Stalls are also kept apart, so that `status` need not read every key's last run."""
    stored = run.model_dump_json(exclude_defaults=True)
    stalls = orjson.dumps(run.stalls, default=list).decode()
    return [
        ["HSET", _KEY, key, stored] if stored != "{}" else ["HDEL", _KEY, key],
        ["HSET", _STALLS, key, stalls] if run.stalls else ["HDEL", _STALLS, key],
    ]
