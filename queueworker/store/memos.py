"""What the last run of each key leaves for the next: which warnings it has already given."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import orjson
from redis import Redis

from queueworker.kube.objects import Obj
from queueworker.store.snapshots import Command

_KEY = "qw:memos"


class Memos:
    def __init__(self, redis: Redis) -> None:
        self._redis: Any = redis

    def get(self, keys: Sequence[str]) -> Mapping[str, Obj]:
        found = self._redis.hmget(_KEY, keys)
        return {key: orjson.loads(memo) if memo else {} for key, memo in zip(keys, found, strict=True)}

    def scan(self, prefix: str) -> Iterator[Obj]:
        found = dict(self._redis.hscan_iter(_KEY, match=f"{prefix}*", count=1000))
        return map(orjson.loads, found.values())


def remember(key: str, memo: Obj) -> Command:
    return ["HSET", _KEY, key, orjson.dumps(memo).decode()] if memo else ["HDEL", _KEY, key]
