"""Which wave a node is in, and the index tags by which a wave is counted.

Watchers do not read the maintenance file. So a node that needs maintenance is given a copy of its profiles'
wave selectors, from which its tags follow, and a wave can be counted without reading the fleet.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache

from queueworker.formats.selectors import Selector
from queueworker.kube.objects import Obj, digest, labels_of
from .node_record import LAST as LAST
from .node_record import NodeRecord
from .parts import Visit
from .state import OPERATIONAL

_END_OF_TIME = 10**15  # Times are counted down from this many milliseconds, so that the latest sorts first.

Waves = Sequence[str]  # The selector of each wave. The nodes that match none make one more wave.

_selector = lru_cache(256)(Selector)


def wave_of(node: Obj, waves: Waves) -> int:
    labels = labels_of(node)
    for number, text in enumerate(waves):
        if _selector(text.removeprefix(LAST)).matches(labels):
            return count(waves) - 1 if text.startswith(LAST) else number
    return sum(not text.startswith(LAST) for text in waves)


def count(waves: Waves) -> int:
    last = sum(text.startswith(LAST) for text in waves)
    return len(waves) - last + 1 + bool(last)


def carrying(profile: str, copies: Sequence[Waves] | None = None) -> str:
    """This tags busy nodes by the copies that they carry. Without any, it is the prefix of such tags."""
    return f"orders:{profile!r}:" + ("" if copies is None else f"[{','.join(map(digest, copies))}]")


def busy(profile: str, waves: Waves, number: int) -> str:
    """This tags the nodes of a wave that wait, or are in maintenance."""
    return f"wave:{profile!r}:{digest(waves)}:{number}"


def left(profile: str, waves: Waves, number: int, at: datetime | None = None) -> str:
    """This tags a node by when it left maintenance. Without a time, it is the prefix of such tags."""
    return f"left-{busy(profile, waves, number)}:{countdown(at) if at else ''}"


def countdown(at: datetime) -> str:
    return f"{_END_OF_TIME - int(at.timestamp() * 1000):016}"


def seconds_since_left(tag: str, now: datetime) -> float:
    return now.timestamp() - (_END_OF_TIME - int(tag.rpartition(":")[2])) / 1000


def holds_no_soak(visit: Visit) -> bool:
    """Nothing was done to the node. Of a visit that is no longer the latest, that is not known."""
    return bool(visit.cause and not visit.has_acted)


def tags_of(node: Obj, record: NodeRecord) -> Iterator[str]:
    carried, standing = record.waves or {}, record.standing
    # Under a policy, a node that is only requested holds no wave, and one that was given up goes last.
    holds_none = standing.policy and (record.has_given_up or not standing.has_work)
    for profile, entry in record.entries.items():
        if entry.current != OPERATIONAL and not holds_none:
            yield carrying(profile, copies := carried.get(profile, []))
            yield from (busy(profile, waves, wave_of(node, waves)) for waves in copies)
    for visit in record.visits:
        copies = (
            carried.get(visit.profile, [])
            if visit.left and not (standing.policy and holds_no_soak(visit))
            else []
        )
        yield from (left(visit.profile, waves, wave_of(node, waves), visit.left) for waves in copies)
