"""The tags that Nodes are indexed under. Budgets count these, so they need not read other Nodes."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from queueworker.contract import label_tag
from queueworker.kube.objects import Obj, is_ready, labels_of
from queueworker.kube.scheduling import is_cordoned, taints_of
from . import waves
from .node_record import NodeRecord, profiles_named
from .parts import RECOVER, Visit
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


def under(policy: str) -> str:
    return f"policy:{policy}"


def outranked(policy: str) -> str:
    """This tags a node that the policy selects, but that belongs to an older one."""
    return f"outranked:{policy}"


def has_work(policy: str) -> str:
    return f"has-work:{policy}"


def working(policy: str) -> str:
    """This tags a node that is out for the policy's work, and not for a request."""
    return f"working:{policy}"


def done_in(policy: str, rollout: str) -> str:
    return f"done:{policy}:{rollout}"


def cannot_tell(policy: str) -> str:
    return f"cannot-tell:{policy}"


def went_bad(policy: str, goal: str) -> str:
    """This tags a node on which these versions were applied, and failed."""
    return f"went-bad:{policy}:{goal}"


def upgrading(policy: str) -> str:
    return f"upgrading:{policy}"


def reached(policy: str, goal: str) -> str:
    """This tags a node that has been brought to these versions, and has finished that visit."""
    return f"reached:{policy}:{goal}"


def drained_in(policy: str, visit: Visit | None = None) -> str:
    """This tags a node with the seconds of its last drain, latest first. Alone, it is the prefix."""
    took = f"{waves.countdown(visit.drained)}:{visit.drain_seconds:.0f}" if visit and visit.drained else ""
    return f"drained:{policy}:{took}"


def tags_of(node: Obj, defaults: Sequence[str]) -> Iterator[str]:
    """`defaults` are the profiles of a node that has no profile label."""
    record, labels = NodeRecord.read(node), labels_of(node)
    place, standing = record.place, record.standing
    yield ANY_NODE
    yield from (memberships := _memberships(labels, defaults, standing.policy))
    yield from _under_a_policy(record, standing.policy) if standing.policy else ()
    scopes = [*(label_tag(*pair) for pair in labels.items()), *memberships] if _is_out(node, record) else []
    if record.holds_place:
        yield HOLDER
        yield from (within(HOLDER, scope) for scope in scopes)
        if place:
            admitted_in = [label_tag(*pair) for pair in place.labels.items()] + list(
                map(member, place.profiles)
            )
            admitted_in += _memberships(place.labels, defaults, standing.policy)
            yield from (within(HOLDER, scope) for scope in admitted_in)
    elif not (is_ready(node) or standing.skipped):
        yield NOT_READY
    if is_available(node):
        yield AVAILABLE
    elif not standing.skipped:
        yield from (UNAVAILABLE, *(within(UNAVAILABLE, scope) for scope in scopes))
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


def _is_out(node: Obj, record: NodeRecord) -> bool:
    return record.holds_place or not is_available(node)


def _memberships(labels: dict[str, str], defaults: Sequence[str], policy: str | None) -> list[str]:
    return [member(policy), under(policy)] if policy else list(map(member, profiles_named(labels, defaults)))


def _under_a_policy(record: NodeRecord, policy: str) -> Iterator[str]:
    standing, chain = record.standing, record.chains.get(policy)
    yield from map(outranked, standing.outranks)
    yield from [cannot_tell(policy)] * standing.cannot_tell
    if standing.refusal:
        yield from (failed(policy), *[went_bad(policy, standing.goal)] * standing.refusal.was_applied)
    if standing.upgrade or standing.came_from:
        yield upgrading(policy) if standing.upgrade else reached(policy, standing.goal)
    if standing.done_in:
        yield done_in(policy, standing.done_in)
    if standing.has_work:
        yield has_work(policy)
        if record.holds_place and (not standing.is_requested or (chain and chain.next)):
            yield working(policy)
    drained = [visit for visit in record.visits if visit.profile == policy and visit.drained and visit.left]
    yield from (drained_in(policy, visit) for visit in drained[-1:])
