"""The counters that sapcc/maintenance-controller has: failed passes, and pods moved by maintenance."""

import time
from collections.abc import Iterator
from functools import partial

from queueworker.contract import Count, View
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import PODS, Obj, Resource, dig, digest, uid_of
from ..gate import Situation
from ..record import IN_MAINTENANCE, OPERATIONAL

_LONGEST = 2
_REMEMBERED = 300  # When a fleet falls due, all its nodes ask about the same workloads.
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
    # A whole fleet may fall due at once. For a consistent list, some API servers read every pod from etcd.
    cached = view.reader.items(PODS, fieldSelector=f"spec.nodeName={now.name}", resourceVersion="0")
    pods, deadline = list(view.pods_on(now.name) if amount else cached), time.monotonic() + _LONGEST
    for pod in pods:
        if time.monotonic() > deadline:
            raise KubeError(f"the owners of the pods were not all read within {_LONGEST}s")
        question = ["workload", pod["metadata"]["namespace"], pod["metadata"].get("ownerReferences")]
        if found := view.answers.recent(question, _REMEMBERED, partial(_workload_of, pod, view)):
            labels = {"owner": found["name"], "profile": now.profile}
            yield ("maintenance_controller_pod_shuffle_count", labels, amount)
            yield ("maintenance_controller_pod_shuffles_per_replica", labels, amount / found["replicas"])


def _workload_of(obj: Obj, view: View) -> Obj | None:
    for owner in dig(obj, "metadata", "ownerReferences") or ():
        kind = owner["kind"]
        if kind in _PREFIXES and owner["apiVersion"] == "apps/v1":
            resource = Resource("apps/v1", f"{kind.lower()}s")
            if found := view.live(resource, f"{obj['metadata']['namespace']}/{owner['name']}"):
                path = ("status", "numberReady") if kind == "DaemonSet" else ("spec", "replicas")
                itself = {"name": _PREFIXES[kind] + owner["name"], "replicas": dig(found, *path) or 1}
                return (_workload_of(found, view) if kind == "ReplicaSet" else None) or itself
    return None
