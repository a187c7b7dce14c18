"""The nodes of each profile, as their own annotations describe them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from queueworker.contract import View
from queueworker.kube.objects import NODES, Obj, name_of, version_of
from ..checks.rollouts import Wave
from ..file.config import Config
from ..record import NodeRecord, Visit, waves
from ..record.state import IN_MAINTENANCE, NEVER, OPERATIONAL, ProfileState

_UNTOUCHED = ProfileState(NEVER, OPERATIONAL, OPERATIONAL)


class Member(NamedTuple):
    name: str
    node: Obj
    record: NodeRecord
    entry: ProfileState
    visits: list[Visit]
    has_the_profile: bool  # Otherwise it has only visited under it, or still is in maintenance under it.
    wave: int


def by_profile(view: View, config: Config) -> dict[str, list[Member]]:
    return view.once("members", lambda: _by_profile(view.all(NODES), config))


def _by_profile(nodes: Iterable[Obj], config: Config) -> dict[str, list[Member]]:
    """A page reads the whole fleet every few seconds, and little of it has changed."""
    found, earlier, latest = defaultdict(list), config.for_reports.get("members", {}), {}
    for node in nodes:
        key = name_of(node), version_of(node)
        latest[key] = earlier[key] if key in earlier else dict(_memberships(node, config))
        for profile, member in latest[key].items():
            found[profile].append(member)
    config.for_reports["members"] = latest
    return found


def _memberships(node: Obj, config: Config) -> Iterator[tuple[str, Member]]:
    record, named = NodeRecord.read(node), config.profiles_of(node)
    entries = record.entries
    holding = [name for name, entry in entries.items() if entry.current == IN_MAINTENANCE]
    # A trigger may take a file's profile off a node that is done. A policy counts only the nodes that it has.
    former = ({visit.profile for visit in record.visits} & config.profiles.keys()) - config.policies.keys()
    for name in {*named, *holding, *former}:
        visits = [visit for visit in record.visits if visit.profile == name]
        wave = next((waves.wave_of(node, each.texts) for each in config.checks_in(name, Wave).values()), 0)
        yield (
            name,
            Member(name_of(node), node, record, entries.get(name, _UNTOUCHED), visits, name in named, wave),
        )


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
