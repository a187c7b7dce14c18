"""What `queueworker rollout` says, as JSON and in words."""

from collections.abc import Callable, Iterator

from queueworker.contract import View
from queueworker.errors import QueueworkerError, check_known
from queueworker.formats.times import format_duration, timestamp
from queueworker.formats.words import Line, Tone, counted
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import Obj
from ..checks import skips
from ..checks.expedites import expedites
from ..file.config import Config
from ..forecast import in_words as forecast_in_words
from .blockers import blocked
from .members import Member, by_profile
from .summary import Summary
from .visits import summary_lines

_LISTED = 10


def report(
    config: Config,
    view: View,
    profile: str | None = None,
    forecast: Callable[[], Obj | None] = lambda: None,
    *,
    is_known: bool = False,
    has_file: bool = True,
) -> Obj:
    """The forecast is asked for only if there is something to foresee."""
    fleet = {name: list[Member]() for name in config.policies} | by_profile(view, config)
    if profile is not None:
        check_known("profile", profile, sorted({*config.profiles, *fleet, *[profile] * is_known}))
        fleet = {profile: fleet.get(profile, [])}
    summaries = {name: Summary(config, view, name, members) for name, members in sorted(fleet.items())}
    found: Obj = {
        "blocked": [],
        "problems": [policy.complaint for policy in config.policies.values() if policy.problems],
    }
    try:
        foreseen = forecast() if any(each.waiting or each.inside for each in summaries.values()) else None
    except QueueworkerError as error:
        foreseen = None
        found["problems"].append(f"there is no forecast: {error}")
    found["profiles"] = [each.report(foreseen) for each in summaries.values()]
    found["expedited"] = list(map(str, expedites(view)))
    for each in () if has_file else found["profiles"]:
        each["strays"] = []
    skipped = skips.standing(view.all(skips.EXCEPTIONS), view.now)
    found["skips"] = [
        each._asdict() | {"until": timestamp(each.until), "text": str(each)} for each in skipped
    ]
    triggers = {name: config.first_drain(name) for name in summaries if name in config.profiles}
    drains = {m.name: drain for name, drain in triggers.items() if drain for m in summaries[name].waiting}
    try:
        found["blocked"] = list(blocked(view, drains, config.namespace))
    except KubeError as error:
        found["problems"].append(f"cannot tell which drains would be blocked: {error}")
    return found


def in_words(report: Obj) -> Iterator[Line]:
    yield from (Line(0, f"! {problem}", "bad") for problem in report["problems"])
    yield from summary_lines(report) if "visits" in report else ()
    yield from (line for each in report["profiles"] for line in profile_lines(each, _LISTED))
    yield from [Line(0, "Skipped", "title")] if report["skips"] else []
    yield from (Line(1, each["text"], "warn") for each in report["skips"])
    yield from [Line(0, "Expedited", "title")] if report["expedited"] else []
    yield from (Line(1, text, "warn") for text in report["expedited"])
    if "forecast" in report:
        yield Line(0, "This is a dry run, so no node moves. If it were live:", "title")
        yield from forecast_in_words(report["forecast"])
    if blocks := report["blocked"]:
        yield Line(0, "Drains that a PodDisruptionBudget would block today", "title")
        for each in blocks[:_LISTED]:
            yield Line(1, f"{each['node']}: {each['pod']}, by {', '.join(each['budgets'])}", "warn")
        if len(blocks) > _LISTED:
            yield Line(1, f"and {len(blocks) - _LISTED} more pods; -o json lists them")


def profile_lines(each: Obj, most: int | None) -> Iterator[Line]:
    yield Line(0, f"Profile {each['profile']}", "title")
    yield Line(1, _counts(each) + (f", since {each['began']}" if each["began"] else ""))
    yield from _names("it is not in the file, so nothing is done for:", each["strays"], "bad", most)
    yield from (Line(1, f"wave {wave['wave']}: {_counts(wave)}") for wave in each["waves"])
    for name, found in each["versions"].items():
        running = ", ".join(f"{count} on {version}" for version, count in found["nodes"].items())
        yield Line(1, f"{name} should be {found['wanted']}: {running or 'no nodes'}")
    yield from _names("in maintenance:", each["holders"], "", most)
    yield from _names("overdue or failed:", each["overdue"], "bad", most)
    yield from _names("no agent can tell what is due:", each["unknownNodes"], "warn", most)
    yield from (
        Line(1, f"held by: {hold['text']}", "" if hold["passes"] else "warn") for hold in each["holds"]
    )
    yield from _names("probably next:", each["next"], "", most)
    if each["cannotTell"]:
        yield Line(1, f"time left: cannot tell yet, as {each['cannotTell']}")
    elif seconds := each["secondsLeft"]:
        rounded = round(seconds / 60) * 60 if seconds > 600 else max(seconds, 1)
        assumed = f", assuming {format_duration(a)} a node" if (a := each["assumedSecondsEach"]) else ""
        but = f", but for {counted(each['neverDone'], 'blocked node')}" * bool(each["neverDone"])
        yield Line(1, f"time left: about {format_duration(rounded, with_days=True)}{assumed}{but}")


def _counts(counts: Obj) -> str:
    text = "{done} done, {inMaintenance} in maintenance, {waiting} waiting, {notDue} not due"
    return (text + ", {unknown} unknown" * bool(counts["unknown"])).format(**counts)


def _names(text: str, names: list[str], tone: Tone, most: int | None) -> Iterator[Line]:
    if names:
        cut = f" (the first {most} of {len(names)})" if most and len(names) > most else ""
        yield Line(1, f"{text[:-1]}{cut}:", tone, tuple(names[:most]))
