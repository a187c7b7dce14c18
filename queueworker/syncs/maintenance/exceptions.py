"""Making and ending MaintenanceExceptions. They go through the cluster, so it works without Redis."""

from collections.abc import Sequence
from contextlib import suppress

from queueworker.contract import moment
from queueworker.controls.people import note, who
from queueworker.engine.process.context import Context
from queueworker.errors import QueueworkerError, UsageError
from queueworker.formats.selectors import Selector
from queueworker.formats.times import format_duration, utcnow
from queueworker.kube.failures import NotFound
from queueworker.kube.objects import CONFIG_MAPS, MANAGER, NODES, Obj, name_of
from .by_hand import find_node
from .checks import skips
from .checks.expedites import EXPEDITE, Expedite
from .checks.skips import EXCEPTIONS, Skip
from .record import deeds, stubs

_SKIP = "Skip"


def skip(context: Context, node: str, reason: str, duration: float) -> Skip:
    earlier = _existing(context, _SKIP, {"nodeName": node})
    config_maps = () if earlier else context.kube.heads(CONFIG_MAPS, context.settings.namespace)
    if not (earlier or any(stubs.is_named_for(node, each) for each in config_maps)):
        find_node(context.kube, node)
    return Skip.of(_replace(context, _SKIP, {"nodeName": node}, reason, duration))


def end_skip(context: Context, node: str, reason: str) -> None:
    if not (found := _existing(context, _SKIP, {"nodeName": node})):
        raise QueueworkerError(f'"{node}" is not skipped; `queueworker status` lists those that are')
    _end(context, found, reason)


def expedite(
    context: Context, nodes: Sequence[str], selector: str | None, reason: str, duration: float
) -> tuple[list[Expedite], list[str]]:
    """Also give the nodes that it covers now. Nothing is made unless every name is a node."""
    if selector is None:
        covered = [name_of(find_node(context.kube, name)) for name in dict.fromkeys(nodes)]
    else:
        try:
            Selector(selector)
        except ValueError as error:
            raise UsageError(str(error)) from error
        if not (covered := [name_of(node) for node in context.kube.items(NODES, labelSelector=selector)]):
            raise QueueworkerError(f'no node matches "{selector}"; see `kubectl get nodes --show-labels`')
    made = (_replace(context, EXPEDITE, target, reason, duration) for target in _targets(nodes, selector))
    return list(map(Expedite.of, made)), covered


def end_expedite(context: Context, nodes: Sequence[str], selector: str | None, reason: str) -> list[Expedite]:
    """With neither nodes nor a selector, it ends them all."""
    targets = _targets(nodes, selector)
    found = [each for target in targets or [{}] for each in _existing(context, EXPEDITE, target)]
    if not (found or targets):
        raise QueueworkerError("nothing is expedited")
    if not found:
        remedy = "`queueworker status` lists what is, and `queueworker expedite --end` alone ends it all"
        raise QueueworkerError(f"nothing is expedited under that name or selector; {remedy}")
    _end(context, found, reason)
    return list(map(Expedite.of, found))


def _targets(nodes: Sequence[str], selector: str | None) -> list[Obj]:
    return (
        [{"nodes": selector}]
        if selector is not None
        else [{"nodeName": name} for name in dict.fromkeys(nodes)]
    )


def _replace(context: Context, type: str, target: Obj, reason: str, duration: float) -> Obj:
    """It takes the place of any earlier exception of its type for the same nodes."""
    if not 1 <= duration <= 366 * 86400:
        raise UsageError("--for must be from 1s to 366d")
    earlier = _existing(context, type, target)
    spec = {"type": type, **target, "reason": reason[:1000], "requestor": who(context.kube)[:253]}
    spec["duration"] = format_duration(duration, with_days=True)
    metadata = {"generateName": f"{type.lower()}-{target.get('nodeName', 'nodes')[:40].rstrip('.-')}-"}
    head = {"apiVersion": EXCEPTIONS.api_version, "kind": "MaintenanceException", "metadata": metadata}
    created = context.kube.create(EXCEPTIONS, head | {"spec": spec})
    _end(context, earlier, f"a new {type.lower()} replaces it")
    note(context, deeds.began(created, MANAGER) | {"time": moment(utcnow())})
    return created


def _existing(context: Context, type: str, target: Obj) -> list[Obj]:
    try:
        return [
            each
            for each in context.kube.items(EXCEPTIONS)
            if each["spec"].items() >= (target | {"type": type}).items()
        ]
    except NotFound as error:
        raise QueueworkerError(skips.NO_CRD) from error


def _end(context: Context, exceptions: list[Obj], reason: str) -> None:
    for each in exceptions:
        with suppress(NotFound):
            context.kube.request("DELETE", EXCEPTIONS.path(name_of(each)))
            note(context, deeds.ended(each, by=who(context.kube), cause=reason[:1000]))
