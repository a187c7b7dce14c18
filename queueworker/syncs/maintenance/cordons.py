"""Whose cordon it is, and which drains are under way. Both are annotations of our own on the Node."""

from dataclasses import asdict, dataclass

import orjson

from queueworker.kube.objects import Obj, annotations_of, dig, json_annotation
from queueworker.syncs.maintenance.state import CorruptState, parse_time

CORDON = "queueworker.dev/cordon.v1"
DRAINS = "queueworker.dev/drains.v1"
OURS, THEIRS = "queueworker", "other"


@dataclass(frozen=True)
class Drain:
    """A chain of triggers that has stopped at a drain."""

    triggers: list[str]  # the drain, and what follows it
    started: str
    during: str  # the profile's Transition: once that changes, this record is void
    next: str | None = None  # the state to move to afterwards; None if it is part of entering this one


def is_cordoned(node: Obj) -> bool:
    return bool(dig(node, "spec", "unschedulable"))


def cordon(node: Obj) -> None:
    if is_cordoned(node):
        node["metadata"]["annotations"].setdefault(CORDON, OURS)  # unmarked ones are inherited from upstream
    elif DRAINS not in annotations_of(node):  # or else someone uncordoned it mid-drain, and that stands
        node["spec"]["unschedulable"] = True
        node["metadata"]["annotations"][CORDON] = OURS


def uncordon(node: Obj) -> None:
    if DRAINS not in annotations_of(node) and annotations_of(node).get(CORDON, OURS) == OURS:
        node["spec"].pop("unschedulable", None)


def note_foreign_cordon(node: Obj) -> None:
    if is_cordoned(node):
        node["metadata"]["annotations"].setdefault(CORDON, THEIRS)


def reset_mark_if_uncordoned(node: Obj, *, could_be_inherited: bool) -> None:
    """Where an unmarked cordon would pass for upstream's, say in advance that the next one is not ours."""
    if not is_cordoned(node) and DRAINS not in annotations_of(node):
        node["metadata"]["annotations"].pop(CORDON, None)
        node["metadata"]["annotations"] |= {CORDON: THEIRS} if could_be_inherited else {}


def drains_of(node: Obj) -> dict[str, Drain]:
    """By profile."""
    if DRAINS not in annotations_of(node):
        return {}
    try:
        drains = {name: Drain(**drain) for name, drain in json_annotation(node, DRAINS).items()}  # type: ignore[union-attr]
        if all(drain.triggers and parse_time(drain.started).tzinfo for drain in drains.values()):
            return drains
    except (AttributeError, TypeError, ValueError):
        pass
    raise CorruptState(f"its companion {DRAINS} is not as we wrote it")


def set_drain(node: Obj, profile: str, drain: Drain | None) -> None:
    drains = {name: asdict(d) for name, d in sorted((drains_of(node) | {profile: drain}).items()) if d}
    if drains:
        node["metadata"]["annotations"][DRAINS] = orjson.dumps(drains).decode()
    else:
        node["metadata"]["annotations"].pop(DRAINS, None)
