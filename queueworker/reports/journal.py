"""The journal: what queueworker changed and what people did, in one order."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from operator import itemgetter
from typing import NamedTuple

from queueworker.contract import DEEDS, JOURNAL, Key, Pauses, moment
from queueworker.contract.pauses import deeds_between
from queueworker.contract.records import by_id
from queueworker.engine.history.library import Reading
from queueworker.engine.process.context import Context
from queueworker.formats.times import utcnow
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import CONFIG_MAPS, Obj

_FOLLOW_EVERY = 0.5
_LATE_BY = 180  # An entry may turn up this long after its time.
_PLAIN_DEED = {"cause": "", "before": None, "after": None, "result": "ok", "by": None}


@dataclass(frozen=True)
class Query:
    node: str | None = None
    sync: str | None = None
    action: str | None = None
    failed: bool = False
    since: float | None = None  # This is in seconds before now.

    @property
    def start(self) -> str:
        return "" if self.since is None else moment(utcnow() - timedelta(seconds=self.since))

    def matches(self, entry: Obj) -> bool:
        sync, node = Key.parse(entry["key"])
        wanted = ((self.node, node), (self.sync, sync), (self.action, entry["action"]))
        went_wrong = entry["result"].startswith(("failed", "blocked"))
        return all(given in (None, found) for given, found in wanted) and (went_wrong or not self.failed)


class Listing(NamedTuple):
    entries: list[Obj]  # The oldest is first.
    left_out: int  # This many more would match.
    notes: list[str]  # These say what else may be missing.


def recent(context: Context, query: Query, limit: int, *, live: bool = True) -> Listing:
    start, node = query.start, query.node or ""
    changes, people = context.library.read(JOURNAL, start, node), deeds(context, start, node, live=live)
    entries = sorted(
        filter(query.matches, [*by_id(changes.rows).values(), *people.rows]), key=itemgetter("time")
    )
    left_out, notes = max(len(entries) - limit, 0), changes.problems + people.problems
    if changes.reach > max(start, entries[left_out]["time"] if left_out and limit else ""):
        kept = f"about {context.settings.journal.entries} entries (journal.entries)"
        notes.append(f"the journal keeps {kept}, so the changes before {changes.reach[:19]}Z are gone")
    return Listing(entries[left_out:], left_out, list(dict.fromkeys(notes)))


def deeds(context: Context, start: str, node: str = "", *, live: bool = True) -> Reading:
    """With `live` it also looks at the pauses, for what no watcher has seen yet."""
    found, pauses = context.library.read(DEEDS, start, node, without=("before", "after")), None
    with suppress(KubeError):
        if live:
            pauses = Pauses(config_map := context.kube.get(CONFIG_MAPS, context.pauses_id))
            found.rows += (row for row in deeds_between(None, config_map) if row["time"] >= start)
    standing: dict[str, Obj] = {}
    rows, found.rows = sorted(by_id(found.rows).values(), key=itemgetter("time")), []
    for row in (_PLAIN_DEED | row for row in rows):
        earlier = standing.get(subject := str(row.get("scope", row["id"])), {})
        is_repeat = (earlier.get("action"), earlier.get("cause")) == (row["action"], row["cause"])
        if not (
            row.pop("again", None) and is_repeat
        ):  # A watcher that starts afresh reports all that stands.
            found.rows.append(row)
            standing[subject] = row
    for scope, row in standing.items():
        if pauses and row["action"] == "pause" and scope not in pauses.all:
            row["remark"] = "it has been lifted since, and no watcher saw when"
    return found


def follow(context: Context, query: Query, shown: list[Obj]) -> Iterator[Obj]:
    """Give each entry that comes after those that were shown."""
    query, earliest = replace(query, since=_LATE_BY), shown[0]["time"] if shown else moment(utcnow())
    seen = {entry["id"] for entry in shown}
    while True:
        entries = recent(context, query, 1 << 30, live=bool(context.without_redis)).entries
        yield from (entry for entry in entries if entry["id"] not in seen and entry["time"] > earliest)
        seen.update(entry["id"] for entry in entries)
        time.sleep(_FOLLOW_EVERY)
