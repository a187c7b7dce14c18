"""Where each lane, bar and column goes. templates/timeline.html draws them.

A lane has the same height whatever is in it, so that a refresh moves nothing below it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from queueworker.contract.timeline import Band, Bar, Stage
from queueworker.dashboard.timeline.events import Mark, is_trouble
from queueworker.dashboard.timeline.span import Span

LANE, TITLE, ROW = 66, 18, 20  # Heights in pixels. A lane's title is part of it.
_TOP = 44  # The times and the marks are above this.
_MOST_BARS, _MOST_ROWS = 120, 6  # With more than either, a lane counts its nodes instead.
_MOST_LANES, _MOST_NODES = 12, 600
_COLUMNS = 96
_MOST_MARKS, _MARK = 30, 1.6  # The second is the width of one, in percent.


class Placed(NamedTuple):
    bar: Bar
    y: float
    height: float
    parts: list[tuple[str, float, float]]  # Each has its class, its place and its width.


class Column(NamedTuple):
    span: Span
    nodes: int
    height: float
    look: str


class Lane(NamedTuple):
    name: str
    y: int
    height: int
    summary: str
    bars: Sequence[Placed] = ()
    columns: Sequence[Column] = ()
    is_a_node: bool = False


class Picture:
    is_trouble = staticmethod(is_trouble)

    def __init__(self, span: Span, now: float, stages: Mapping[str, Stage], bands: list[Band]) -> None:
        self.span, self.now, self._stages = span, now, stages
        owners = list(dict.fromkeys(band.owner for band in bands))[:_MOST_LANES]
        self.bands = [(band, _TOP + ROW * owners.index(band.owner)) for band in bands if band.owner in owners]
        self.top = self.height = _TOP + ROW * max(len(owners), 1)
        self.lanes: list[Lane] = []

    def add_lanes(self, lanes: Mapping[str, list[Bar]]) -> None:
        for name, bars in lanes.items():
            rows = _rows(bars) if len(bars) <= _MOST_BARS else []
            lane = Lane(name, self.height, LANE, _summary(bars))
            if 0 < len(rows) <= _MOST_ROWS:
                height = (LANE - TITLE) / max(len(rows), 1.5)
                tops = (self.height + TITLE + height * number for number in range(len(rows)))
                placed = [
                    self._placed(bar, y, height - 2) for row, y in zip(rows, tops, strict=True) for bar in row
                ]
                lane = lane._replace(bars=placed)
            elif bars:
                lane = lane._replace(columns=list(self._columns(bars)))
            self._add(lane)

    def add_nodes(self, name: str, bars: list[Bar]) -> None:
        """Give each node of one lane a row of its own, if they are few enough."""
        by_node = defaultdict(list)
        for bar in sorted(bars, key=lambda bar: (bar.start, bar.node)):
            by_node[bar.node].append(bar)
        if not 0 < len(by_node) <= _MOST_NODES:
            self.add_lanes({name: bars})
            return
        for node, own in by_node.items():
            placed = [self._placed(bar, self.height + 2, ROW - 4) for bar in own]
            self._add(Lane(node, self.height, ROW, "", placed, is_a_node=True))

    def places_of(self, marks: list[Mark]) -> Iterator[tuple[Mark, float]]:
        """Marks that would hide each other are set side by side. A halt keeps its own place."""
        taken: list[float] = []
        shown = (mark for mark in marks if self.span.start <= mark.at <= self.span.end)
        for mark in sorted(shown, key=lambda mark: (mark.kind != "halt", -mark.at))[:_MOST_MARKS]:
            x = self.span.x(mark.at)
            while any(abs(x - other) < _MARK * 0.99 for other in taken):
                x -= _MARK
            taken.append(x)
            yield mark, round(x, 2)

    def _add(self, lane: Lane) -> None:
        self.lanes.append(lane)
        self.height += lane.height

    def _placed(self, bar: Bar, y: float, height: float) -> Placed:
        began = sorted(
            (bar.start + after, self._stages.get(name, "held")) for name, after in bar.stages.items()
        )
        edges: list[tuple[float, str]] = [(bar.start, "future" if bar.tense == "future" else "drain")]
        edges += [*((at, stage) for at, stage in began if at < bar.end), (bar.end, "")]
        parts = [
            (look, self.span.x(at), self.span.x(until) - self.span.x(at))
            for (at, look), (until, _) in pairwise(edges)
        ]
        return Placed(bar, y, height, [(look, x, round(width, 3)) for look, x, width in parts if width > 0])

    def _columns(self, bars: list[Bar]) -> Iterator[Column]:
        """Each says how many nodes were out, on average, in its time."""
        span, width = self.span, self.span.seconds / _COLUMNS
        seconds, counts, troubled = [0.0] * _COLUMNS, [0] * _COLUMNS, set()
        for bar in bars:
            first, last = (
                min(max(int((at - span.start) / width), 0), _COLUMNS - 1) for at in (bar.start, bar.end)
            )
            for number in range(first, last + 1):
                left = span.start + number * width
                seconds[number] += min(bar.end, left + width) - max(bar.start, left)
                counts[number] += 1
            if is_trouble(bar):
                troubled.add(last)
        most = max(*seconds, 1e-9)
        for number in filter(counts.__getitem__, range(_COLUMNS)):
            own = Span(span.start + number * width, span.start + (number + 1) * width)
            look = "failed" if number in troubled else "future" if own.start >= self.now else "work"
            share = 1 if number in troubled else seconds[number] / most
            yield Column(own, counts[number], round(max(share * (LANE - TITLE - 2), 2), 1), look)


def in_lanes(bars: list[Bar], lanes: Mapping[str, list[str]]) -> dict[str, list[Bar]]:
    """Lanes that do not fit are joined into one."""
    names = [*lanes] if len(lanes) <= _MOST_LANES else [*lanes][: _MOST_LANES - 1]
    rest = "the others" if len(lanes) > _MOST_LANES else "nodes that are gone, or in no lane"
    lane_of = {node: name for name in names for node in lanes[name]}
    found: dict[str, list[Bar]] = {name: [] for name in names}
    for bar in bars:
        found.setdefault(lane_of.get(bar.node, rest), []).append(bar)
    return found


def _rows(bars: list[Bar]) -> list[list[Bar]]:
    rows: list[list[Bar]] = []
    for bar in sorted(bars, key=lambda bar: (bar.start, bar.tense == "future", bar.node)):
        # The rest of a visit that is going on continues it. The forecast's times are cut to the second.
        free = [row for row in rows if row[-1].end <= bar.start + (bar.tense == "future")]
        row = next((row for row in free if row[-1].node == bar.node), free[0] if free else None)
        if row:
            row.append(bar)
        else:
            rows.append([bar])
    return rows


def _summary(bars: list[Bar]) -> str:
    out = {bar.node for bar in bars if bar.tense == "present"}
    counts = {
        "visited": sum(bar.tense == "past" for bar in bars),
        "out": len(out),
        "to come": sum(bar.tense == "future" and bar.node not in out for bar in bars),
    }
    return ", ".join(f"{count:,} {words}" for words, count in counts.items() if count)
