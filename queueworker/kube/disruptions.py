"""When a PodDisruptionBudget refuses an eviction, and the words for that."""

from queueworker.kube.objects import Obj, dig, is_ready

_NOT_RUNNING = ("Pending", "Succeeded", "Failed")


def keeps(budget: Obj, pod: Obj) -> bool:
    """Say whether the API server would refuse to evict a pod that this budget selects.

    It lets a pod go that does not run, and one that is not ready while enough others are.
    """
    if dig(budget, "status", "disruptionsAllowed") or dig(pod, "status", "phase") in _NOT_RUNNING:
        return False
    is_short = (dig(budget, "status", "currentHealthy") or 0) < (dig(budget, "status", "desiredHealthy") or 1)
    return is_ready(pod) or (is_short and budget["spec"].get("unhealthyPodEvictionPolicy") != "AlwaysAllow")


def allows_none(budget: str) -> str:
    return f"PodDisruptionBudget {budget} allows no disruption"


def several_select(pod: Obj) -> str:
    namespace = pod["metadata"]["namespace"]
    return f"more than one PodDisruptionBudget in {namespace} selects it; make their selectors disjoint"
