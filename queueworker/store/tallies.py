"""Counters for the whole fleet. Any worker adds to them, and the leading watcher exports them."""

from typing import Any

import orjson
from redis import Redis

from queueworker.store.snapshots import Command

_KEY = "qw:tallies"


def add(name: str, labels: dict[str, str], amount: float) -> Command:
    return ["HINCRBYFLOAT", _KEY, orjson.dumps([name, labels]).decode(), str(amount)]


def read(redis: Redis) -> list[tuple[str, dict[str, str], float]]:
    stored: Any = redis.hgetall(_KEY)
    return [
        (name, labels, float(total))
        for field, total in stored.items()
        for name, labels in [orjson.loads(field)]
    ]
