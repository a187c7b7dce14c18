"""The nodes of each profile, as their own annotations describe them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from queueworker.contract.view import View
from queueworker.kube.objects import NODES, Obj, annotations_of, labels_of, name_of
from queueworker.syncs.maintenance.record import places
from queueworker.syncs.maintenance.record.state import (
    DATA,
    IN_MAINTENANCE,
    NEVER,
    OPERATIONAL,
    PROFILE_LABEL,
    ProfileState,
    profiles_of,
)
from queueworker.syncs.maintenance.record.visits import VISITS, Visit, visits_of

_RECORDS = (DATA, places.PLACE, VISITS)
_UNTOUCHED = ProfileState(NEVER, OPERATIONAL, OPERATIONAL)


class Member(NamedTuple):
    name: str
    node: Obj
    entry: ProfileState
    visits: list[Visit]


def by_profile(view: View, defaults: Sequence[str]) -> dict[str, list[Member]]:
    return view.once("members", lambda: _by_profile(view.all(NODES), tuple(defaults)))


def _by_profile(nodes: Iterable[Obj], defaults: tuple[str, ...]) -> dict[str, list[Member]]:
    found = defaultdict(list)
    for node in nodes:
        label, records = labels_of(node).get(PROFILE_LABEL), map(annotations_of(node).get, _RECORDS)
        for profile, entry, visits in _memberships(defaults, label, *records):
            found[profile].append(Member(name_of(node), node, entry, visits))
    return found


@lru_cache(20_000)  # A page reads the whole fleet every few seconds, and little of it has changed.
def _memberships(
    defaults: tuple[str, ...], label: str | None, *records: str | None
) -> list[tuple[str, ProfileState, list[Visit]]]:
    annotations = {key: text for key, text in zip(_RECORDS, records, strict=True) if text is not None}
    node = {"metadata": {"labels": {PROFILE_LABEL: label}, "annotations": annotations}}
    entries, visits = places.entries_of(node) or {}, visits_of(node)
    holding = [name for name, entry in entries.items() if entry.current == IN_MAINTENANCE]
    return [
        (name, entries.get(name, _UNTOUCHED), [visit for visit in visits if visit.profile == name])
        for name in {*profiles_of(node, defaults), *holding, *(visit.profile for visit in visits)}
    ]


def beginning(members: list[Member], now: datetime) -> datetime | None:
    """Give the start of the last unbroken stretch in which some node was waiting or in maintenance."""
    spans = [(visit.left or now, visit.due) for member in members for visit in member.visits]
    spans += [(now, member.entry.since) for member in members if member.entry.current != OPERATIONAL]
    began = None
    for end, start in sorted(spans, reverse=True):
        if began and end < began:
            break
        began = min(start, began or start)
    return began
