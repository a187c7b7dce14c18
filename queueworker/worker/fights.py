"""Noticing that someone keeps undoing our write.

The sign is a key that finds the same wrong values again and again, each time after its write has landed.
A value that flaps by itself is no fight, since the values found then alternate.
"""

import time
from collections.abc import Iterator
from typing import Any

import orjson
from redis import Redis

from queueworker.errors import QueueworkerError
from queueworker.formats.times import format_duration
from queueworker.kube.client import MANAGER
from queueworker.kube.events import Event
from queueworker.kube.objects import NODES, Obj, Resource, dig, digest, id_of, reference_to, uid_of
from queueworker.store.snapshots import Command
from queueworker.syncs.entries import node_entry, patch_entry
from queueworker.syncs.intents import Plan
from queueworker.syncs.view import View

ROUNDS = 5
_LANDED = "qw:landed:"
_REMEMBERED_FOR = 60  # beyond the backoff
_FIRST_BACKOFF, _LONGEST_BACKOFF = 10, 600


class Fight(QueueworkerError):
    def __init__(self, about: Obj, message: str, remaining: float, *, is_news: bool) -> None:
        super().__init__(f"{message}; backing off for {format_duration(remaining)}. Stop one of the two")
        self.retry_after = remaining
        self.warning = (
            Event(reference_to(about), "Warning", "WriteKeepsBeingUndone", message) if is_news else None
        )


def last_landed(redis: Redis, keys: list[str]) -> dict[str, Obj]:
    stored = redis.mget([_LANDED + key for key in keys])
    return {key: orjson.loads(record or "{}") for key, record in zip(keys, stored, strict=True)}


def check(key: str, plan: Plan, view: View, last: Obj) -> Command | None:
    """Raises Fight while backing off. Otherwise gives the command to run once the writes have landed."""
    writes = [(p.resource, p.target, patch_entry(key, p, p.target)) for p in plan.patches]
    writes += [(NODES, plan.node_patch.node, node_entry(key, plan.node_patch))] if plan.node_patch else []
    if not writes:
        return None
    found = digest([(uid_of(target), _without_times(entry.before)) for _, target, entry in writes])
    rounds = last["rounds"] if last.get("found") == found else 0
    if rounds >= ROUNDS and (remaining := last["at"] + _backoff(rounds) - time.time()) > 0:
        resource, target, entry = writes[0]
        manager = _manager_of(view, resource, target, entry.after)
        who = f'the field manager "{manager}"' if manager else "something"
        message = f"{who} has undone our write to {entry.object} {rounds} times in a row"
        about = view.get(NODES, key.partition("/")[2]) or target  # we may lack the right to its namespace
        raise Fight(about, message, remaining, is_news=rounds == ROUNDS)
    landed = orjson.dumps({"found": found, "rounds": rounds + 1, "at": time.time()}).decode()
    return ["SET", _LANDED + key, landed, "EX", str(_backoff(rounds + 1) + _REMEMBERED_FOR)]


def _backoff(rounds: int) -> int:
    return 0 if rounds < ROUNDS else min(_FIRST_BACKOFF << min(rounds - ROUNDS, 10), _LONGEST_BACKOFF)


def _without_times(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            k: _without_times(v) for k, v in value.items() if k not in ("lastTransitionTime", "lastUpdated")
        }
    return [_without_times(item) for item in value] if isinstance(value, list) else value


def _manager_of(view: View, resource: Resource, target: Obj, patch: Obj) -> str | None:
    """Who owns a field that we want to change. Removing a field leaves no such record."""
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
    """In the notation of managedFields."""
    if isinstance(patch, dict):
        for name, value in patch.items():
            yield from ((f"f:{name}", *rest) for rest in _paths(value, dig(current, name)))
    elif isinstance(patch, list) and all(isinstance(item, dict) and "type" in item for item in patch):
        changed = [item for item in patch if item not in (current or ())]
        yield from ((f"k:{orjson.dumps({'type': item['type']}).decode()}",) for item in changed)
    else:
        yield ()
