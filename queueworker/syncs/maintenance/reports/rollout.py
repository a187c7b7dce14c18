"""What `queueworker rollout` says, as JSON and in words."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Literal

from queueworker.contract.reporting import Line
from queueworker.contract.view import View
from queueworker.errors import check_known
from queueworker.formats.times import format_duration, timestamp
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import Obj
from queueworker.syncs.maintenance.checks.requested import REQUESTS, seconds_left
from queueworker.syncs.maintenance.file.config import Config
from queueworker.syncs.maintenance.record.parts import Visit
from queueworker.syncs.maintenance.reports.blockers import blocked
from queueworker.syncs.maintenance.reports.members import Member, by_profile
from queueworker.syncs.maintenance.reports.summary import Summary

_LISTED = 10


def report(
    config: Config,
    view: View,
    profile: str | None = None,
    since: float | None = None,
    *,
    with_pods: bool = True,
) -> Obj:
    fleet = by_profile(view, config.settings.default_profiles)
    if profile is not None:
        check_known("profile", profile, sorted({*config.profiles, *fleet}))
        fleet = {profile: fleet.get(profile, [])}
    requests = view.all(REQUESTS)
    requested = {each["spec"]["nodeName"] for each in requests if seconds_left(each, view.now) > 0}
    summaries = {
        name: Summary(config, view, name, members, requested) for name, members in sorted(fleet.items())
    }
    found: Obj = {
        "profiles": [summary.report() for summary in summaries.values()],
        "blocked": [],
        "problems": [],
    }
    triggers = {name: config.first_drain(name) for name in summaries if name in config.profiles}
    drains = {
        m.name: trigger for name, trigger in triggers.items() if trigger for m in summaries[name].waiting
    }
    try:
        found["blocked"] = list(blocked(view, drains if with_pods else {}, config.namespace))
    except KubeError as error:
        found["problems"].append(f"cannot tell which drains would be blocked: {error}")
    if since is not None:
        start = view.now - timedelta(seconds=since)
        visits = [
            (m, v)
            for members in fleet.values()
            for m in members
            for v in m.visits
            if (v.left or view.now) >= start
        ]
        found["visits"] = [
            _row(member, visit, view.now)
            for member, visit in sorted(visits, key=lambda pair: pair[1].admitted)
        ]
    return found


def _row(member: Member, visit: Visit, now: datetime) -> Obj:
    return {
        "node": member.name,
        "profile": visit.profile,
        "admitted": timestamp(visit.admitted),
        "waitedSeconds": (visit.admitted - visit.due).total_seconds(),
        "drainedSeconds": visit.drained and (visit.drained - visit.admitted).total_seconds(),
        "outSeconds": ((visit.left or now) - visit.admitted).total_seconds(),
        "ended": visit.ended or "still in maintenance",
    }


def in_words(report: Obj, most: int | None = _LISTED) -> Iterator[Line]:
    for each in report["profiles"]:
        began = f", since {each['began']}" if each["began"] else ""
        yield Line(0, f"Profile {each['profile']}", "title")
        yield Line(1, _counts(each) + began)
        yield from _names("it is not in the file, so nothing is done for:", each["strays"], "bad", most)
        yield from (Line(1, f"wave {wave['wave']}: {_counts(wave)}") for wave in each["waves"])
        yield from _names("in maintenance:", each["holders"], "", most)
        yield from _names("overdue or failed:", each["overdue"], "bad", most)
        yield from (
            Line(1, f"held by: {hold['text']}", "" if hold["passes"] else "warn") for hold in each["holds"]
        )
        yield from _names("probably next:", each["next"], "", most)
        if each["cannotTell"]:
            yield Line(1, f"time left: cannot tell yet, as {each['cannotTell']}")
        elif each["secondsLeft"]:
            yield Line(1, f"time left: about {format_duration(_rounded(each['secondsLeft']))}")
    if blocks := report["blocked"]:
        yield Line(0, "Drains that a PodDisruptionBudget would block today", "title")
        yield from (
            Line(1, f"{b['node']}: {b['pod']}, by {', '.join(b['budgets'])}", "warn")
            for b in blocks[:_LISTED]
        )
        if len(blocks) > _LISTED:
            yield Line(1, f"and {len(blocks) - _LISTED} more pods; -o json lists them")
    yield from (Line(0, f"! {problem}", "bad") for problem in report["problems"])


def _counts(counts: Obj) -> str:
    return "{done} done, {inMaintenance} in maintenance, {waiting} waiting, {notDue} not due".format(**counts)


def _names(text: str, names: list[str], tone: Literal["", "bad"], most: int | None) -> Iterator[Line]:
    if names:
        cut = f" (the first {most} of {len(names)})" if most and len(names) > most else ""
        yield Line(1, f"{text[:-1]}{cut}:", tone, tuple(names[:most]))


def _rounded(seconds: float) -> float:
    return round(seconds / 60) * 60 if seconds > 600 else max(seconds, 1)
