"""Evicting one pod. An Eviction cannot be made conditional on the Node, so that is read just before."""

import re

from queueworker.kube.client import Kube
from queueworker.kube.events import Event
from queueworker.kube.failures import ApiError, Conflict, NotFound
from queueworker.kube.objects import NODES, PODS, annotations_of, id_of, name_of, pick, reference_to, uid_of
from queueworker.syncs.intents import Evict
from queueworker.syncs.maintenance import cordons, state
from queueworker.syncs.maintenance.draft import EVENT_SOURCE


class Blocked(Exception):
    """By a PodDisruptionBudget."""


def still_draining(kube: Kube, evict: Evict) -> bool:
    node = kube.get(NODES, name_of(evict.node))
    if not (node and uid_of(node) == uid_of(evict.node) and cordons.is_cordoned(node)):
        return False
    same_drain = annotations_of(node).get(cordons.DRAINS) == annotations_of(evict.node)[cordons.DRAINS]
    return same_drain and evict.profile in state.profiles_of(node)


def remove(kube: Kube, evict: Evict) -> Event | None:
    """None if that pod is gone. It is never retried here: a new pod may have taken its name."""
    pod = evict.pod
    options = {"preconditions": {"uid": uid_of(pod)}}
    try:
        if evict.force:
            kube.request("DELETE", PODS.path(id_of(pod)), options | {"gracePeriodSeconds": 0})
        else:
            head = {
                "apiVersion": "policy/v1",
                "kind": "Eviction",
                "metadata": pick(pod["metadata"], "namespace", "name"),
            }
            kube.request("POST", PODS.path(id_of(pod), "eviction"), head | {"deleteOptions": options})
    except (NotFound, Conflict):
        return None
    except ApiError as error:
        if budget := _blocking_budget(error, pod["metadata"]["namespace"]):
            raise Blocked(budget) from error
        raise
    reason, verb = ("ForceDeleting", "Force deleting") if evict.force else ("Evicting", "Evicting")
    message = f"{verb} the pod to drain node {name_of(evict.node)}"
    return Event(
        reference_to(pod), "Normal", reason, message, EVENT_SOURCE, "Drain", reference_to(evict.node)
    )


def _blocking_budget(error: ApiError, namespace: str) -> str | None:
    if "more than one PodDisruptionBudget" in error.message:
        return f"more than one PodDisruptionBudget in {namespace} selects it; make their selectors disjoint"
    for cause in error.details.get("causes") or ():
        if cause.get("reason") == "DisruptionBudget":
            found = re.search(r"budget (\S+)", cause.get("message", ""))
            return f"PodDisruptionBudget {namespace}/{found[1] if found else '?'} allows no disruption"
    return None
