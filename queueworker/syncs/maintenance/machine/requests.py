"""The Ready condition of a node's MaintenanceRequests."""

from collections.abc import Iterator
from math import inf

from queueworker.contract.actions import Patch
from queueworker.contract.view import View
from queueworker.formats.times import timestamp
from queueworker.kube.objects import NODES, Obj, condition_of, dig, name_of, pick
from queueworker.syncs.maintenance.checks.requested import REQUESTS, Requested, requests_for, seconds_left
from queueworker.syncs.maintenance.machine import conditions
from queueworker.syncs.maintenance.machine.progress import Progress
from queueworker.syncs.maintenance.record import cordons, places, state

Answer = tuple[str, str]  # This is a reason and a message.

READY = ("InMaintenance", "The node is in maintenance, and stays so until its last request is gone")
LAPSED = ("Lapsed", "Its duration is over, so the node may be back at work")
NO_NODE = ("NoSuchNode", "The cluster has no such node")
NO_PROFILE = ("NoProfile", "It cannot be met: no profile of this node takes requests")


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


def answer(progress: Progress, reports: list[Obj]) -> tuple[Patch, ...]:
    view, name = progress.view, name_of(progress.stored)
    if not (found := requests_for(view, name)):
        return ()
    for left in (seconds_left(request, view.now) for request in found):
        progress.again_in(left if 0 < left < inf else None)
    return tuple(patches(view, name, _answer(progress, reports)))


def _answer(progress: Progress, reports: list[Obj]) -> Answer:
    takers = [each for each in reports if progress.config.checks_in(each["name"], Requested)]
    if not takers:
        return NO_PROFILE
    inside = next(iter(progress.in_maintenance()), None)
    report = next((each for each in takers if each["name"] == inside), None) or max(
        takers, key=lambda each: each["state"] == state.REQUIRED
    )
    if trouble := report.get("paused") or report["applied"]["error"]:
        if not (report["name"] == inside and _is_handed_over(progress.stored, report["name"])):
            return "Held", f"Profile {report['name']} is held up: {trouble[:500]}"
    elif inside and inside != report["name"]:
        return (
            "OtherMaintenance",
            f"The node is in maintenance under profile {inside}, which must finish first",
        )
    if inside != report["name"]:
        return conditions.waits_for(progress.config, report)
    # People act on Ready, so the snapshot's word is not enough.
    versions = (progress.node, progress.stored, progress.view.live(NODES, name_of(progress.stored)))
    if all(node and _is_handed_over(node, report["name"]) for node in versions):
        return READY
    if progress.place and progress.place.cordoned and not cordons.is_cordoned(progress.stored):
        return "Uncordoned", "Someone uncordoned the node; cordon it to have it drained again"
    blocked = dig(report, "drain", "blocked")
    return "Entering", f"Profile {inside} is {progress.waits_for or 'taking the node out'}" + (
        f"; {min(blocked.values())}" if blocked else ""
    )


def _is_handed_over(node: Obj, profile: str) -> bool:
    place = places.place_of(node)
    if not (place and profile in place.profiles) or place.profiles[profile].entering or place.drains:
        return False
    return (cordons.is_cordoned(node) or not place.cordoned) and not cordons.spoiled_drain(node)
