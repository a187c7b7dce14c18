"""Weekdays, times of day and dates, as people write them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from typing import NamedTuple

from queueworker.errors import did_you_mean

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKS = {"first": 0, "second": 1, "third": 2, "fourth": 3, "last": -1}
_DASH = r"\s*(?:[-\u2013]|\.\.|\bto\b)\s*"
_TIME = re.compile(r"([0-9]{1,2})(?::([0-5][0-9])(?::([0-5][0-9]))?)? ?(?:([ap])\.?m\.?)?", re.IGNORECASE)
_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}|[a-z]+\.? +[0-9]{1,2}|[0-9]{1,2}\.? +[a-z]+"

Day = tuple[int, ...]  # The month and the day, after the year if one is given.


class Days(NamedTuple):
    first: Day
    last: Day

    def include(self, day: date) -> bool:
        own = (day.year, day.month, day.day)[-len(self.first) :]
        if self.first <= self.last:
            return self.first <= own <= self.last
        return own >= self.first or own <= self.last  # It runs across the turn of the year.


class Weekday(NamedTuple):
    day: int  # Monday is 0.
    week: int | None = None  # It is only this one of its month, counted from 0. The last is -1.

    def is_on(self, day: date) -> bool:
        is_last = (day + timedelta(days=7)).month != day.month
        return day.weekday() == self.day and (
            self.week in (None, (day.day - 1) // 7) or (self.week == -1 and is_last)
        )


def days_of_the_week(text: str) -> frozenset[Weekday]:
    """Read `Mon-Thu`, `sat,sun`, `second Tue` or `last Sun`."""
    found: set[Weekday] = set()
    for part in text.split(","):
        first, _, rest = part.strip().partition(" ")
        week = _WEEKS.get(first.lower())
        found |= {Weekday(day, week) for day in weekdays(part if week is None else rest)}
    return frozenset(found)


def weekdays(text: str) -> list[int]:
    """Give the days of `tu`, `Tuesday` or `Fri-Mon`. Monday is 0."""
    words = re.split(_DASH, text.strip(), maxsplit=1)
    ends = [0, 6] if words == ["0", "7"] else [_weekday(word) for word in words]
    return [(ends[0] + step) % 7 for step in range((ends[-1] - ends[0]) % 7 + 1)]


def time_of_day(text: str) -> time:
    """`24:00` is the last moment of the day."""
    if found := _TIME.fullmatch(text.strip()):
        hour, minute, second = (int(part or 0) for part in found.groups()[:3])
        if found[4] and 1 <= hour <= 12:
            return time(hour % 12 + 12 * (found[4].lower() == "p"), minute, second)
        if not found[4] and (hour, minute, second) <= (24, 0, 0):
            return time.max if hour == 24 else time(hour, minute, second)
    raise ValueError(f'"{text}" is not a time of day: write it like 22:00 or 9:30pm')


def days(text: str) -> Days:
    """Read `May 1`, `2026-12-30`, or two of one kind with a dash between them."""
    short = rf"^(([a-z]+\.?) +[0-9]+){_DASH}([0-9]+)$"  # Dec 24-26
    in_full = re.sub(short, r"\1-\2 \3", text.strip().lower())
    if found := re.fullmatch(rf"({_DATE})(?:{_DASH}({_DATE}))?", in_full):
        with suppress(ValueError):
            first, last = _day(found[1]), _day(found[2] or found[1])
            if len(first) == len(last) and (len(first) == 2 or first <= last):
                return Days(first, last)
    raise ValueError(f'"{text}" is not a date: write it like May 1, 2026-12-30 or Dec 24-Jan 2')


def _weekday(word: str) -> int:
    if re.fullmatch("[0-7]", word):  # As in cron and kured, the numbers begin with Sunday.
        return (int(word) - 1) % 7
    if (day := _index_in(_WEEKDAYS, word, shortest=2)) is None:
        raise ValueError(f'"{word}" is not a weekday{did_you_mean(word, _WEEKDAYS)}: write mon or Mon-Fri')
    return day


def _day(text: str) -> Day:
    if "-" in text:
        return date.fromisoformat(text).timetuple()[:3]
    number, name = sorted(text.replace(".", "").split())
    if (month := _index_in(_MONTHS, name, shortest=3)) is None:
        raise ValueError
    return date(2000, month + 1, int(number)).timetuple()[1:3]  # That was a leap year.


def _index_in(names: Sequence[str], word: str, shortest: int) -> int | None:
    matches = (number for number, name in enumerate(names) if name.startswith(word.lower()))
    return next(matches, None) if len(word) >= shortest else None
