"""Rows on their way into the history: a capped stream for each book, and how far it is saved."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import orjson

from queueworker.contract import JOURNAL, Record, moment
from queueworker.kube.objects import Obj

_SAVED = "qw:history:saved"
_PAGE = 1000
_MOST_UNSAVED = 50_000
_KEPT = 2500


def append(record: Record, cap: int = _MOST_UNSAVED) -> list[str]:
    return ["XADD", _key(record.book), "MAXLEN", "~", str(cap), "*", "v1", orjson.dumps(record.row).decode()]


def saved_up_to(redis: Any) -> dict[str, str]:
    """Give the position in each book's stream up to which its rows are in the cluster."""
    return dict(redis.hgetall(_SAVED))


def after(redis: Any, book: str, position: str | None, mentioning: str = "") -> Iterator[tuple[str, Obj]]:
    """Give each row with its position. An entry that has no id and time of its own takes them from that."""
    while page := redis.xrange(_key(book), f"({position}" if position else "-", "+", _PAGE):
        for position, fields in page:
            if mentioning in fields["v1"]:
                time = moment(datetime.fromtimestamp(int(position.partition("-")[0]) / 1000, UTC))
                yield position, {"id": position, "time": time} | orjson.loads(fields["v1"])
        if len(page) < _PAGE:
            return


def note_saved(redis: Any, book: str, position: str) -> None:
    """The latest rows stay, so that they can be saved again if an etcd restore takes them away."""
    redis.hset(_SAVED, book, position)
    if book != JOURNAL and not redis.xrange(_key(book), f"({position}", "+", _KEPT)[_KEPT - 1 :]:
        redis.xtrim(_key(book), 2 * _KEPT)


def forget_saved(redis: Any) -> None:
    redis.delete(_SAVED)


def length(redis: Any, book: str) -> int:
    return int(redis.xlen(_key(book)))


def _key(book: str) -> str:
    return "qw:journal" if book == JOURNAL else f"qw:history:{book}"
