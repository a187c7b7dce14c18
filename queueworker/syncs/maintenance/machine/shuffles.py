"""The shuffle metrics: how often each workload's pods were moved by maintenance."""

import time
from collections.abc import Iterator

from queueworker.contract.view import View
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import Obj, Resource, dig
from queueworker.syncs.maintenance.record.state import IN_MAINTENANCE

_LONGEST = 2
_PREFIXES = {
    "DaemonSet": "daemon_set_",
    "StatefulSet": "stateful_set_",
    "ReplicaSet": "replica_set_",
    "Deployment": "deployment_",
}


def count(view: View, node: str, profile: str, state: str) -> Iterator[tuple[str, dict[str, str], float]]:
    """While the node still waits, its series are only created, so that `increase()` sees their first step."""
    amount = int(state == IN_MAINTENANCE)
    deadline = time.monotonic() + _LONGEST
    for pod in view.pods_on(node):
        if time.monotonic() > deadline:
            raise KubeError(f"the owners of the pods were not all read within {_LONGEST}s")
        if not (found := _workload_of(pod, view)):
            continue
        kind, workload = found
        labels = {"owner": _PREFIXES[kind] + workload["metadata"]["name"], "profile": profile}
        replicas = dig(
            workload, *(("status", "numberReady") if kind == "DaemonSet" else ("spec", "replicas"))
        )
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
