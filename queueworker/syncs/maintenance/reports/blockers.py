"""Which waiting nodes have pods that a PodDisruptionBudget would hold on to today."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from queueworker.contract.view import View
from queueworker.kube.disruptions import keeps
from queueworker.kube.objects import DISRUPTION_BUDGETS, PODS, Obj, dig, id_of, labels_of
from queueworker.kube.scheduling import selects
from queueworker.syncs.maintenance.triggers import Eviction
from queueworker.syncs.maintenance.work import pods


def blocked(view: View, drains: Mapping[str, Eviction], namespace: str) -> Iterator[Obj]:
    """`drains` has each waiting node's drain. Pods are listed only where a budget has no room."""
    full = defaultdict(list)
    for budget in view.reader.items(DISRUPTION_BUDGETS, limit=1000) if drains else ():
        if not dig(budget, "status", "disruptionsAllowed") and budget["spec"].get("selector") is not None:
            full[budget["metadata"]["namespace"]].append(budget)
    for where, budgets in sorted(full.items()):
        common = set.intersection(
            *(set((b["spec"]["selector"].get("matchLabels") or {}).items()) for b in budgets)
        )
        for pod in view.reader.items(PODS, where, labelSelector=",".join(map("=".join, common)), limit=1000):
            node = pod["spec"].get("nodeName")
            names = [
                id_of(b) for b in budgets if selects(b["spec"]["selector"], labels_of(pod)) and keeps(b, pod)
            ]
            if (
                names
                and node in drains
                and pods.sort([pod], drains[node], view, namespace, lambda _: False).leaving
            ):
                yield {"node": node, "pod": id_of(pod), "budgets": names}
