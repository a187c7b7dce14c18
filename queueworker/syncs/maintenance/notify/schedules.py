"""When a notifier is due."""

from abc import abstractmethod
from datetime import UTC, datetime, time

from queueworker.formats.schema import Section
from ..plugin import Step
from ..plugin.fields import Clock, Interval, Seconds, Weekdays
from ..record import OPERATIONAL


class Schedule(Section):
    def announces_entry(self) -> bool:
        return False

    @abstractmethod
    def due_in(self, step: Step, last: datetime) -> float | None:
        """Seconds until the next message: zero or less means now, and None means not in sight."""


class Periodic(Schedule):
    interval: Interval = 3600

    def announces_entry(self) -> bool:
        return True

    def due_in(self, step: Step, last: datetime) -> float | None:
        # Recording a message causes another pass, so an interval below a second would never rest.
        due_in = max(self.interval, 1) - (step.now - last).total_seconds()
        return None if step.state == OPERATIONAL else due_in


class Oneshot(Schedule):
    delay: Seconds = 60

    def due_in(self, step: Step, last: datetime) -> float | None:
        since = step.entry.since
        return self.delay - step.elapsed if since.year > 1 and last <= since else None


class Scheduled(Schedule):
    instant: Clock
    weekdays: Weekdays

    def due_in(self, step: Step, last: datetime) -> float | None:
        due = datetime.combine(step.now.date(), self.instant, UTC)
        sent_today = last >= datetime.combine(due.date(), time(), UTC)
        return (due - step.now).total_seconds() if due.weekday() in self.weekdays and not sent_today else None


SCHEDULES: dict[str, type[Schedule]] = {"periodic": Periodic, "oneshot": Oneshot, "scheduled": Scheduled}
