"""The Ready condition of a node's MaintenanceRequests."""

from collections.abc import Iterator, Sequence
from math import inf

from queueworker.contract import Patch, View
from queueworker.formats.times import timestamp
from queueworker.formats.words import sentence
from queueworker.kube.objects import Obj, condition_of, dig, pick
from ..checks.requested import REQUESTS, Requested, requests_for, seconds_left
from ..gate import CORDON, Deed, Inputs, hold_before
from ..holds import Hold
from ..record import REQUIRED, Draft
from ..work import Intent, Timer, telling_of
from .conditions import Answer, why_it_waits
from .results import ProfileResult

READY = ("InMaintenance", "The node is in maintenance, and stays so until its last request is gone")
LAPSED = ("Lapsed", "Its duration is over, so the node may be back at work")
NO_NODE = ("NoSuchNode", "The cluster has no such node")
NO_PROFILE = ("NoProfile", "It cannot be met: no policy or profile of this node takes requests")


def patches(view: View, node: str, answer: Answer) -> Iterator[Patch]:
    now = timestamp(view.now, "milliseconds")
    for request in requests_for(view, node):
        reason, message = answer if seconds_left(request, view.now) > 0 else LAPSED
        wanted = {"type": "Ready", "status": str(reason == READY[0]), "reason": reason, "message": message}
        current = condition_of(request, "Ready") or {}
        if pick(current, *wanted) != wanted:
            since = current.get("lastTransitionTime") if current.get("status") == wanted["status"] else None
            status: Obj = {"conditions": [wanted | {"lastTransitionTime": since or now}]}
            if reason == READY[0]:
                status["readySince"] = dig(request, "status", "readySince") or now
            yield Patch(REQUESTS, request, {"status": status}, message, "status")


def answers(inputs: Inputs, draft: Draft, results: Sequence[ProfileResult]) -> Iterator[Intent]:
    """Tell each request how things stand, going by the profile that takes requests and is furthest."""
    if not (found := requests_for(inputs.view, inputs.name)):
        return
    lapses_in = (seconds_left(request, inputs.view.now) for request in found)
    yield from (Timer(left) for left in lapses_in if 0 < left < inf)
    if not (takers := [each for each in results if inputs.config.checks_in(each.now.profile, Requested)]):
        yield from patches(inputs.view, inputs.name, NO_PROFILE)
        return
    inside = next(iter(draft.record.in_maintenance), None)
    taker = max(takers, key=lambda each: (each.now.profile == inside, each.now.entry.current == REQUIRED))
    hold = hold_before(Deed.HAND_OVER, taker.now.on(draft)) if taker.now.profile == inside else None
    yield from telling_of(hold) if hold else ()
    yield from patches(inputs.view, inputs.name, _answer(taker, inside, hold))


def _answer(taker: ProfileResult, inside: str | None, hold: Hold | None) -> Answer:
    if taker.now.profile == inside and not hold:
        return READY
    if taker.trouble:
        return "Held", f"Profile {taker.now.profile} is held up: {taker.trouble.cause[:500]}"
    if hold and hold.name == CORDON:
        return "Uncordoned", sentence(str(hold))
    if hold:
        progress = taker.look and taker.look.progress
        return "Entering", f"Profile {inside} is {progress.summary()}" if progress else sentence(str(hold))
    if inside:
        return "OtherMaintenance", f"The node is in maintenance under {inside}, which must finish first"
    return why_it_waits(taker)
