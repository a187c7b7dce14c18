"""What a drain does with each pod of its node."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from queueworker.contract import View
from queueworker.formats.times import parse_duration
from queueworker.kube.objects import (
    DISRUPTION_BUDGETS,
    NODES,
    Obj,
    annotations_of,
    dig,
    id_of,
    is_deleting,
    labels_of,
    name_of,
)
from queueworker.kube.scheduling import CORDON_TAINT, has_finished, is_managed, may_run_on, tolerates
from .record import index
from .triggers import Eviction

_MIRROR = "kubernetes.io/config.mirror"
_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_OUR_LABEL = ("app.kubernetes.io/name", "queueworker")
_SYSTEM_CRITICAL = 2_000_000_000
IN_WORDS = {
    "doNotDisrupt": "is marked do-not-disrupt",
    "unmanaged": "has no controller to replace it",
    "emptyDir": "would lose its emptyDir",
}
_LATER = {
    1: "goes after the ordinary pods, as it is system-critical",
    2: "goes last, as it is queueworker's own",
}


@dataclass
class Pods:
    staying: list[Obj] = field(default_factory=list)
    awaited: list[Obj] = field(default_factory=list)  # Nothing is evicted while there is one of these.
    protected: list[tuple[Obj, str]] = field(default_factory=list)  # Those that `protect` names, and why.
    leaving: list[Obj] = field(default_factory=list)
    finished: list[Obj] = field(default_factory=list)  # These are evicted too, but hold nothing up.
    due: list[Obj] = field(default_factory=list)  # It is the turn of these, out of those that are leaving.
    reasons: dict[str, str] = field(default_factory=dict)  # This says by id why each pod is still there.


def sort(
    pods: list[Obj], trigger: Eviction, view: View, namespace: str, is_new: Callable[[Obj], bool]
) -> Pods:
    """`namespace` is ours, and `is_new` says whether a pod came after the drain began."""
    found, turns = Pods(), {}
    for pod in pods:
        labels, id = labels_of(pod), id_of(pod)
        is_ours = pod["metadata"]["namespace"] == namespace and _OUR_LABEL in labels.items()
        awaited = not has_finished(pod) and any(each.matches(labels) for each in trigger.wait_for_pods)
        if any(each.matches(labels) for each in trigger.skip_pods):
            group, reason = found.staying, "skipped: it matches skipPods"
        elif awaited:
            group, reason = found.awaited, "waited for: it matches waitForPods"
        elif kind := bound_to_the_node(pod):
            group, reason = found.staying, f"skipped: it is a {kind} pod"
        elif has_finished(pod):
            group, reason = found.finished, "finished, so it does not hold the drain"
        elif tolerates(pod, CORDON_TAINT) and is_new(pod):
            group, reason = found.staying, "not chased: it is newer than the drain, and tolerates the cordon"
        elif is_ours and not has_somewhere_to_go(pod, view):
            group, reason = found.staying, "skipped: it is queueworker's own, and no other node could take it"
        elif not is_ours and (protected := sorted(traits(pod, view.now) & trigger.protected)):
            lift = f"`kubectl -n {pod['metadata']['namespace']} delete pod {name_of(pod)}` gives it up"
            found.protected.append((pod, protected[0]))
            group, reason = found.awaited, f"waited for: it is protected as {protected[0]}; {lift}"
        else:
            turns[id] = 2 if is_ours else int((dig(pod, "spec", "priority") or 0) >= _SYSTEM_CRITICAL)
            group, reason = found.leaving, "being evicted"
        group.append(pod)
        found.reasons[id] = reason
    for pod in found.leaving:
        turn = turns[id_of(pod)]
        if is_deleting(pod):
            found.reasons[id_of(pod)] = "terminating"
        elif found.awaited or turn > min(turns.values()):
            later = "goes after the pods that are waited for" if found.awaited else _LATER[turn]
            found.reasons[id_of(pod)] = later
            continue
        found.due.append(pod)
    return found


def is_waited_for(pod: Obj, trigger: Eviction, now: datetime) -> bool:
    """Say whether `sort` may have the drain wait for a pod."""
    is_named = any(each.matches(labels_of(pod)) for each in trigger.wait_for_pods)
    return is_named or bool(traits(pod, now) & trigger.protected and not bound_to_the_node(pod))


def traits(pod: Obj, now: datetime) -> set[str]:
    """Give the values of `protect` that apply to a pod."""
    cases = {
        "emptyDir": any("emptyDir" in volume for volume in dig(pod, "spec", "volumes") or ()),
        "unmanaged": not is_managed(pod),
        "doNotDisrupt": annotations_of(pod).get(_SAFE_TO_EVICT) == "false"
        or _is_marked_for_karpenter(pod, now),
    }
    return {name for name, applies in cases.items() if applies}


def bound_to_the_node(pod: Obj) -> str | None:
    if any(owner["kind"] == "DaemonSet" for owner in dig(pod, "metadata", "ownerReferences") or ()):
        return "DaemonSet"
    return "mirror" if _MIRROR in annotations_of(pod) else None


def budgets_in(view: View, namespace: str) -> list[Obj]:
    return view.once(("budgets", namespace), lambda: list(view.reader.items(DISRUPTION_BUDGETS, namespace)))


def has_somewhere_to_go(pod: Obj, view: View) -> bool:
    others = (name for name in view.ids(NODES, index.AVAILABLE) if name != pod["spec"]["nodeName"])
    return any((node := view.get(NODES, name)) and may_run_on(pod, node) for name in others)


def _is_marked_for_karpenter(pod: Obj, now: datetime) -> bool:
    """The mark is `true`, or a duration from the pod's start."""
    mark, started = annotations_of(pod).get(_DO_NOT_DISRUPT, ""), dig(pod, "status", "startTime")
    if mark in ("", "true"):
        return bool(mark)
    with suppress(ValueError):
        seconds = parse_duration(mark)
        return not started or (now - datetime.fromisoformat(started)).total_seconds() < seconds
    return False
