"""Reading the history: what the cluster has, and what is still on its way there."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from redis import Redis, RedisError

from queueworker.contract import JOURNAL, Key
from queueworker.engine.history.book import Book
from queueworker.engine.history.parts import Part, Unreadable, end_of
from queueworker.engine.store import streams
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import CONFIG_MAPS, Obj

_LISTED_FOR = 10  # Pages and `--follow` ask again and again. A save ends this early.
_PARTS_KEPT = 24
_QUICK_PARTS = 2


@dataclass
class Reading:
    rows: list[Obj] = field(default_factory=list)  # There may be several versions of one.
    reach: str = ""  # Rows from before this time are not kept.
    problems: list[str] = field(default_factory=list)


class Library:
    def __init__(
        self, books: Mapping[str, Book], redis: Callable[[], Redis | None], *, is_saved: bool
    ) -> None:
        """A dry run saves nothing, so all its rows are in Redis."""
        self._books, self._redis, self._is_saved = books, redis, is_saved
        self._listed: tuple[object, float, list[Obj]] = (None, 0, [])
        self._nodes_in = lru_cache(1000)(self._read_nodes)
        self._rows_about = lru_cache(1000)(lambda book, part, node: book.open(part, node)[1])
        self._in_brief = lru_cache(_PARTS_KEPT)(self._read_in_brief)

    def read(
        self, name: str, since: str = "", node: str = "", until: str = "~", without: tuple[str, ...] = ()
    ) -> Reading:
        """It gives at least the rows that are asked for. Raise only if neither place can be read.

        Rows `without` their large fields are kept in memory for the next time.
        """
        book, found, redis, saved = self._books[name], Reading(), self._redis(), {}
        try:
            saved = streams.saved_up_to(redis) if redis else {}
        except RedisError:
            redis = None
        try:
            parts = book.parts(self._heads(book, saved)) if self._is_saved else []
            found.reach = book.reach(parts)
            for part in parts:
                if not part.summary or (part.summary.last >= since and part.summary.first <= until):
                    self._read_part(book, part, node, without, found)
        except KubeError as error:
            if not redis:
                raise
            found.problems.append(f"only what Redis still has is shown: {error}")
        if redis:
            position = saved.get(name) if self._is_saved and not found.problems else None
            found.rows += (row for _, row in streams.after(redis, name, position, node))
            if name == JOURNAL and not position and streams.length(redis, name) >= book.most_rows:
                found.reach = found.reach or next(streams.after(redis, name, None))[1]["time"]
        found.rows = [row for row in found.rows if end_of(row) >= since and row["time"] <= until]
        return found

    def start_of_the_latest(self, name: str, node: str) -> str:
        """Give a time since which a node's rows are quick to read, or "" if all of them are.

        In a large fleet each of its rows is in another part, and a whole part must be unpacked for it.
        """
        with suppress(KubeError):
            book = self._books[name]
            parts = book.parts(self._heads(book, self._listed[0])) if self._is_saved else []
            starts = [p.summary.first for p in parts if p.summary and node in (self._nodes_in(book, p) or ())]
            return starts[-_QUICK_PARTS] if len(starts) > _QUICK_PARTS else ""
        return ""

    def damage(self) -> Iterator[str]:
        """Tell of every part that cannot be read. Each version of a part is opened only once."""
        with suppress(KubeError):
            for book in self._books.values() if self._is_saved else ():
                parts = book.parts(self._heads(book, None))
                yield from (str(Unreadable(part.id)) for part in parts if self._nodes_in(book, part) is None)

    def _heads(self, book: Book, saved: object) -> list[Obj]:
        known_at, until, heads = self._listed
        if saved != known_at or time.monotonic() > until:
            heads = book.kube.heads(CONFIG_MAPS, book.namespace)
            self._listed = (saved, time.monotonic() + _LISTED_FOR, heads)
        return heads

    def _read_part(self, book: Book, part: Part, node: str, without: tuple[str, ...], found: Reading) -> None:
        try:
            if not node:
                found.rows += self._in_brief(book, part, without) if without else book.open(part)[1]
            elif (nodes := self._nodes_in(book, part)) is None:
                raise Unreadable(part.id)
            elif node in nodes:
                found.rows += self._rows_about(book, part, node)
        except Unreadable as error:
            found.problems.append(str(error))

    @staticmethod
    def _read_in_brief(book: Book, part: Part, without: tuple[str, ...]) -> list[Obj]:
        return [{name: row[name] for name in row if name not in without} for row in book.open(part)[1]]

    @staticmethod
    def _read_nodes(book: Book, part: Part) -> tuple[str, ...] | None:
        """Give the nodes that a part tells of, or None if it cannot be read."""
        with suppress(Unreadable):
            rows = book.open(part)[1]
            return tuple(
                {sys.intern(str(row.get("node") or Key.parse(str(row.get("key"))).node)) for row in rows}
            )
        return None
