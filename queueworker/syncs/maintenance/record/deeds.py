"""What people ask of a node, as entries of the journal. A command and the watcher give each the same id."""

from collections.abc import Iterator

from queueworker.contract import deed
from queueworker.formats.times import utcnow
from queueworker.kube.objects import MANAGER, Obj, dig, name_of, uid_of


def taken(request: Obj, tool: str | None) -> Obj:
    """Our command takes the requestor from the API server. Any other tool may write what it likes there."""
    spec, at = request["spec"], request["metadata"]["creationTimestamp"]
    who = (
        {"by": spec.get("requestor")} if tool == MANAGER else {"claimed": spec.get("requestor"), "tool": tool}
    )
    node = spec["nodeName"]
    return deed("take", uid_of(request), at, f"node {node}", node, cause=spec.get("reason"), **who)


def released(request: Obj, **who_and_why: str) -> Obj:
    node = request["spec"]["nodeName"]
    return deed("release", uid_of(request), utcnow(), f"node {node}", node, **who_and_why)


def retried(node: str, order: str, **who_and_why: str) -> Obj:
    return deed("retry", order, utcnow(), f"node {node}", node, **who_and_why)


def of_request(old: Obj | None, new: Obj | None) -> Iterator[Obj]:
    if dig(old, "metadata", "uid") != dig(new, "metadata", "uid"):
        yield from [released(old)] if old else []
        yield from [taken(new, new["tool"])] if new else []


def of_agent(old: Obj | None, new: Obj | None) -> Iterator[Obj]:
    if old and new and (order := dig(new, "spec", "retry")) and order != dig(old, "spec", "retry"):
        yield retried(name_of(new), order)
