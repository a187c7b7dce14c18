"""The journal, filtered."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile

from redis import Redis

from queueworker.contract import Key
from queueworker.engine.store import journal
from queueworker.kube.objects import Obj


@dataclass(frozen=True)
class Query:
    node: str | None = None
    sync: str | None = None
    action: str | None = None
    failed: bool = False
    since: float | None = None  # This is in seconds before now.

    def matches(self, entry: Obj) -> bool:
        sync, node = Key.parse(entry["key"])
        wanted = ((self.node, node), (self.sync, sync), (self.action, entry["action"]))
        went_wrong = entry["result"].startswith(("failed", "blocked"))
        return all(given in (None, found) for given, found in wanted) and (went_wrong or not self.failed)


def recent(redis: Redis, query: Query, limit: int) -> list[Obj]:
    """Give the last entries that match, the oldest first."""
    start = 0 if query.since is None else (redis.time()[0] - query.since) * 1000
    candidates = journal.newest_first(redis, query.node or "")
    entries = takewhile(lambda entry: _position(entry)[0] >= start, candidates)
    return list(islice(filter(query.matches, entries), limit))[::-1]


def follow(redis: Redis, query: Query, limit: int) -> Iterator[Obj]:
    last = next(journal.newest_first(redis), {"id": "0-0"})
    yield from (entry for entry in recent(redis, query, limit) if _position(entry) <= _position(last))
    while True:
        entries = journal.after(redis, last["id"])
        yield from filter(query.matches, entries)
        last = entries[-1] if entries else last


def _position(entry: Obj) -> tuple[int, ...]:
    return tuple(map(int, entry["id"].split("-")))
