"""What has happened in a stretch of time, and what is foreseen for it."""

import time
from collections import Counter
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from queueworker.contract import View, moment
from queueworker.contract.timeline import Bar, TimelineReporter
from queueworker.engine.process.context import Context
from queueworker.engine.store.last_runs import LastRuns
from queueworker.formats.words import counted
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import Obj
from queueworker.reports import journal
from queueworker.reports.wording import deed_words

DAY = 86400
_COUNTED_FOR = 5  # Every page shows the count of recent troubles.
_SIGNS = {
    "failure": "✕",
    "halt": "✕",
    "pause": "‖",
    "resume": "▶",
    "skip": "»",
    "expedite": "↑",
    "retry": "↻",
    "take": "●",
}


class Mark(NamedTuple):
    at: float
    kind: str
    text: str

    @property
    def sign(self) -> str:
        return _SIGNS.get(self.kind, "○")


class Night:
    def __init__(self, bars: list[Bar], marks: list[Mark], notes: list[str]) -> None:
        self.bars, self.marks, self.notes = bars, marks, notes

    @cached_property
    def failures(self) -> list[Bar]:
        return sorted((bar for bar in self.bars if is_trouble(bar)), key=lambda bar: bar.start)

    @property
    def story(self) -> list[Mark]:
        """Give the troubles first, and then what else was out of the ordinary."""
        odd = [bar for bar in self.bars if bar.trouble]
        told = [
            Mark(bar.end, "failure" if is_trouble(bar) else "visit", f"{bar.node}: {bar.trouble}")
            for bar in odd
        ]
        return sorted([*told, *self.marks], key=lambda mark: (mark.kind not in ("failure", "halt"), mark.at))

    @property
    def outcomes(self) -> str:
        counts = Counter(bar.outcome for bar in self.bars if bar.tense != "future").most_common()
        return ", ".join(f"{count:,} {outcome}" for outcome, count in counts)

    @property
    def troubles(self) -> str:
        kinds = Counter(mark.kind for mark in self.marks)
        counts = {"failed visit": len(self.failures), "halt": kinds["halt"], "pause": kinds["pause"]}
        return ", ".join(counted(count, noun) for noun, count in counts.items() if count)


def is_trouble(bar: Bar) -> bool:
    """A visit that a closing window or a person has called off is none, unless it had failed before."""
    was_called_off = bar.outcome in ("interrupted", "skipped", "released by hand")
    return bool(bar.trouble) and ("failed" in bar.stages or not was_called_off)


def _mark(deed: Obj, start: float) -> Mark:
    """One from before the start still stood then. A halt's remedy is of no use once it is over."""
    at, text = datetime.fromisoformat(deed["time"]).timestamp(), deed_words(deed)
    text = text.partition("; ")[0] if deed["action"] == "halt" else text
    return Mark(max(at, start), deed["action"], f"still, since {deed['time'][:16]}Z: " * (at < start) + text)


class Events:
    def __init__(self, context: Context) -> None:
        self._context, self._lately = context, (-float(_COUNTED_FOR), ("", 0.0))
        found = (each for each in context.catalog.fleet_reporters if isinstance(each, TimelineReporter))
        self.reporter = next(found, TimelineReporter(None))

    def between(self, view: View, start: float, end: float) -> Night:
        bars, notes = self.reporter.bars(self._context, view, start, end)
        try:
            deeds = journal.deeds(self._context, "", live=False)
            rows, notes = deeds.rows, notes + deeds.problems
        except KubeError as error:
            rows, notes = [], [*notes, f"the pauses and halts cannot be read: {error}"]
        since, until = (moment(datetime.fromtimestamp(at, UTC)) for at in (start, end))
        earlier = {row.get("scope", row["id"]): row for row in rows if row["time"] < since}
        # One whose end nobody has seen must not stand for ever.
        lasted = {*view.pauses.all, *(row.get("scope") for row in rows if row["time"] >= since)}
        lasted |= {stall.text for stall in LastRuns(self._context.redis).stalls(view.pauses)}
        standing = (row for scope, row in earlier.items() if scope in lasted)
        marks = [_mark(row, start) for row in standing if row["action"] in ("pause", "halt")]
        marks += (_mark(row, start) for row in rows if since <= row["time"] <= until)
        return Night(bars, marks, list(dict.fromkeys(notes)))

    def lately(self, view: View) -> tuple[str, float]:
        """Count what has gone wrong in the last 24 hours, and give the time of the gravest."""
        if time.monotonic() > self._lately[0] + _COUNTED_FOR:
            now = view.now.timestamp()
            night = self.between(view, now - DAY, now)
            gravest = (mark.at for mark in night.story if mark.kind in ("failure", "halt", "pause"))
            self._lately = time.monotonic(), (night.troubles, next(gravest, now))
        return self._lately[1]
