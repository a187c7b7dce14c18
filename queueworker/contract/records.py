"""What is remembered for people: the rows of the history, and the entries for what people did."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

from queueworker.contract.key import Key
from queueworker.formats.times import timestamp
from queueworker.kube.objects import Obj, digest

JOURNAL, DEEDS = "journal", "deeds"  # The engine's own books. A sync may have one more.
HISTORY_LABEL = "queueworker.dev/history"  # The ConfigMaps that have it are large, and are not watched.
PERSON = "person"  # The keys of deeds begin with this, in place of a sync's name.
HALTED = "halted"  # The deeds also tell when a stall with this cause begins and ends.


class Record(NamedTuple):
    """A row has an `id` and a `time`, and `until` if it is about a stretch of time that has ended.

    It may be recorded any number of times, by anyone and in any order. A later version adds fields and
    list items, and never changes a value.
    """

    book: str
    row: Obj


def moment(time: datetime | str) -> str:
    """Give a time as rows have it. They all have the same length, so they can be compared as text."""
    return timestamp(datetime.fromisoformat(time) if isinstance(time, str) else time, "milliseconds")


def deed(action: str, of: object, at: datetime | str, what: str, node: str = "", **more: str | None) -> Obj:
    """Give a journal entry for what a person did. `of` tells this occasion from others.

    `cause` says why. `by` is the user as the API server named them, `claimed` a name that nothing has
    checked, and `tool` the program that the API server has recorded.
    """
    head = {"id": digest([action, of]), "time": moment(at), "key": str(Key(PERSON, node)), "action": action}
    return head | {"object": what} | {name: value for name, value in more.items() if value}


def by_id(rows: Iterable[Obj]) -> dict[str, Obj]:
    """Join the versions of each row."""
    joined: dict[str, Obj] = {}
    for row in rows:
        joined[row["id"]] = completed(joined.get(row["id"]), row)
    return joined


def completed(known: Any, other: Any) -> Any:
    """Add to what is known of a row whatever another version has besides."""
    if known is None or known == other:
        return other
    if isinstance(known, dict) and isinstance(other, dict):
        return known | {name: completed(known.get(name), value) for name, value in other.items()}
    if isinstance(known, list) and isinstance(other, list):
        return known + [item for item in other if item not in known]
    return known
