"""Evicting one pod."""

import re

from queueworker.contract import Evict, Obstacle
from queueworker.kube import disruptions
from queueworker.kube.client import Kube
from queueworker.kube.failures import ApiError, Conflict, NotFound
from queueworker.kube.objects import PODS, Obj, id_of, pick, uid_of


class Blocked(Exception):
    """A PodDisruptionBudget or a webhook does not let the pod go now."""

    def __init__(self, cause: str, *, is_ambiguous: bool = False) -> None:
        self.obstacle = Obstacle(cause, blocked=True, is_ambiguous=is_ambiguous)


def remove(kube: Kube, evict: Evict) -> bool:
    """Give False if that pod is gone. It is never retried here, since a new pod may have taken its name."""
    pod = evict.pod
    options = {"preconditions": {"uid": uid_of(pod)}, "gracePeriodSeconds": 0 if evict.force else evict.grace}
    try:
        if evict.force:
            kube.request("DELETE", PODS.path(id_of(pod)), options)
        else:
            head = {"apiVersion": "policy/v1", "kind": "Eviction", "deleteOptions": options}
            body = head | {"metadata": pick(pod["metadata"], "namespace", "name")}
            kube.request("POST", PODS.path(id_of(pod), "eviction"), body)
    except (NotFound, Conflict):
        return False
    except ApiError as error:
        if blocked := _what_blocks(error, pod):
            raise blocked from error
        raise
    return True


def _what_blocks(error: ApiError, pod: Obj) -> Blocked | None:
    """The API server tells these cases apart, and names the budget, only in its words."""
    if "more than one PodDisruptionBudget" in error.message:
        return Blocked(disruptions.several_select(pod), is_ambiguous=True)
    for cause in error.details.get("causes") or ():
        if cause.get("reason") == "NamespaceTerminating":
            return Blocked(
                f"its namespace {pod['metadata']['namespace']} is being deleted, and takes it along"
            )
        if cause.get("reason") == "DisruptionBudget":
            found = re.search(r"budget (\S+)", cause.get("message", ""))
            name = found[1] if found else "?"
            return Blocked(disruptions.allows_none(f"{pod['metadata']['namespace']}/{name}"))
    return Blocked(error.message) if error.status == 429 and error.is_about_one_object else None
