"""The tags that Nodes are indexed under. Budgets count these, so they need not read other Nodes."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from queueworker.contract import label_tag
from queueworker.kube.objects import Obj, is_ready, labels_of
from queueworker.kube.scheduling import is_cordoned, taints_of
from . import waves
from .node_record import NodeRecord, profiles_named
from .parts import RECOVER
from .state import IN_MAINTENANCE, STATES

ANY_NODE = "node"
HOLDER = "holder"  # The node holds a place in the budgets.
NOT_READY = "not-ready"  # This leaves out holders, which are expected to be down.
AVAILABLE, UNAVAILABLE = "available", "unavailable"
MASTER = "master"
SKIPPED = "skipped"  # A person has taken the node over, so it counts as neither NotReady nor unavailable.
_TAINTS_FOR_REMOVAL = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption")


def member(profile: str) -> str:
    return f"member:{profile}"


def within(tag: str, scope: str) -> str:
    """Narrow HOLDER or UNAVAILABLE to the nodes that have one label, or one profile."""
    return f"{tag}:{scope}"


def is_available(node: Obj) -> bool:
    leaving = any(taint["key"] in _TAINTS_FOR_REMOVAL for taint in taints_of(node))
    return is_ready(node) and not (is_cordoned(node) or leaving)


def in_state(profile: str, name: str) -> str:
    return f"profile:{profile!r}:{name}"


def entering(profile: str, name: str) -> str:
    return f"entering:{profile!r}:{name}"


def will_run(trigger: str) -> str:
    """This tags a node on which the trigger will run once a drain or an action has finished."""
    return f"will-run:{trigger!r}"


def admitted(profile: str, at: datetime | None = None) -> str:
    """This tags a node by when it was admitted, oldest first. Without a time, it is the prefix."""
    return f"admitted:{profile!r}:" + (f"{max(at.timestamp(), 0):017.3f}" if at else "")


def failed(profile: str) -> str:
    return f"failed:{profile!r}"


def blocked(profile: str) -> str:
    return f"blocked:{profile!r}"


def needed_back(profile: str) -> str:
    """This tags a node whose loss may halt the rollout: it is not verified yet, or its wave is soaking."""
    return f"needed-back:{profile!r}"


def unwell(profile: str) -> str:
    """This tags a node that is NotReady while its wave soaks."""
    return f"unwell:{profile!r}"


def tags_of(node: Obj, defaults: Sequence[str]) -> Iterator[str]:
    """`defaults` are the profiles of a node that has no profile label."""
    record, labels = NodeRecord.read(node), labels_of(node)
    place, standing = record.place, record.standing
    yield ANY_NODE
    yield from map(member, profiles_named(labels, defaults))
    if record.holds_place:
        yield HOLDER
        admitted_in = [*_scopes(place.labels, defaults), *map(member, place.profiles)] if place else []
        yield from (within(HOLDER, scope) for scope in _scopes(labels, defaults) + admitted_in)
    elif not (is_ready(node) or standing.skipped):
        yield NOT_READY
    if is_available(node):
        yield AVAILABLE
    elif not standing.skipped:
        yield from (UNAVAILABLE, *(within(UNAVAILABLE, scope) for scope in _scopes(labels, defaults)))
    yield from [SKIPPED] if standing.skipped else waves.tags_of(node, record)
    yield from map(blocked, standing.blocked)
    yield from map(needed_back, standing.soaking)
    yield from () if is_ready(node) else map(unwell, standing.soaking)
    for profile, entry in record.entries.items():
        if entry.current == IN_MAINTENANCE:
            yield admitted(profile, entry.since)
            chain = record.chains.get(profile)
            if profile in (record.waves or ()) or not (chain and chain.triggers[0] == RECOVER):
                yield needed_back(profile)
        if entry.current in STATES:
            yield in_state(profile, entry.current)
            if entry.entering:
                yield entering(profile, entry.current)
    for profile, chain in {**(place.chains if place else {}), **record.chains}.items():
        yield from map(will_run, chain.triggers)
        if chain.failed:
            yield failed(profile)
        if chain.next:
            yield entering(profile, chain.next)


def _scopes(labels: dict[str, str], defaults: Sequence[str]) -> list[str]:
    return [*(label_tag(*pair) for pair in labels.items()), *map(member, profiles_named(labels, defaults))]
