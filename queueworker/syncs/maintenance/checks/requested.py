"""Whether someone has asked for a node."""

from datetime import datetime
from math import inf

from queueworker.contract import View
from queueworker.errors import QueueworkerError
from queueworker.formats.times import parse_duration
from queueworker.kube.objects import Obj, Resource, dig, is_deleting, last_to_set, name_of, pick
from ..plugin import Check, Step, Verdict

REQUESTS = Resource("queueworker.dev/v1alpha1", "maintenancerequests")
NO_CRD = "the CRD MaintenanceRequest is missing or off limits; apply helm/crds/, or run `queueworker install`"


def keep(request: Obj) -> Obj:
    metadata = pick(request["metadata"], "creationTimestamp", "deletionTimestamp")
    return pick(request, "spec", "status") | {
        "metadata": metadata,
        "tool": last_to_set(request, "spec", "nodes" if "nodes" in request["spec"] else "nodeName")[0],
    }


def for_node(name: str) -> str:
    return f"node:{name}"


def requests_for(view: View, node: str) -> list[Obj]:
    return [each for each in view.find(REQUESTS, for_node(node)) if each["spec"]["nodeName"] == node]


def seconds_left(request: Obj, now: datetime) -> float:
    """Give the time until it lapses. Its duration counts from when it first became Ready."""
    duration, since = dig(request, "spec", "duration"), dig(request, "status", "readySince")
    if is_deleting(request):
        return 0
    if not (duration and since):
        return inf
    return parse_duration(duration) - (now - datetime.fromisoformat(since)).total_seconds()


class Requested(Check):
    def check(self, step: Step) -> Verdict:
        if not step.view.installed(REQUESTS):
            raise QueueworkerError(NO_CRD)
        found = requests_for(step.view, name_of(step.node))
        standing = [name_of(each) for each in found if seconds_left(each, step.now) > 0]
        return Verdict(bool(standing), {"requests": standing[:20]})
