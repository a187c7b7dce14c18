"""What has happened in a stretch of time, and what is foreseen for it."""

import time
from collections import Counter
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from queueworker.contract import View, moment
from queueworker.contract.timeline import Bar, TimelineReporter
from queueworker.engine.process.context import Context
from queueworker.formats.words import counted
from queueworker.kube.failures import KubeError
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
    """A drain that a closing window has called off is none."""
    return bool(bar.trouble) and bar.outcome != "interrupted"


class Events:
    def __init__(self, context: Context) -> None:
        self._context, self._lately = context, (-float(_COUNTED_FOR), "")
        self.reporter = next(
            each for each in context.catalog.fleet_reporters if isinstance(each, TimelineReporter)
        )

    def between(self, view: View, start: float, end: float) -> Night:
        bars, notes = self.reporter.bars(self._context, view, start, end)
        try:
            deeds = journal.deeds(self._context, moment(datetime.fromtimestamp(start, UTC)), live=False)
            rows, notes = deeds.rows, notes + deeds.problems
        except KubeError as error:
            rows, notes = [], [*notes, f"the pauses and halts cannot be read: {error}"]
        marks = (
            Mark(datetime.fromisoformat(row["time"]).timestamp(), row["action"], deed_words(row))
            for row in rows
        )
        # A halt's remedy is of no use once it is over.
        told = [
            m._replace(text=m.text.partition("; ")[0]) if m.kind == "halt" else m
            for m in marks
            if m.at <= end
        ]
        return Night(bars, told, list(dict.fromkeys(notes)))

    def lately(self, view: View) -> str:
        """Count what has gone wrong in the last 24 hours."""
        if time.monotonic() > self._lately[0] + _COUNTED_FOR:
            now = view.now.timestamp()
            self._lately = time.monotonic(), self.between(view, now - DAY, now).troubles
        return self._lately[1]
