"""Checks of the time. Each says when it will change, so that the node runs then."""

from datetime import UTC, date, datetime, time, timedelta

from ..holds import Awaited
from ..plugin import Check, Step, Verdict
from ..plugin.fields import Clock, Days, Listed, Period, Weekdays, Zone

DAY = 86400
_LAST_MINUTE = time(23, 59)  # Whoever ends a window then means the end of the day.
_LOOK_AHEAD = 400  # Days.
_A_MONDAY = datetime(1, 1, 1, tzinfo=UTC)


def _countdown(remaining: float, paused_for: float = 0) -> Verdict:
    info = {"remaining_seconds": round(max(remaining, 0), 1)}
    return Verdict(remaining < 0, info, None if remaining < 0 else remaining + paused_for)


class Wait(Check):
    waits_for = Awaited.TIME

    duration: Period

    def check(self, step: Step) -> Verdict:
        return _countdown(self.duration - step.elapsed)


class WaitExclude(Wait):
    exclude: Weekdays

    def check(self, step: Step) -> Verdict:
        remaining = self.duration - (self._counted(step.now) - self._counted(step.entry.since))
        paused_for = DAY - step.now.timestamp() % DAY if step.now.weekday() in self.exclude else 0
        return _countdown(remaining, paused_for)

    def _counted(self, moment: datetime) -> float:
        """Seconds on days that count, from the start of the calendar."""
        weeks, rest = divmod((moment - _A_MONDAY).total_seconds(), 7 * DAY)
        days = set(range(7)) - set(self.exclude)
        return sum(weeks * DAY + min(max(rest - day * DAY, 0), DAY) for day in days)


class TimeWindow(Check):
    waits_for = Awaited.TIME
    holds_orders = is_lifted_by_expedite = True

    start: Clock
    end: Clock
    weekdays: Weekdays
    exclude: Listed[Days] = ()
    time_zone: Zone | None = None

    def warnings(self) -> list[str]:
        return ["start equals end, so the window never opens"] if self.start == self.end else []

    def check(self, step: Step) -> Verdict:
        return step.view.once(id(self), lambda: self.at(step.now))

    def at(self, now: datetime) -> Verdict:
        zone = self.time_zone or UTC
        local, end = now.astimezone(zone), "24:00" if self.end == time.max else f"{self.end:%H:%M}"
        info = {"now": f"{local:%a %H:%M %Z}", "window": f"{self.start:%H:%M}-{end}"}
        days = (local.date() + timedelta(days=offset) for offset in range(-1, _LOOK_AHEAD))
        opens, closes = next((span for span in map(self._span, days) if span and span[1] > now), (None, None))
        if opens and closes and opens <= now:
            return Verdict(True, info, (closes - now).total_seconds())
        if self._is_excluded(local.date()):
            info["closed"] = f"{local:%b} {local.day} is excluded"
        elif local.weekday() not in self.weekdays:
            info["closed"] = f"{local:%A} is not among its weekdays"
        info["opens"] = f"{opens.astimezone(zone):%a %b %d %H:%M %Z}" if opens else "never"
        return Verdict(False, info, (opens - now).total_seconds() if opens else None)

    def _is_excluded(self, day: date) -> bool:
        return any(days.include(day) for days in self.exclude)

    def _span(self, day: date) -> tuple[datetime, datetime] | None:
        """One across midnight belongs to the day it starts on, but does not run into an excluded day."""
        if day.weekday() not in self.weekdays or self._is_excluded(day) or self.start == self.end:
            return None
        next_day, is_overnight = day + timedelta(days=1), self.end < self.start
        if self.end >= _LAST_MINUTE or (is_overnight and self._is_excluded(next_day)):
            end = self._moment(next_day, time())
        else:
            end = self._moment(next_day if is_overnight else day, self.end)
        return (start, end) if (start := self._moment(day, self.start)) < end else None

    def _moment(self, day: date, clock: time) -> datetime:
        """A time that the clocks skip comes when they jump. Of one that they repeat, the first counts."""
        wall = datetime.combine(day, clock, self.time_zone or UTC)
        while wall.astimezone(UTC).astimezone(wall.tzinfo).time() != wall.time():
            wall += timedelta(minutes=1)
        return wall.astimezone(UTC)
