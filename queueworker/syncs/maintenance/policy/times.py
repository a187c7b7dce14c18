"""When a policy works: its windows and its freezes."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple

from pydantic import PrivateAttr

from queueworker.kube.objects import NODES
from ..holds import Awaited
from ..languages.calendar import Weekday
from ..plugin import Check, Step, Verdict
from ..plugin.fields import Zone
from ..record import index
from .spec import Freeze, Window

_DAY = timedelta(days=1)
_LOOK_AHEAD = 40  # Days. Any weekday of the month comes round in that time.
_FAR_OFF = date(9000, 1, 1)  # Python's dates end soon after.
_LAST_MINUTE = time(23, 59)  # Whoever ends a window then means the end of the day.


class Stretch(NamedTuple):
    is_open: bool
    until: datetime | None


class OfTheClock(Check):
    waits_for = Awaited.TIME
    is_lifted_by_expedite = is_the_same_for_all = True


class Windows(OfTheClock):
    """A window is open whenever the local clock is inside it, however often the clocks are set."""

    windows: tuple[Window, ...]
    zone: Zone
    _known: list[Any] = PrivateAttr(default_factory=list)  # The last answer, and from when to when it holds.

    def check(self, step: Step) -> Verdict:
        is_open, until = self.at(step.now)
        info = (
            {"closes" if is_open else "opens": f"{until.astimezone(self.zone):%a %b %d %H:%M %Z}"}
            if until
            else {}
        )
        return Verdict(is_open, info, (until - step.now).total_seconds() if until else None)

    def at(self, now: datetime) -> Stretch:
        known = self._known
        if not (known and known[1] <= now < known[2]):
            found = self.stretch(now)
            known[:] = found, now, found.until or now + _DAY
        stretch: Stretch = known[0]
        return stretch

    def stretch(self, now: datetime) -> Stretch:
        is_open = self._is_open(now)
        return Stretch(
            is_open, next((each for each in self._edges(now) if self._is_open(each) != is_open), None)
        )

    @property
    def shortest(self) -> float:
        spans = (_span(window, date.min) for window in self.windows)
        return min((end - start).total_seconds() for start, end in spans)

    def _is_open(self, moment: datetime) -> bool:
        wall = moment.astimezone(self.zone).replace(tzinfo=None)
        days = (wall.date(), wall.date() - _DAY)
        spans = (_span(each, day) for each in self.windows for day in days if _is_on(each.days, day))
        return any(start <= wall < end for start, end in spans)

    def _edges(self, now: datetime) -> Iterator[datetime]:
        """Give every later moment at which it may open or close, in order."""
        today, walls = now.astimezone(self.zone).date(), set[datetime]()
        for day in (today + offset * _DAY for offset in range(-1, _LOOK_AHEAD)):
            walls.update(wall for window in self.windows for wall in _span(window, day))
            midnight = datetime.combine(day, time())
            if self.zone.utcoffset(midnight - _DAY) != self.zone.utcoffset(midnight + _DAY):
                # The clocks jump at one of these.
                walls.update(midnight + timedelta(minutes=15 * n) for n in range(96))
        edges = {
            wall.replace(tzinfo=self.zone, fold=fold).astimezone(UTC) for wall in walls for fold in (0, 1)
        }
        return (edge for edge in sorted(edges) if edge > now)


def _span(window: Window, day: date) -> tuple[datetime, datetime]:
    """One across midnight belongs to the day it starts on."""
    end = time() if window.end >= _LAST_MINUTE else window.end
    return datetime.combine(day, window.start), datetime.combine(day + (end <= window.start) * _DAY, end)


def _is_on(days: frozenset[Weekday] | None, day: date) -> bool:
    return days is None or any(each.is_on(day) for each in days)


class NoFreeze(OfTheClock):
    freezes: tuple[Freeze, ...]
    zone: Zone

    def check(self, step: Step) -> Verdict:
        today = step.now.astimezone(self.zone).date()
        if freeze := self._on(today):
            info = {"frozenUntil": str(freeze.last), "reason": freeze.reason}
            return Verdict(False, info, (self.thaw(step.now) - step.now).total_seconds())
        coming = min((each.first for each in self.freezes if each.first > today), default=None)
        return Verdict(True, {}, (self._start_of(coming) - step.now).total_seconds() if coming else None)

    def thaw(self, moment: datetime) -> datetime:
        """Give the first moment from this one on that is in no freeze."""
        day = first = moment.astimezone(self.zone).date()
        while (freeze := self._on(day)) and day < _FAR_OFF:
            day = min(freeze.last, _FAR_OFF) + _DAY
        return moment if day == first else self._start_of(day)

    def _on(self, day: date) -> Freeze | None:
        return next((each for each in self.freezes if each.first <= day <= each.last), None)

    def _start_of(self, day: date) -> datetime:
        return datetime.combine(day, time(), self.zone).astimezone(UTC)


def next_window(
    windows: Windows | None, freezes: NoFreeze | None, now: datetime
) -> tuple[datetime, datetime | None]:
    """Give when work may next begin, which may be now, and when that window closes."""
    while True:
        now = freezes.thaw(now) if freezes else now
        is_open, until = windows.at(now) if windows else (True, None)
        if is_open or not until or until.date() > _FAR_OFF:
            return now, until
        now = until


class TimeToDrain(OfTheClock):
    """It goes by the node's own last drain, or else by the policy's."""

    windows: Windows

    def check(self, step: Step) -> Verdict:
        is_open, until = self.windows.at(step.now)
        if not (is_open and until):
            return Verdict(True)
        own = (visit.drain_seconds for visit in reversed(step.record.visits) if visit.profile == step.profile)
        latest = step.view.first_tag(NODES, index.drained_in(step.profile))
        seconds = next(filter(None, own), None) or (float(latest.rpartition(":")[2]) if latest else 0)
        # A node whose drain took longer than the whole window must still get its chance.
        needed, left = min(seconds, self.windows.shortest / 2), (until - step.now).total_seconds()
        return Verdict(needed < left, {"drainSeconds": round(seconds)} if needed >= left else {}, left)
