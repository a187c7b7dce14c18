"""Plays what happens to pods: evictions, PodDisruptionBudgets, and the controllers that replace a pod."""

from collections import Counter
from functools import partial
from itertools import count
from math import ceil

from queueworker.contract import Obstacle
from queueworker.formats.times import timestamp
from queueworker.kube import disruptions
from queueworker.kube.objects import (
    DISRUPTION_BUDGETS,
    NODES,
    PODS,
    Obj,
    Resource,
    dig,
    id_of,
    is_deleting,
    is_ready,
    labels_of,
    name_of,
    pick,
)
from queueworker.kube.scheduling import (
    controller_of,
    has_finished,
    is_cordoned,
    is_managed,
    may_run_on,
    selects,
)
from queueworker.world.clock import Clock
from queueworker.world.cluster import Cluster

RUNNING = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


class Workloads:
    def __init__(self, cluster: Cluster, clock: Clock) -> None:
        self.stop_seconds = 5.0  # From an eviction until the pod is gone.
        self.start_seconds = 10.0  # From the scheduling of its replacement until that is ready.
        self.stand_still = False  # No pod is then replaced, and each PodDisruptionBudget keeps its status.
        self._cluster, self._clock = cluster, clock
        self._unscheduled: list[str] = []
        self._numbers = count(1)
        cluster.watchers.append(self._see)

    def evict(self, id: str, *, force: bool = False) -> Obstacle | None:
        """Give what keeps the pod from going, if anything does."""
        if not (pod := self._cluster.get(PODS, id)):
            return None
        if force:
            self._cluster.delete(PODS, id)
        elif not is_deleting(pod):
            budgets = self._budgets_of(pod)
            if len(budgets) > 1:
                return Obstacle(disruptions.several_select(pod), blocked=True, is_ambiguous=True)
            if budgets and disruptions.keeps(budgets[0], pod):
                return Obstacle(disruptions.allows_none(id_of(budgets[0])), blocked=True)
            self._cluster.patch(PODS, id, {"metadata": {"deletionTimestamp": timestamp(self._clock.now)}})
            self._clock.after(self.stop_seconds, partial(self._cluster.delete, PODS, id))
            if is_managed(pod) and not (has_finished(pod) or self.stand_still):
                self._replace(pod)
        return None

    def _replace(self, pod: Obj) -> None:
        metadata = pick(pod["metadata"], "namespace", "labels", "annotations", "ownerReferences")
        metadata["name"] = f"{pod['metadata']['ownerReferences'][0]['name']}-new-{next(self._numbers)}"
        spec = {field: value for field, value in pod["spec"].items() if field != "nodeName"}
        pending = pod | {"metadata": metadata, "spec": spec, "status": {"phase": "Pending"}}
        self._unscheduled.append(id_of(self._cluster.save(PODS, pending)))
        self._schedule()

    def _schedule(self) -> None:
        """Each pod goes to the emptiest node that may take it. Nodes never run out of room."""
        waiting, self._unscheduled = self._unscheduled, []
        for pod in filter(None, (self._cluster.get(PODS, id) for id in waiting)):
            nodes = [name_of(node) for node in self._cluster.items(NODES) if _may_take(node, pod)]
            if not nodes:
                self._unscheduled.append(id_of(pod))
                continue
            load = Counter(each["spec"].get("nodeName") for each in self._cluster.items(PODS))
            edit = partial(self._cluster.patch, PODS, id_of(pod))
            edit({"spec": {"nodeName": min(nodes, key=load.__getitem__)}})
            self._clock.after(self.start_seconds, partial(edit, {"status": RUNNING}))

    def _see(self, resource: Resource, old: Obj | None, new: Obj | None) -> None:
        if self.stand_still:
            return
        if resource == NODES:
            self._schedule()
        elif resource == PODS:
            for budget in self._budgets_of(new or old or {}):
                self._recount(budget)
            self._count_ready(new or old or {})
        elif resource == DISRUPTION_BUDGETS and new and new["spec"] != dig(old, "spec"):
            self._recount(new)

    def _count_ready(self, pod: Obj) -> None:
        """Keep the status of the pod's owner, if that is an object here."""
        if owner := controller_of(pod):
            namespace = pod["metadata"]["namespace"]
            resource, id = Resource("apps/v1", f"{owner['kind'].lower()}s"), f"{namespace}/{owner['name']}"
            if self._cluster.get(resource, id):
                own = [each for each in self._cluster.items(PODS, namespace) if controller_of(each) == owner]
                ready = sum(is_ready(each) and not is_deleting(each) for each in own)
                self._cluster.patch(resource, id, {"status": {"readyReplicas": ready}})

    def _budgets_of(self, pod: Obj) -> list[Obj]:
        nearby = self._cluster.items(DISRUPTION_BUDGETS, pod["metadata"]["namespace"])
        return [budget for budget in nearby if selects(budget["spec"].get("selector"), labels_of(pod))]

    def _recount(self, budget: Obj) -> None:
        spec, nearby = budget["spec"], self._cluster.items(PODS, budget["metadata"]["namespace"])
        pods = [
            pod for pod in nearby if selects(spec.get("selector"), labels_of(pod)) and not is_deleting(pod)
        ]
        if "maxUnavailable" in spec:
            desired = len(pods) - _amount(spec["maxUnavailable"], len(pods))
        else:
            desired = _amount(spec.get("minAvailable", 0), len(pods))
        healthy = sum(map(is_ready, pods))
        status = {
            "expectedPods": len(pods),
            "currentHealthy": healthy,
            "desiredHealthy": max(desired, 0),
            "disruptionsAllowed": max(healthy - desired, 0),
        }
        self._cluster.patch(DISRUPTION_BUDGETS, id_of(budget), {"status": status})


def _may_take(node: Obj, pod: Obj) -> bool:
    return is_ready(node) and not is_cordoned(node) and may_run_on(pod, node)


def _amount(count_or_share: int | str, of: int) -> int:
    """Kubernetes rounds a share up."""
    return count_or_share if isinstance(count_or_share, int) else ceil(of * int(count_or_share[:-1]) / 100)
