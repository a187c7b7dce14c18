"""A forecast for people."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import groupby
from zoneinfo import ZoneInfo

from queueworker.formats.times import format_duration
from queueworker.formats.words import Line, counted
from queueworker.kube.objects import Obj
from .outcome import of_one_profile

_MOST_ROWS, _MOST_NAMES, _MOST_CAUSES = 30, 6, 10
_A_BREAK = timedelta(hours=4)  # After so long without a visit, another night begins.


def in_words(found: Obj) -> Iterator[Line]:
    for profile in found["profiles"]:
        own = of_one_profile(found, profile["profile"])
        if len(found["profiles"]) > 1:
            yield Line(0, f"{'Policy' if profile['isPolicy'] else 'Profile'} {profile['profile']}", "title")
        yield from _Story(profile, own["visits"], own["blocked"], found["at"]).lines()
    if not found["profiles"]:
        yield Line(0, "No node is due, and there is no policy. Try one with -f FILE --all-due.")
        return
    yield Line(0, "")
    yield from (Line(0, f"{'' if n else 'Assumed':9} {text}") for n, text in enumerate(found["assumed"]))


def in_brief(found: Obj, profile: Obj) -> Iterator[Line]:
    """Give one profile's headline, and what would block it."""
    own = of_one_profile(found, profile["profile"])
    story = _Story(profile, own["visits"], own["blocked"], found["at"])
    yield Line(0, story.headline())
    for names, cause in story.causes()[:_MOST_CAUSES]:
        yield Line(0, f"Blocked: {names}: {cause}", "warn")


class _Story:
    def __init__(self, profile: Obj, visits: list[Obj], blocked: list[Obj], at: str) -> None:
        self._profile, self._visits, self._blocked = profile, visits, blocked
        self._zone = ZoneInfo(profile["timeZone"])
        self._at = self._local(at)
        self._nights: list[list[Obj]] = []
        busy_until = None
        for visit in visits:
            if not busy_until or self._local(visit["start"]) > busy_until + _A_BREAK:
                self._nights.append([])
            self._nights[-1].append(visit)
            end = self._local(visit["end"] or visit["start"])
            busy_until = max(end, busy_until or end)

    def lines(self) -> Iterator[Line]:
        yield Line(
            0,
            self.headline(),
            "good" if self._profile["finishes"] and not self._profile.get("fault") else "warn",
        )
        if self._visits:
            yield Line(0, "")
            rows = list(self._rows(in_detail=True))
            rows = rows if len(rows) <= _MOST_ROWS else list(self._rows(in_detail=False))
            yield from rows if len(rows) <= _MOST_ROWS else [*rows[:20], Line(0, "…"), *rows[-5:]]
        if self._blocked:
            yield Line(0, "")
            yield from self._blockers()

    def headline(self) -> str:
        profile, done, due = self._profile, len(self._visits), len(self._visits) + len(self._blocked)
        if not due:
            if fault := profile.get("fault"):
                return f"It is not valid: {fault}"
            why = profile.get("hasNoNodes")
            return f"No node is due, since {why}." if why else "No node is due."
        if not done:
            return f"It can never finish: none of its {counted(due, 'node')} would be done."
        first, when = self._local(self._visits[0]["start"]), self._day(self._local(self._visits[0]["start"]))
        opens, closes = (profile.get(edge) and self._local(profile[edge]) for edge in ("opens", "closes"))
        if opens and closes and opens - timedelta(minutes=1) <= first < closes:
            when = f"{self._day(opens)}, {opens:%H:%M} to {closes:%H:%M}"
        else:
            when += f", from {first:%H:%M}"
        each = format_duration(profile["secondsEach"])
        basis = f"assuming {each} a node" if profile["isAssumed"] else f"{each} a node, as so far"
        return f"{when} {self._zone}: {done:,} of {counted(due, 'node')}, {self._ending(first)} ({basis})"

    def _ending(self, first: datetime) -> str:
        if not self._profile["end"]:
            return "until released"
        end = self._local(self._profile["end"]) + timedelta(seconds=30)
        day = f"{end:%a %d %b} " * (end - first > timedelta(hours=18))
        return f"done at about {day}{end:%H:%M}" + f", in {len(self._nights)} nights" * (
            len(self._nights) > 1
        )

    def _rows(self, *, in_detail: bool) -> Iterator[Line]:
        width = max(len(visit["wave"]) for visit in self._visits)
        for night in self._nights:
            day = f"{self._local(night[0]['start']):%a %d %b}  " * (len(self._nights) > 1)
            for _, group in groupby(night, lambda visit: (visit["wave"], in_detail and visit["start"][:16])):
                visits = list(group)
                last = max(visit["end"] or "" for visit in visits)
                until = (
                    f", until {self._local(last):%H:%M}"
                    if last and not in_detail
                    else ""
                    if last
                    else ", until released"
                )
                names = _names([visit["node"] for visit in visits])
                start, wave = self._local(visits[0]["start"]), visits[0]["wave"]
                yield Line(0, f"{day}{start:%H:%M}  {wave:{width}}  {names}{until}")
                day = " " * len(day)

    def causes(self) -> list[tuple[str, str]]:
        by_cause = defaultdict(list)
        for each in self._blocked:
            by_cause[each["cause"]].append(each["node"])
        return [
            (nodes[0] + f" and {len(nodes) - 1:,} more" * (len(nodes) > 1), cause)
            for cause, nodes in by_cause.items()
        ]

    def _blockers(self) -> Iterator[Line]:
        rows = self.causes()
        width = max(len(names) for names, _ in rows[:_MOST_CAUSES])
        for number, (names, cause) in enumerate(rows[:_MOST_CAUSES]):
            yield Line(0, f"{'' if number else 'Blocked':9} {names:{width}}  {cause}", "bad")
        if len(rows) > _MOST_CAUSES:
            yield Line(0, f"{'':9} and {len(rows) - _MOST_CAUSES:,} more causes; -o json lists them", "bad")

    def _day(self, moment: datetime) -> str:
        is_soon = moment - self._at < timedelta(hours=24)
        if (
            is_soon
            and (moment.hour >= 18 or moment.hour < 6)
            and (moment.date() == self._at.date() or moment.hour < 6)
        ):
            return "Tonight"
        return "Today" if moment.date() == self._at.date() else f"{moment:%A %d %B}"

    def _local(self, time: str) -> datetime:
        return datetime.fromisoformat(time).astimezone(self._zone)


def _names(nodes: list[str]) -> str:
    if len(nodes) <= _MOST_NAMES:
        return "  ".join(nodes)
    return f"{'  '.join(nodes[:3])}  and {len(nodes) - 3:,} more"
