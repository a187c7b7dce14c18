"""The guard that keeps a node's place until the workloads that it lost are as ready as they were."""

from collections.abc import Iterator

from queueworker.contract import View
from queueworker.kube.objects import (
    PODS,
    Obj,
    Resource,
    dig,
    digest,
    id_of,
    is_deleting,
    is_ready,
    labels_of,
    pick,
)
from queueworker.kube.scheduling import controller_of, has_finished
from ..holds import Awaited, Hold
from ..record import Workload, parse_time
from .situation import Situation

WORKLOADS_BACK = "workloadsBack"
_KINDS = {
    kind: Resource("apps/v1", f"{kind.lower()}s") for kind in ("Deployment", "ReplicaSet", "StatefulSet")
}
_AN_OPERATOR_ACTS_WITHIN = 20  # A pod that it has not made anew by then is no longer wanted.
_SHARED_LABELS = ("app", "app.kubernetes.io/name", "app.kubernetes.io/instance")


def workloads_of(view: View, leaving: list[Obj]) -> list[Workload]:
    """Give how ready the owners of these pods are now. A Job needs no recovery."""
    found = {}
    for pod in leaving:
        if (owner := controller_of(pod)) and owner["kind"] != "Job" and owner["uid"] not in found:
            found[owner["uid"]] = next(
                filter(None, (_as_it_is(view, each) for each in _owners(pod, owner))), None
            )
    return list({(each.kind, each.id): each for each in found.values() if each and each.ready}.values())


def workloads_are_back(now: Situation) -> Hold | None:
    """It stops at the first that is not back, so a look costs only a few requests."""
    before = now.record.survey.workloads if now.record.survey else []
    if (first := first_not_back(now)) == len(before):
        return None
    then, present = before[first], _as_it_is(now.view, before[first])
    cause = f"{then.kind} {then.id} has {present.ready if present else 0} pods ready, and had {then.ready}"
    unready = (pod for pod in _pods_of(now.view, present or then) if not is_ready(pod))
    waiting = next((f"; its pod {id_of(pod)} is not ready" for pod in unready), "")
    return Hold(WORKLOADS_BACK, cause + waiting, Awaited.NODE)


def first_not_back(now: Situation) -> int:
    """Those that an earlier look has seen back are not asked about again."""
    before = now.record.survey.workloads if now.record.survey else []
    known: int = (now.chain and dig(now.notes, WORKLOADS_BACK, now.chain.started)) or 0
    return next((n for n in range(known, len(before)) if not _is_back(now, before[n])), len(before))


def _is_back(now: Situation, then: Workload) -> bool:
    """One that is gone, or has begun a rollout of its own, is no longer our doing."""
    present = _as_it_is(now.view, then)
    if not present or present.template != then.template:
        return True
    waited = (now.view.now - parse_time(now.chain.started)).total_seconds() if now.chain else 0
    may_yet_come = then.owner and waited < _AN_OPERATOR_ACTS_WITHIN
    return present.ready >= (then.ready if may_yet_come else min(then.ready, present.wanted))


def _owners(pod: Obj, owner: Obj) -> Iterator[Workload]:
    """A Deployment goes before its ReplicaSet, which a rollout would scale down."""
    namespace, kind, name = pod["metadata"]["namespace"], owner["kind"], owner["name"]
    if kind not in _KINDS or owner.get("apiVersion") != "apps/v1":
        selector = ",".join(map("=".join, pick(labels_of(pod), *_SHARED_LABELS).items()))
        yield Workload(kind=kind, id=f"{namespace}/{name}", owner=owner["uid"], selector=selector)
        return
    if kind == "ReplicaSet" and (hash := labels_of(pod).get("pod-template-hash")):
        yield Workload(kind="Deployment", id=f"{namespace}/{name.removesuffix(f'-{hash}')}")
    yield Workload(kind=kind, id=f"{namespace}/{name}")


def _as_it_is(view: View, workload: Workload) -> Workload | None:
    if workload.owner:  # We cannot read an operator's own kind, so its pods are counted.
        found = _pods_of(view, workload)
        return workload.model_copy(update={"ready": sum(map(is_ready, found)), "wanted": len(found)})
    if not (obj := view.live(_KINDS[workload.kind], workload.id)) or is_deleting(obj):
        return None
    spec = obj["spec"]
    facts = {"ready": dig(obj, "status", "readyReplicas") or 0, "wanted": spec.get("replicas", 1)}
    selector = ",".join(map("=".join, (dig(spec, "selector", "matchLabels") or {}).items()))
    return workload.model_copy(
        update=facts | {"template": digest(spec.get("template"))[:8], "selector": selector}
    )


def _pods_of(view: View, workload: Workload) -> list[Obj]:
    namespace, selector = workload.id.partition("/")[0], workload.selector
    if not (selector or workload.owner):
        return []
    listed = view.once(
        ("pods of", namespace, selector),
        lambda: list(view.reader.items(PODS, namespace, labelSelector=selector)),
    )
    present = (pod for pod in listed if not (is_deleting(pod) or has_finished(pod)))
    return [pod for pod in present if workload.owner in (None, dig(controller_of(pod), "uid"))]
