"""A node's profiles in `explain`, and on its page."""

from collections.abc import Iterator
from contextlib import suppress

from queueworker.contract import View
from queueworker.contract.reporting import NodeReporter
from queueworker.engine.process.context import Context
from queueworker.formats.words import Line, Tone, pairs
from queueworker.kube.objects import NODES, Obj, condition_of
from ..checks.expedites import expedites
from ..checks.requested import requests_for
from ..checks.skips import skip_of
from ..gate import PAUSE
from ..holds import Awaited
from ..record import ANNOTATIONS, OPERATIONAL
from . import visits

_VISITS_SHOWN = 20
_PLAINLY = {
    "window": "it waits for its window, which opens on {opens}",
    "noFreeze": "it waits for the end of a freeze, which lasts until {frozenUntil}",
    "timeToDrain": "it waits for the next window, since its drain would not end in this one",
    "wave": "it waits for the earlier waves",
    "slowStart": "it waits for its turn: the rollout starts slowly, and allows {max} at once so far",
    "budget": "it waits for its turn: {maintained} of {max} are out in {scope}",
    "requested": "it stays out for as long as it is requested",
}


class Explainer(NodeReporter):
    bookkeeping = ANNOTATIONS

    def reason(self, details: Obj) -> Line | None:
        if "skipped" in details:
            return Line(0, details["skipped"], "warn")
        holds = [(profile, hold) for profile in details["profiles"] for hold in profile["holds"]]
        if holds:
            profile, hold = max(holds, key=lambda each: _gravity(each[1]))
            return Line(0, f"{_cause(profile, hold)}; {hold['remedy']}".removesuffix("; "), _tone(hold))
        if warnings := [*details.get("unknownProfiles", ()), *details.get("warnings", ())]:
            return Line(0, warnings[0], "bad")
        is_idle = all(profile["state"] == OPERATIONAL for profile in details["profiles"])
        return Line(0, "nothing is due on it" if is_idle else "it is about to go on")

    def past(self, context: Context, view: View, node: str, since: str) -> Iterator[Line]:
        asked: list[object] = [
            *map(request_in_words, requests_for(view, node)),
            *filter(None, [skip_of(view, node)]),
        ]
        asked += (
            each
            for each in expedites(view)
            if each.covers(view.get(NODES, node) or {"metadata": {"name": node}})
        )
        yield from [Line(0, "Requests and exceptions", "title")] if asked else []
        yield from (Line(1, str(each)) for each in asked)
        found, missing = visits.read(context, view, since, filter(None, [view.get(NODES, node)]), node)
        yield from [Line(0, "Visits", "title")] if found or missing else []
        yield from (line for visit in reversed(found[-_VISITS_SHOWN:]) for line in visits.visit_lines(visit))
        if earlier := len(found[:-_VISITS_SHOWN]):
            yield Line(1, f"and {earlier} earlier ones, which `queueworker rollout --since 90d` lists")
        yield from (Line(1, text, "warn") for text in missing)

    def explanation(self, details: Obj) -> Iterator[Line]:
        yield from (Line(1, text, "bad") for text in details.get("unknownProfiles", ()))
        yield from (Line(1, details[name], "warn") for name in ("skipped", "expedited") if name in details)
        yield from (line for profile in details["profiles"] for line in _profile_lines(profile))


def request_in_words(request: Obj) -> str:
    spec, ready = request["spec"], condition_of(request, "Ready") or {}
    state = "Ready" if ready.get("status") == "True" else "Not ready"
    asks = f"{spec.get('requestor', 'Someone')} asks for {spec.get('reason', 'no given reason')}"
    return f"{state}: {asks}. {ready.get('message', 'No answer yet')}"


def _gravity(hold: Obj) -> tuple[bool, bool, bool]:
    return _tone(hold) == "bad", hold["waitsFor"] != Awaited.TURN, bool(hold["remedy"])


def _tone(hold: Obj) -> Tone:
    """A pause waits for a person too, but nothing has gone wrong."""
    if hold["name"] == PAUSE:
        return "warn"
    return "bad" if hold["waitsFor"] == Awaited.PERSON or hold["name"] == "halt" else ""


def _cause(profile: Obj, hold: Obj) -> str:
    """A policy's checks are ours, so they can be put into plain words."""
    checks = (each["chain"]["info"].get(hold["name"]) for each in profile["applied"]["transitions"])
    check = next(filter(None, checks), None)
    if check and check["id"] == "policy" and not hold["remedy"]:
        with suppress(KeyError):
            return _PLAINLY[hold["name"].partition("/")[2].rstrip("0123456789")].format(**check["info"])
    is_routine = not _tone(hold) and profile["phase"] != "waiting"
    return f"it is {profile['phase']}: {hold['cause']}" if is_routine else str(hold["cause"])


def _profile_lines(profile: Obj) -> Iterator[Line]:
    yield Line(1, f"profile {profile['name']}: {profile['state']} since {profile['since']}")
    for hold in profile["holds"]:
        text = f"{profile['phase']}, waits for {hold['waitsFor']}: {hold['cause']}; {hold['remedy']}"
        yield Line(2, text.removesuffix("; "), _tone(hold) or "warn")
    if drain := profile.get("drain"):
        overdue = ", overdue" if drain["overdue"] else ""
        yield Line(2, f"draining since {drain['started']}{overdue}; pods left: {len(drain['pods'])}")
        for pod, reason in drain.get("reasons", {}).items():
            yield Line(3, f"{pod}: {reason}", "warn" if pod in drain["pods"] else "")
        yield from (Line(3, f"volume attached: {volume}", "warn") for volume in drain.get("volumes", ()))
    if action := profile.get("action"):
        tone: Tone = "bad" if profile["phase"] == "failed" else ""
        yield Line(2, f"action {action['action']}: {action['state']}", tone)
        yield from (Line(3, f"| {text}") for text in action["output"].splitlines()[-10:])
    for transition in profile["applied"]["transitions"]:
        chain = transition["chain"]
        verdict = "yes" if transition["passed"] else "no"
        if "note" in transition:
            verdict = f"it holds, but {transition['note']}"
        yield Line(2, f"to {transition['target']} when {chain['expression']}: {verdict}")
        for name, check in chain["info"].items():
            text = f"{name} ({check['id']}) is {str(check['passed']).lower()}: {pairs(check['info'])}"
            text = text.removesuffix(": ")
            is_in_the_way = check.get("inTheWay") and name in (hold["name"] for hold in profile["holds"])
            yield Line(3, f"{text}  <- in the way", "warn") if is_in_the_way else Line(3, text)
