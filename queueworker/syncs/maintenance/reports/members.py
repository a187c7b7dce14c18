"""The nodes of each profile, as their own annotations describe them."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from queueworker.contract import View
from queueworker.kube.objects import NODES, Obj, name_of
from ..file.config import Config
from ..record import NodeRecord, Texts, Visit
from ..record.state import IN_MAINTENANCE, NEVER, OPERATIONAL, ProfileState

_UNTOUCHED = ProfileState(NEVER, OPERATIONAL, OPERATIONAL)


class Member(NamedTuple):
    name: str
    node: Obj
    record: NodeRecord
    entry: ProfileState
    visits: list[Visit]


def by_profile(view: View, config: Config) -> dict[str, list[Member]]:
    return view.once("members", lambda: _by_profile(view.all(NODES), config))


def _by_profile(nodes: Iterable[Obj], config: Config) -> dict[str, list[Member]]:
    found = defaultdict(list)
    for node in nodes:
        for profile, record, entry, visits in _memberships(NodeRecord.texts(node), *config.profiles_of(node)):
            found[profile].append(Member(name_of(node), node, record, entry, visits))
    return found


@lru_cache(20_000)  # A page reads the whole fleet every few seconds, and little of it has changed.
def _memberships(texts: Texts, *named: str) -> list[tuple[str, NodeRecord, ProfileState, list[Visit]]]:
    record = NodeRecord.parse(texts)
    entries, visits = record.entries, record.visits
    holding = [name for name, entry in entries.items() if entry.current == IN_MAINTENANCE]
    return [
        (name, record, entries.get(name, _UNTOUCHED), [visit for visit in visits if visit.profile == name])
        for name in {*named, *holding, *(visit.profile for visit in visits)}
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
