"""Rows of one kind, in numbered ConfigMaps. Any process may save, since each write is a compare-and-swap."""

from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from math import inf
from typing import TYPE_CHECKING

from queueworker.contract import moment
from queueworker.contract.records import by_id, completed
from queueworker.engine.history.parts import Part, Unreadable, end_of, name_for, packed, part_of, unpacked
from queueworker.formats.times import utcnow
from queueworker.kube.failures import NotFound, retrying_conflicts
from queueworker.kube.objects import CONFIG_MAPS, Obj

if TYPE_CHECKING:
    from queueworker.kube.client import Kube

_ROWS_IN_A_PART = 1000
_FULL_AT = 500_000  # Bytes. Rows may still grow in a part that takes no new ones, up to the next limit.
_FITS = 1_000_000
_BYTES_IN_A_BOOK = 64 << 20


@dataclass(frozen=True)
class Book:
    kube: "Kube"
    namespace: str
    name: str
    keep: float = inf  # Seconds.
    most_rows: float = inf

    def parts(self, heads: Iterable[Obj] | None = None) -> list[Part]:
        heads = self.kube.heads(CONFIG_MAPS, self.namespace) if heads is None else heads
        return sorted(filter(None, (part_of(self.name, head) for head in heads)))

    def open(self, part: Part, mentioning: str = "") -> tuple[Obj, list[Obj]]:
        """Give a part's metadata and its rows, or raise Unreadable. One that has just expired is empty."""
        found = self.kube.get(CONFIG_MAPS, part.id)
        return (found["metadata"], unpacked(found, mentioning)) if found else ({}, [])

    def reach(self, parts: list[Part]) -> str:
        """Give the time before which rows are not kept, or "" if none was ever too old or too many."""
        expiry = moment(utcnow() - timedelta(seconds=self.keep)) if self.keep < inf else ""
        whole = [(part.number, part.summary.first) for part in parts if part.summary]
        return max(expiry, whole[0][1] if whole and parts[0].number > 1 else "")

    def save(self, rows: Iterable[Obj]) -> None:
        """Nothing is written for a row that is there already."""
        if wanted := by_id(rows):
            retrying_conflicts(lambda: self._save(wanted))

    def _save(self, rows: dict[str, Obj]) -> None:
        parts = self.parts()
        reach = self.reach(parts)
        rows = {id: row for id, row in rows.items() if end_of(row) >= reach}
        times = sorted(row["time"] for row in rows.values())
        for part in parts:
            summary, is_last = part.summary, part is parts[-1]
            if rows and summary and (is_last or _any_between(times, summary.first, summary.last)):
                with suppress(Unreadable):
                    self._add_to(*self.open(part), rows, takes_new=is_last and summary.bytes < _FULL_AT)
        number = parts[-1].number if parts else 0
        while rows:
            metadata = {"namespace": self.namespace, "name": name_for(self.name, number := number + 1)}
            self._add_to(metadata, [], rows, takes_new=True)
        self._drop_old(parts)

    def _add_to(self, metadata: Obj, stored: list[Obj], rows: dict[str, Obj], *, takes_new: bool) -> None:
        """Save as many of `rows` as belong in this part, and take those out of it."""
        known = {row["id"]: row for row in stored}
        changed = {id: completed(known[id], rows.pop(id)) for id in known.keys() & rows.keys()}
        most = (
            min(_ROWS_IN_A_PART, max(self.most_rows // 10, 10)) if self.most_rows < inf else _ROWS_IN_A_PART
        )
        room = min(int(most) - len(known), len(rows)) if takes_new else 0
        while metadata and (wanted := known | changed | dict(islice(rows.items(), max(room, 0)))) != known:
            config_map, size = packed(self.name, metadata, wanted.values(), tightly=self.keep < inf)
            if size <= _FITS or len(wanted) == 1:
                self.kube.save(CONFIG_MAPS, config_map)
                for id in wanted:
                    rows.pop(id, None)
                return
            if room <= 0:
                rows |= changed  # They go into a later part, and a reader joins the two versions.
                return
            room //= 2

    def _drop_old(self, parts: list[Part]) -> None:
        expiry, rows, size = self.reach([]), 0, 0
        for part in reversed(parts):
            if not (summary := part.summary):
                continue
            is_surplus = rows >= self.most_rows or size >= _BYTES_IN_A_BOOK or summary.last < expiry
            if is_surplus and part is not parts[-1]:  # The last one stays, so that no number is used twice.
                with suppress(Unreadable, NotFound):
                    self.open(part)  # One that is damaged is left for a person to look at.
                    self.kube.request("DELETE", CONFIG_MAPS.path(part.id))
            rows, size = rows + summary.rows, size + summary.bytes


def _any_between(times: list[str], first: str, last: str) -> bool:
    position = bisect_left(times, first)
    return position < len(times) and times[position] <= last
