"""Takes rows from Redis into the cluster, in every worker and writer.

They take turns at saving what has gathered in Redis, so that writes stay few. Each also holds on to its own
rows for a while and then sees to it that they are saved, so that losing Redis loses none.
"""

import threading
import time
from collections import deque
from collections.abc import Mapping
from datetime import datetime, timedelta
from secrets import token_hex
from typing import Any

import orjson
from redis import RedisError

from queueworker.contract import JOURNAL, Record
from queueworker.engine.history.book import Book
from queueworker.engine.store import streams
from queueworker.formats.times import utcnow

_JOURNAL_EVERY, _OTHERS_EVERY = 8, 30  # The other books' rows are also on the objects that they are about.
_MOST_HELD = 20_000


class Keeper:
    def __init__(self, redis: Any, books: Mapping[str, Book]) -> None:
        self._redis, self._books = redis, books
        self._held: dict[str, deque[tuple[float, str]]] = {name: deque(maxlen=_MOST_HELD) for name in books}
        self._witness = f"qw:history:witness:{token_hex(6)}"  # If this key is gone, so may our rows be.
        self._clock_error = 0.0
        self._saving = threading.Lock()

    def now(self) -> datetime:
        """Give the time by Redis's clock, which puts the entries of all processes in one order."""
        return utcnow() - timedelta(seconds=self._clock_error)

    def hold(self, record: Record, cap: int | None = None) -> list[str]:
        """Give the call that adds a row to its stream."""
        call = streams.append(record, cap) if cap else streams.append(record)
        if record.book in self._held:
            self._held[record.book].append((time.monotonic(), call[-1]))
        return call

    def tick(self) -> None:
        """Call this once a second."""
        try:
            is_intact, turns = self._ask_redis()
        except RedisError:
            is_intact, turns = False, []
        for name in self._books:
            held, every = self._held[name], _every(name)
            if not is_intact:
                self._save_held(name, older_than=0)
            elif held and held[0][0] < time.monotonic() - 3 * every:
                self._save_held(name, older_than=1.5 * every)
            if name in turns:
                self._save_stream(name)

    def save_all_held(self) -> None:
        for name in self._books:
            self._save_held(name, older_than=0)

    def _ask_redis(self) -> tuple[bool, list[str]]:
        pipeline = self._redis.pipeline(transaction=False).time().set(self._witness, 1, ex=60, get=True)
        for name in self._books:
            pipeline.set(f"qw:history:turn:{name}", 1, nx=True, ex=_every(name))
        asked = utcnow().timestamp()
        (seconds, microseconds), witness, *won = pipeline.execute()
        if (took := utcnow().timestamp() - asked) < 0.05:  # A slow answer says little of the clock.
            error = asked + took / 2 - seconds - microseconds / 1e6
            self._clock_error = error if abs(error) > took else 0
        return bool(witness), [name for name, has_won in zip(self._books, won, strict=True) if has_won]

    def _save_stream(self, name: str) -> None:
        if found := dict(streams.after(self._redis, name, streams.saved_up_to(self._redis).get(name))):
            self._books[name].save(found.values())
            streams.note_saved(self._redis, name, next(reversed(found)))

    def _save_held(self, name: str, older_than: float) -> None:
        with self._saving:
            held, limit = self._held[name], time.monotonic() - older_than
            self._books[name].save(orjson.loads(row) for at, row in held.copy() if at <= limit)
            while held and held[0][0] <= limit:
                held.popleft()


def _every(book: str) -> int:
    return _JOURNAL_EVERY if book == JOURNAL else _OTHERS_EVERY
