"""Kubernetes' rules for what a selector object matches, and where a pod may run."""

from collections.abc import Mapping

from queueworker.kube.objects import Obj, dig, labels_of

CORDON_TAINT = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


def selects(selector: Obj | None, labels: Mapping[str, str]) -> bool:
    """An empty selector matches everything, and a missing one nothing."""
    if selector is None:
        return False
    exact = (selector.get("matchLabels") or {}).items() <= labels.items()
    return exact and all(_holds(each, labels) for each in selector.get("matchExpressions") or ())


def _holds(expression: Obj, labels: Mapping[str, str]) -> bool:
    value = labels.get(expression["key"])
    listed = value in (expression.get("values") or ())
    cases = {"In": listed, "NotIn": not listed, "Exists": value is not None, "DoesNotExist": value is None}
    return cases.get(expression["operator"], False)


def is_cordoned(node: Obj) -> bool:
    return bool(dig(node, "spec", "unschedulable"))


def taints_of(node: Obj) -> list[Obj]:
    return dig(node, "spec", "taints") or []


def tolerates(pod: Obj, taint: Obj) -> bool:
    return any(
        each.get("key", taint["key"]) == taint["key"]
        and each.get("effect", taint["effect"]) == taint["effect"]
        and (each.get("operator") == "Exists" or each.get("value") == taint.get("value"))
        for each in dig(pod, "spec", "tolerations") or ()
    )


def may_run_on(pod: Obj, node: Obj) -> bool:
    """This goes by labels and taints. Whether the node has room is not known."""
    labels = labels_of(node)
    required = dig(pod, "spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    return (
        selects({"matchLabels": dig(pod, "spec", "nodeSelector")}, labels)
        and any(selects(term, labels) for term in dig(required, "nodeSelectorTerms") or [{}])
        and all(tolerates(pod, taint) for taint in taints_of(node) if taint["effect"] != "PreferNoSchedule")
    )


def runs_on(daemon_set: Obj, node: Obj) -> bool:
    """A DaemonSet's controller adds tolerations for Kubernetes' own taints."""
    taints = [taint for taint in taints_of(node) if not taint["key"].startswith("node.kubernetes.io/")]
    return may_run_on(daemon_set["spec"]["template"], node | {"spec": {"taints": taints}})


def controller_of(pod: Obj) -> Obj | None:
    return next(
        (each for each in dig(pod, "metadata", "ownerReferences") or () if each.get("controller")), None
    )


def is_managed(pod: Obj) -> bool:
    """Say whether a controller would replace it."""
    return bool(controller_of(pod))


def has_finished(pod: Obj) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")
