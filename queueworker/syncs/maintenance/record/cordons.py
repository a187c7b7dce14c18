"""Whose cordon it is, and which chains of triggers are waiting. Our own annotations on the Node say so."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from queueworker.kube.objects import Obj, annotations_of, dig
from queueworker.syncs.maintenance.record.state import OPERATIONAL, REQUIRED, CorruptState, checked_time

CORDON = "queueworker.dev/cordon.v1"
CHAINS = "queueworker.dev/drains.v1"
DRAINED = "queueworker.dev/drained.v1"  # This names the trigger whose drain has emptied the node.
SPOILED = "!"  # This goes before the name once someone has uncordoned the node, since pods may be back.
OURS, THEIRS = "queueworker", "other"


@dataclass(frozen=True)
class Chain:
    """A chain of triggers that has stopped to wait, at a drain or at an action on the node."""

    triggers: Annotated[list[str], Field(min_length=1)]  # The first is the one that it waits for.
    started: Annotated[str, AfterValidator(checked_time)]
    during: str  # This is the profile's Transition. Once that changes, the record is void.
    # The state to move to afterwards, or None if the drain is part of entering this one.
    # It is never in-maintenance, because only an admission leads there.
    next: Annotated[str, Field(pattern=f"^({OPERATIONAL}|{REQUIRED})$")] | None = None
    agent: str | None = None  # Only the NodeAgent with this UID gets the order, as only it records the start.
    failed: str | None = None  # This says why the action failed.


_CHAINS = TypeAdapter(dict[str, Chain])


def is_cordoned(node: Obj) -> bool:
    return bool(dig(node, "spec", "unschedulable"))


def is_ours(node: Obj) -> bool:
    return is_cordoned(node) and annotations_of(node).get(CORDON) == OURS


def is_drained(node: Obj) -> bool:
    return is_cordoned(node) and not annotations_of(node).get(DRAINED, SPOILED).startswith(SPOILED)


def spoiled_drain(node: Obj) -> str | None:
    """Give the trigger of a drain that had finished when someone uncordoned the node."""
    mark = annotations_of(node).get(DRAINED, "")
    return mark.removeprefix(SPOILED) if mark.startswith(SPOILED) else None


def cordon(node: Obj) -> None:
    if is_cordoned(node):
        node["metadata"]["annotations"].setdefault(CORDON, OURS)  # An unmarked one is upstream's.
    elif CHAINS not in annotations_of(node):  # An uncordon during a drain stands.
        node["spec"]["unschedulable"] = True
        node["metadata"]["annotations"][CORDON] = OURS


def uncordon(node: Obj) -> None:
    if CHAINS not in annotations_of(node) and annotations_of(node).get(CORDON) != THEIRS:
        node["spec"].pop("unschedulable", None)
        node["metadata"]["annotations"].pop(DRAINED, None)


def note_foreign_cordon(node: Obj) -> None:
    if is_cordoned(node):
        node["metadata"]["annotations"].setdefault(CORDON, THEIRS)


def reset_mark_if_uncordoned(node: Obj, *, could_be_inherited: bool) -> None:
    """Where an unmarked cordon would pass for upstream's, say in advance that the next one is not ours."""
    if not is_cordoned(node) and CHAINS not in annotations_of(node):
        node["metadata"]["annotations"].pop(CORDON, None)
        node["metadata"]["annotations"] |= {CORDON: THEIRS} if could_be_inherited else {}


def chains_of(node: Obj) -> dict[str, Chain]:
    """By profile."""
    try:
        return _CHAINS.validate_json(annotations_of(node)[CHAINS]) if CHAINS in annotations_of(node) else {}
    except ValidationError as error:
        raise CorruptState(f"its companion {CHAINS} is not as we wrote it") from error


def set_chain(node: Obj, profile: str, chain: Chain | None) -> None:
    chains = {name: each for name, each in sorted((chains_of(node) | {profile: chain}).items()) if each}
    if chains:
        node["metadata"]["annotations"][CHAINS] = _CHAINS.dump_json(chains, exclude_none=True).decode()
    else:
        node["metadata"]["annotations"].pop(CHAINS, None)
