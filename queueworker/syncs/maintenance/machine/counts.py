"""The counters that sapcc/maintenance-controller has: failed passes, and pods moved by maintenance."""

import time
from collections.abc import Iterator

from queueworker.contract import Count, View
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import Obj, Resource, dig, digest, uid_of
from ..gate import Situation
from ..record import IN_MAINTENANCE, OPERATIONAL

_LONGEST = 2
_PREFIXES = {
    "DaemonSet": "daemon_set_",
    "StatefulSet": "stateful_set_",
    "ReplicaSet": "replica_set_",
    "Deployment": "deployment_",
}


def failure(now: Situation) -> Count:
    """Each pass counts, or the rate of a failure that lasts would fall to zero."""
    metric = "maintenance_controller_transition_failure_count"
    return Count(digest([now.profile, now.view.now]), lambda: [(metric, {"profile": now.profile}, 1)])


def moved_pods(now: Situation) -> Iterator[Count]:
    if now.entry.entering and now.entry.current != OPERATIONAL:
        yield Count(digest([uid_of(now.node), now.profile, now.entry.transition]), lambda: _amounts(now))


def _amounts(now: Situation) -> Iterator[tuple[str, dict[str, str], float]]:
    """While the node still waits, its series are only created, so that `increase()` sees their first step."""
    view, amount = now.view, int(now.entry.current == IN_MAINTENANCE)
    deadline = time.monotonic() + _LONGEST
    for pod in view.pods_on(now.name):
        if time.monotonic() > deadline:
            raise KubeError(f"the owners of the pods were not all read within {_LONGEST}s")
        if not (found := _workload_of(pod, view)):
            continue
        kind, workload = found
        labels = {"owner": _PREFIXES[kind] + workload["metadata"]["name"], "profile": now.profile}
        path = ("status", "numberReady") if kind == "DaemonSet" else ("spec", "replicas")
        replicas = dig(workload, *path)
        yield ("maintenance_controller_pod_shuffle_count", labels, amount)
        yield ("maintenance_controller_pod_shuffles_per_replica", labels, amount / (replicas or 1))


def _workload_of(obj: Obj, view: View) -> tuple[str, Obj] | None:
    for owner in dig(obj, "metadata", "ownerReferences") or ():
        kind = owner["kind"]
        if kind in _PREFIXES and owner["apiVersion"] == "apps/v1":
            resource = Resource("apps/v1", f"{kind.lower()}s")
            if found := view.live(resource, f"{obj['metadata']['namespace']}/{owner['name']}"):
                return (_workload_of(found, view) if kind == "ReplicaSet" else None) or (kind, found)
    return None
