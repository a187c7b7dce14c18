"""Lines of keys that wait for a budget. lua/waiters.lua holds the rules."""

from collections.abc import Iterable, Sequence
from typing import Any

import orjson

from queueworker.queue.script import Script, millis, without_nulls

_ANY_VALUE = "=*"


def place(budget: str, holders: Sequence[str], since: float, free_in: float | None) -> dict[str, Any]:
    topic = orjson.dumps([budget, *holders]).decode()
    return without_nulls(
        {"topic": topic, "since": millis(since), "free_in": millis(free_in and free_in + 0.005)}
    )


def wake_affected(script: Script, changes: Iterable[tuple[set[str], set[str]]]) -> None:
    """Given the index terms of changed nodes before and after, wake the lines whose holders changed."""
    if not (changes := [(before, after) for before, after in changes if before != after]):
        return
    topics = {topic.decode(): orjson.loads(topic)[1:] for topic in script.redis.smembers("qw:topics")}
    affected = [
        topic
        for topic, terms in topics.items()
        if terms and any(_has_all(before, terms) != _has_all(after, terms) for before, after in changes)
    ]
    if affected:
        script("wake", topics=affected)


def _has_all(held: set[str], terms: list[str]) -> bool:
    return all(
        any(found.startswith(term[:-1]) for found in held) if term.endswith(_ANY_VALUE) else term in held
        for term in terms
    )
