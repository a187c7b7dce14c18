"""Which waiting nodes have pods that a PodDisruptionBudget would hold on to today."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from queueworker.contract import View
from queueworker.kube.disruptions import keeps
from queueworker.kube.objects import DISRUPTION_BUDGETS, PODS, Obj, dig, id_of, labels_of
from queueworker.kube.scheduling import selects
from .. import pods
from ..triggers import Eviction


def blocked(view: View, drains: Mapping[str, Eviction], namespace: str) -> Iterator[Obj]:
    """`drains` has each waiting node's drain. Pods are listed only where a budget has no room."""
    full = defaultdict(list)
    for budget in view.reader.items(DISRUPTION_BUDGETS, limit=1000) if drains else ():
        if not dig(budget, "status", "disruptionsAllowed") and budget["spec"].get("selector") is not None:
            full[budget["metadata"]["namespace"]].append(budget)
    for where, budgets in sorted(full.items()):
        labels = [set((budget["spec"]["selector"].get("matchLabels") or {}).items()) for budget in budgets]
        common = set.intersection(*labels)
        for pod in view.reader.items(PODS, where, labelSelector=",".join(map("=".join, common)), limit=1000):
            node = pod["spec"].get("nodeName")
            selecting = (each for each in budgets if selects(each["spec"]["selector"], labels_of(pod)))
            names, drain = [id_of(each) for each in selecting if keeps(each, pod)], drains.get(node)
            if names and drain and pods.sort([pod], drain, view, namespace, lambda _: False).leaving:
                yield {"node": node, "pod": id_of(pod), "budgets": names}
