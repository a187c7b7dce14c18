"""The stretch of time that a picture shows."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, tzinfo
from typing import NamedTuple, Self

_STEPS = (10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800, 604800)
_MOST_TICKS = 8
SHORTEST, LONGEST = 60, 8 * 86400
_A_BREAK = 3 * 3600  # After so long without a visit, another night begins.
_TEXT = re.compile(r"([0-9]{9,10})-([0-9]{9,10})")


class Span(NamedTuple):
    start: float
    end: float

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _TEXT.fullmatch(text)
        if not (found and SHORTEST <= int(found[2]) - int(found[1]) <= LONGEST):
            raise ValueError(
                "A span is two Unix times with a dash between them, a minute to eight days apart."
            )
        return cls(int(found[1]), int(found[2]))

    @classmethod
    def around(cls, stretches: Iterable[tuple[float, float]]) -> Self:
        """It has a margin, and begins and ends on round times."""
        starts, ends = zip(*stretches, strict=True)
        margin = max((max(ends) - min(starts)) * 0.04, SHORTEST / 2)
        tight = cls(min(starts) - margin, min(max(ends) + margin, min(starts) + LONGEST / 2))
        grain = max(tight.step // 2, 10)
        return cls(tight.start // grain * grain, -(-tight.end // grain) * grain)

    def __str__(self) -> str:
        return f"{self.start:.0f}-{self.end:.0f}"

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def step(self) -> int:
        return next(step for step in _STEPS if self.seconds / step <= _MOST_TICKS)

    def x(self, time: float) -> float:
        """Give a time's place, in percent of the width."""
        return round(min(max((time - self.start) / self.seconds, 0), 1) * 100, 3)

    def ticks(self, zone: tzinfo) -> Iterator[float]:
        offset = datetime.fromtimestamp(self.start, zone).utcoffset()
        tick = self.start + -(self.start + (offset.total_seconds() if offset else 0)) % self.step
        while tick < self.end:
            yield tick
            tick += self.step

    def zoomed(self, factor: float, centre: float | None = None) -> "Span":
        half = round(min(max(self.seconds * factor, SHORTEST), LONGEST) / 2)
        middle = round(centre or (self.start + self.end) / 2)
        return Span(middle - half, middle + half)

    def moved(self, share: float) -> "Span":
        return self.zoomed(1, (self.start + self.end) / 2 + share * self.seconds)


def at_present(busy: Iterable[tuple[float, float]], now: float) -> Span:
    """Give the night that is going on, or else the last and the next."""
    nights: list[list[float]] = []
    for start, end in sorted([*busy, (now, now)]):
        if nights and start <= nights[-1][1] + _A_BREAK:
            nights[-1][1] = max(nights[-1][1], end)
        else:
            nights.append([start, end])
    at = next(number for number, (_, end) in enumerate(nights) if end >= now)
    shown = nights[max(at - 1, 0) : at + 2] if nights[at] == [now, now] else [nights[at]]
    ahead = max((now - shown[0][0]) / 4, 0 if shown[0][0] < shown[-1][1] else 3600)
    return Span.around([*((start, end) for start, end in shown), (now - ahead, now + ahead)])
