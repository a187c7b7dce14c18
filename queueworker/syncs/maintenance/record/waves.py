"""Which wave a node is in.

Watchers do not read the maintenance file. So a node that needs maintenance is given a copy of its profiles'
orders, from which its tags follow, and a wave can be counted without reading the fleet.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from queueworker.formats.selectors import Selector
from queueworker.kube.objects import Obj, annotations_of, digest, labels_of
from queueworker.syncs.maintenance.record.state import OPERATIONAL, ProfileState
from queueworker.syncs.maintenance.record.visits import visits_of

WAVES = "queueworker.dev/waves.v1"
_END_OF_TIME = 10**15  # Times are counted down from this many milliseconds, so that the latest sorts first.

Order = Sequence[str]
ORDERS = TypeAdapter(dict[str, list[list[Annotated[str, Field(max_length=2000)]]]])

_selector = lru_cache(256)(Selector)


def wave_of(node: Obj, order: Order) -> int:
    labels = labels_of(node)
    for number, text in enumerate(order):
        if _selector(text).matches(labels):
            return number
    return len(order)


def stamp(profile: str, orders: Sequence[Order] | None = None) -> str:
    """This tags busy nodes by the orders that they carry. Without any, it is a prefix."""
    return f"orders:{profile!r}:" + ("" if orders is None else f"[{','.join(map(digest, orders))}]")


def busy(profile: str, order: Order, wave: int) -> str:
    return f"wave:{profile!r}:{digest(order)}:{wave}"


def left(profile: str, order: Order, wave: int, at: datetime | None = None) -> str:
    """Without a time, this is a prefix."""
    return f"left-{busy(profile, order, wave)}:" + (
        f"{_END_OF_TIME - int(at.timestamp() * 1000):016}" if at else ""
    )


def seconds_since_left(tag: str, now: datetime) -> float:
    return now.timestamp() - (_END_OF_TIME - int(tag.rpartition(":")[2])) / 1000


def tags_of(node: Obj, entries: Mapping[str, ProfileState]) -> Iterator[str]:
    carried = _orders_on(node) if WAVES in annotations_of(node) else {}
    for profile, entry in entries.items():
        if entry.current != OPERATIONAL:
            yield stamp(profile, orders := carried.get(profile, []))
            yield from (busy(profile, order, wave_of(node, order)) for order in orders)
    for visit in visits_of(node) if carried else ():
        orders = carried.get(visit.profile, []) if visit.left else []
        yield from (left(visit.profile, order, wave_of(node, order), visit.left) for order in orders)


def _orders_on(node: Obj) -> dict[str, list[list[str]]]:
    try:
        carried = ORDERS.validate_json(annotations_of(node)[WAVES])
        for text in (text for orders in carried.values() for order in orders for text in order):
            _selector(text)
    except (ValidationError, ValueError):
        return {}
    return carried
