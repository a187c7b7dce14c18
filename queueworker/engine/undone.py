"""Noticing that someone keeps undoing our write.

The sign is a key that finds the same wrong values again and again, each time after its write has landed.
A value that flaps by itself is something else, since the values found then alternate.
"""

import time
from collections.abc import Iterator
from typing import Any

import orjson

from queueworker.contract import Key, NodePatch, Patch, Plan, View
from queueworker.contract.writes import Repeats
from queueworker.engine.store.snapshots import RedisCall
from queueworker.errors import QueueworkerError
from queueworker.formats.times import format_duration
from queueworker.kube.events import Event
from queueworker.kube.objects import MANAGER, NODES, Obj, Resource, dig, digest, id_of, reference_to, uid_of

ROUNDS = 5
_LANDED = "qw:landed:"
_REMEMBERED_FOR = 60  # This comes on top of the backoff.
_FIRST_BACKOFF, _LONGEST_BACKOFF = 10, 600
_TIMES = ("lastTransitionTime", "lastUpdated")


class KeepsBeingUndone(QueueworkerError):
    def __init__(self, about: Obj, message: str, remaining: float, *, is_news: bool) -> None:
        super().__init__(f"{message}; backing off for {format_duration(remaining)}. Stop one of the two")
        self.retry_after = remaining
        warning = Event(reference_to(about), "Warning", "WriteKeepsBeingUndone", message)
        self.warnings = (warning,) if is_news else ()


def remember(key: object, repeats: Repeats) -> RedisCall:
    seconds = _backoff(repeats.rounds) + _REMEMBERED_FOR
    return ["SET", f"{_LANDED}{key}", repeats.model_dump_json(), "EX", str(seconds)]


def check(key: Key, plan: Plan, view: View, stored: str | None) -> Repeats | None:
    """Raise while backing off. Otherwise give what to remember once the plan's patches have landed."""
    if not (patches := [p for p in (*plan.actions, plan.node_patch) if isinstance(p, Patch | NodePatch)]):
        return None
    found = digest([(uid_of(patch.target), _without_times(patch.before)) for patch in patches])
    last = Repeats.model_validate_json(stored or "{}")
    rounds = last.rounds if last.found == found else 0
    if rounds >= ROUNDS and (remaining := last.at + _backoff(rounds) - time.time()) > 0:
        first = patches[0]
        manager = _manager_of(view, getattr(first, "resource", NODES), first.target, first.body)
        who = f'the field manager "{manager}"' if manager else "something"
        message = f"{who} has undone our write to {first.change().object} {rounds} times in a row"
        about = view.get(NODES, key.node) or first.target  # We may lack the right to the target's namespace.
        raise KeepsBeingUndone(about, message, remaining, is_news=rounds == ROUNDS)
    return Repeats(found=found, rounds=rounds + 1, at=time.time())


def _backoff(rounds: int) -> int:
    return 0 if rounds < ROUNDS else min(_FIRST_BACKOFF << min(rounds - ROUNDS, 10), _LONGEST_BACKOFF)


def _without_times(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_times(inner) for name, inner in value.items() if name not in _TIMES}
    return [_without_times(item) for item in value] if isinstance(value, list) else value


def _manager_of(view: View, resource: Resource, target: Obj, patch: Obj) -> str | None:
    """Say who owns a field that we want to change. Removing a field leaves no such record."""
    records = dig(view.live(resource, id_of(target)), "metadata", "managedFields") or ()
    paths = list(_paths(patch, target))
    owners = [
        (record.get("time", ""), record["manager"])
        for record in records
        if record.get("manager") not in (None, MANAGER)
        and any(dig(record, "fieldsV1", *p) is not None for p in paths)
    ]
    return str(max(owners)[1]) if owners else None


def _paths(patch: Any, current: Any) -> Iterator[tuple[str, ...]]:
    """Give the fields that a patch changes, in the notation of managedFields."""
    if isinstance(patch, dict):
        for name, value in patch.items():
            yield from ((f"f:{name}", *rest) for rest in _paths(value, dig(current, name)))
    elif isinstance(patch, list) and all(isinstance(item, dict) and "type" in item for item in patch):
        changed = [item for item in patch if item not in (current or ())]
        yield from ((f"k:{orjson.dumps({'type': item['type']}).decode()}",) for item in changed)
    else:
        yield ()
