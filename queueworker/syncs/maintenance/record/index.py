"""The tags that Nodes are indexed under. Budgets count these, so they need not read other Nodes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime

from queueworker.contract.view import label_tag
from queueworker.kube.objects import Obj, is_ready, labels_of
from queueworker.kube.scheduling import taints_of
from queueworker.syncs.maintenance.record import cordons, places, state, waves

ANY_NODE = "node"
HOLDER = "holder"
NOT_READY = "not-ready"  # This leaves out holders, which are expected to be down.
AVAILABLE, UNAVAILABLE = "available", "unavailable"
_TAINTS_FOR_REMOVAL = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption")


def member(profile: str) -> str:
    return f"member:{profile}"


def within(tag: str, scope: str) -> str:
    """Narrow HOLDER or UNAVAILABLE to a label's tag or a member's."""
    return f"{tag}:{scope}"


def is_available(node: Obj) -> bool:
    leaving = any(taint["key"] in _TAINTS_FOR_REMOVAL for taint in taints_of(node))
    return is_ready(node) and not (cordons.is_cordoned(node) or leaving)


def in_state(profile: str, name: str) -> str:
    return f"profile:{profile!r}:{name}"


def entering(profile: str, name: str) -> str:
    return f"entering:{profile!r}:{name}"


def will_run(trigger: str) -> str:
    """The trigger stands behind a drain that is under way."""
    return f"will-run:{trigger!r}"


def admitted(profile: str, at: datetime | None = None) -> str:
    """These sort by time. Without one, this is a prefix."""
    return f"admitted:{profile!r}:" + (f"{max(at.timestamp(), 0):017.3f}" if at else "")


def failed(profile: str) -> str:
    return f"failed:{profile!r}"


def tags_of(node: Obj, defaults: Sequence[str]) -> Iterator[str]:
    """`defaults` are the profiles of a node that has no profile label."""
    place, entries = places.place_of(node), places.entries_of(node)
    holds, available = places.holds_place(node, entries), is_available(node)
    yield ANY_NODE
    yield from map(member, state.profiles_of(node, defaults))
    if holds:
        yield HOLDER
        admitted_in = [*_scopes(place.labels, defaults), *map(member, place.profiles)] if place else []
        yield from (within(HOLDER, scope) for scope in _scopes(labels_of(node), defaults) + admitted_in)
    elif not (available or is_ready(node)):
        yield NOT_READY
    if available:
        yield AVAILABLE
    else:
        yield from (
            UNAVAILABLE,
            *(within(UNAVAILABLE, scope) for scope in _scopes(labels_of(node), defaults)),
        )
    entries = entries or (place.profiles if place else {})
    yield from waves.tags_of(node, entries)
    for profile, entry in entries.items():
        if entry.current == state.IN_MAINTENANCE:
            yield admitted(profile, entry.since)
        if entry.current in state.STATES:
            yield in_state(profile, entry.current)
            if entry.entering:
                yield entering(profile, entry.current)
    drains = dict(place.drains) if place else {}
    with suppress(state.CorruptState):
        drains |= cordons.chains_of(node)
    for profile, chain in drains.items():
        yield from map(will_run, chain.triggers)
        if chain.failed:
            yield failed(profile)
        if chain.next in state.STATES:
            yield entering(profile, chain.next)


def _scopes(labels: dict[str, str], defaults: Sequence[str]) -> list[str]:
    profiles = state.profiles_of({"metadata": {"labels": labels}}, defaults)
    return [*(label_tag(*pair) for pair in labels.items()), *map(member, profiles)]
