"""What people ask of a node, as entries of the journal. A command and the watcher give each the same id."""

from collections.abc import Iterator

from queueworker.contract import deed
from queueworker.formats.times import utcnow
from queueworker.kube.objects import MANAGER, Obj, dig, name_of, uid_of


def began(request: Obj, tool: str | None) -> Obj:
    """Our command takes the requestor from the API server. Any other tool may write what it likes there."""
    spec, at = request["spec"], request["metadata"]["creationTimestamp"]
    who = (
        {"by": spec.get("requestor")} if tool == MANAGER else {"claimed": spec.get("requestor"), "tool": tool}
    )
    (what, node), lasting = _about(request), f" for {spec['duration']}" if "type" in spec else ""
    return deed(
        _words_for(request)[0],
        uid_of(request),
        at,
        what + lasting,
        node,
        cause=spec.get("reason"),
        **who,
    )


def ended(request: Obj, **who_and_why: str) -> Obj:
    return deed(_words_for(request)[1], uid_of(request), utcnow(), *_about(request), **who_and_why)


def retried(node: str, order: str, **who_and_why: str) -> Obj:
    return deed("retry", order, utcnow(), f"node {node}", node, **who_and_why)


def of_request(old: Obj | None, new: Obj | None) -> Iterator[Obj]:
    """It serves for exceptions too."""
    if dig(old, "metadata", "uid") != dig(new, "metadata", "uid"):
        yield from [ended(old)] if old else []
        yield from [began(new, new["tool"])] if new else []


def of_agent(old: Obj | None, new: Obj | None) -> Iterator[Obj]:
    if old and new and (order := dig(new, "spec", "retry")) and order != dig(old, "spec", "retry"):
        yield retried(name_of(new), order)


def _words_for(request: Obj) -> tuple[str, str]:
    kind = request["spec"].get("type", "").lower()
    return (kind, f"{kind}-ended") if kind else ("take", "release")


def _about(request: Obj) -> tuple[str, str]:
    """Give it in words, and the node's name if it is about one."""
    node = request["spec"].get("nodeName", "")
    return f"node {node}" if node else f"nodes {request['spec'].get('nodes')}", node
