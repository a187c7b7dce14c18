"""Checks of the time. Each says when it will change, so that the node runs then."""

from datetime import UTC, date, datetime, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import PlainValidator

from ..holds import Awaited
from ..plugin import Check, Step, Verdict
from ..plugin.fields import Clock, Date, Listed, PeriodWithUnit, Some, Weekday, as_text

DAY = 86400
_A_MONDAY = datetime(1, 1, 1, tzinfo=UTC)


def _countdown(remaining: float, paused_for: float = 0) -> Verdict:
    info = {"remaining_seconds": round(max(remaining, 0), 1)}
    return Verdict(remaining < 0, info, None if remaining < 0 else remaining + paused_for)


class Wait(Check):
    waits_for = Awaited.TIME

    duration: PeriodWithUnit

    def check(self, step: Step) -> Verdict:
        return _countdown(self.duration - step.elapsed)


class WaitExclude(Wait):
    exclude: Some[Weekday]

    def check(self, step: Step) -> Verdict:
        remaining = self.duration - (self._counted(step.now) - self._counted(step.entry.since))
        paused_for = DAY - step.now.timestamp() % DAY if step.now.weekday() in self.exclude else 0
        return _countdown(remaining, paused_for)

    def _counted(self, moment: datetime) -> float:
        """Seconds on days that count, from the start of the calendar."""
        weeks, rest = divmod((moment - _A_MONDAY).total_seconds(), 7 * DAY)
        days = set(range(7)) - set(self.exclude)
        return sum(weeks * DAY + min(max(rest - day * DAY, 0), DAY) for day in days)


def _zone(value: object) -> ZoneInfo:
    try:
        return ZoneInfo(as_text(value))
    except (KeyError, ValueError, OSError):
        raise ValueError(f'"{value}" is not a time zone: write it like Europe/Berlin') from None


class TimeWindow(Check):
    waits_for = Awaited.TIME

    start: Clock
    end: Clock
    weekdays: Some[Weekday]
    exclude: Listed[Date] = ()
    time_zone: Annotated[ZoneInfo | None, PlainValidator(_zone)] = None

    def warnings(self) -> list[str]:
        return ["start equals end, so the window never opens"] if self.start == self.end else []

    def check(self, step: Step) -> Verdict:
        return step.view.once(id(self), lambda: self.at(step.now))

    def at(self, now: datetime) -> Verdict:
        local = now.astimezone(self.time_zone or UTC)
        days = [local.date() + timedelta(days=offset) for offset in (-1, 0, 1)]
        windows = [self._window(day) for day in days if self._opens_on(day)]
        edges = [edge - now.timestamp() for window in windows for edge in window if edge >= now.timestamp()]
        info = {"now": f"{local:%a %H:%M %Z}", "window": f"{self.start:%H:%M}-{self.end:%H:%M}"}
        is_open = any(start < now.timestamp() < end for start, end in windows)
        return Verdict(is_open, info, min(edges, default=None))

    def _opens_on(self, day: date) -> bool:
        return day.weekday() in self.weekdays and (day.month, day.day) not in self.exclude

    def _window(self, day: date) -> tuple[float, float]:
        """One that spans midnight belongs to the day it starts on."""
        last_day, zone = day + timedelta(days=self.end < self.start), self.time_zone or UTC
        start, end = datetime.combine(day, self.start, zone), datetime.combine(last_day, self.end, zone)
        return start.timestamp(), end.timestamp()
