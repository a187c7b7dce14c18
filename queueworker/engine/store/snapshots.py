"""Trimmed copies of cluster objects, and an index over them.

Only the leading watcher changes them. Whoever writes an object leaves the result beside them
for a while, so that the next sync does not wait for the watch to catch up.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import orjson
from pydantic import BaseModel
from redis import Redis

from queueworker import logs
from queueworker.contract import Query, Selection
from queueworker.engine.store import watcher_lock
from queueworker.engine.store.connection import RUN_ID
from queueworker.kube.objects import Obj, Resource, id_of, is_newer

RedisCall = list[str]

_CURRENT_AT = "qw:current-at"
_EPOCHS = "qw:epochs"
_WRITTEN_FOR_SECONDS = "60"
_END = "\t"  # This stands between a tag and an id, and sorts before every character of either.
_CURRENT_EPOCHS = f"return {{{RUN_ID}, redis.call('HGETALL', KEYS[1])}}"

# Only the rarest tag is read, since another may be on the whole fleet.
_SELECT = r"""
local query, left_out, ids, size, rarest, least = cjson.decode(ARGV[1]), {}, {}, 0, nil, math.huge
local function under(tag, command)
  return redis.call(command, KEYS[1], '[' .. tag .. '\t', '(' .. tag .. '\t\255')
end
local function has(id, tag) return redis.call('ZSCORE', KEYS[1], tag .. '\t' .. id) end
local function matches(id)
  for _, tag in ipairs(query.having) do
    if tag ~= rarest and not has(id, tag) then return false end
  end
  return not (left_out[id] or query.lacking ~= cjson.null and has(id, query.lacking))
end
for _, id in ipairs(query.besides) do left_out[id] = true end
for _, tag in ipairs(query.having) do
  local count = under(tag, 'ZLEXCOUNT')
  if count < least then rarest, least = tag, count end
end
for _, entry in ipairs(rarest and under(rarest, 'ZRANGEBYLEX') or {}) do
  local id = string.sub(entry, #rarest + 2)
  if matches(id) then
    size = size + 1
    if query.named == cjson.null or size <= query.named then ids[size] = id end
  end
end
return {size, ids}
"""


class Epoch(BaseModel, frozen=True):
    """A complete list of one resource, and the watch that has kept it current since."""

    run: str  # This is Redis's `run_id`, so an epoch ends with a restart or a failover.
    id: str
    layout: str
    installed: bool


def current_epochs(run: str, names_and_epochs: list[str]) -> dict[str, Epoch]:
    found = zip(names_and_epochs[::2], map(Epoch.model_validate_json, names_and_epochs[1::2]), strict=True)
    return {name: epoch for name, epoch in found if epoch.run == run}


class Snapshots:
    def __init__(self, redis: Redis) -> None:
        self._redis: Any = redis
        self._current_epochs = redis.register_script(_CURRENT_EPOCHS)
        self._select = redis.register_script(_SELECT)
        self._parsed: dict[Resource, dict[str, Obj]] = {}

    def epochs(self) -> dict[str, Epoch]:
        """Give the resources that were listed whole during this run of Redis. Nothing else can be trusted."""
        return current_epochs(*self._current_epochs([_EPOCHS]))

    def installed(self, resource: Resource) -> bool:
        epoch = self._redis.hget(_EPOCHS, str(resource))
        return bool(epoch and Epoch.model_validate_json(epoch).installed)

    def get(self, resource: Resource, ids: Sequence[str]) -> list[Obj | None]:
        """Give the latest known version of each object."""
        if not ids:
            return []
        pipeline = self._redis.pipeline(transaction=False)
        pipeline.hmget(_objects(resource), ids).mget(_written(resource, id) for id in ids)
        return [latest(watched, written) for watched, written in zip(*pipeline.execute(), strict=True)]

    def watched(self, resource: Resource, ids: Sequence[str]) -> list[Obj | None]:
        """Give each object as the watcher last stored it."""
        return [latest(raw, None) for raw in self._redis.hmget(_objects(resource), ids)] if ids else []

    def scan(self, resource: Resource) -> Iterator[Obj]:
        """Give every object, possibly some of them twice."""
        return (orjson.loads(raw) for _, raw in self._redis.hscan_iter(_objects(resource), count=500))

    def all(self, resource: Resource) -> list[Obj]:
        """A page asks every few seconds, so what has not changed is not parsed again."""
        known, texts = self._parsed.get(resource, {}), self._redis.hvals(_objects(resource))
        parsed = self._parsed[resource] = {text: known.get(text) or orjson.loads(text) for text in texts}
        return list(parsed.values())

    def note_current(self) -> None:
        self._redis.eval("redis.call('SET', KEYS[1], redis.call('TIME')[1])", 1, _CURRENT_AT)

    def age(self) -> int | None:
        """Give the seconds since a watcher last vouched for the snapshots, or None if none has."""
        at, (now, _) = self._redis.pipeline().get(_CURRENT_AT).time().execute()
        return at and int(now) - int(at)

    def ids(self, resource: Resource) -> list[str]:
        return list(self._redis.hkeys(_objects(resource)))

    def find(self, resource: Resource, tag: str) -> list[str]:
        entries = self._redis.zrangebylex(_index(resource), *_range(tag + _END))
        return [entry.rpartition(_END)[2] for entry in entries]

    def count(self, resource: Resource, tag: str | None = None, besides: Collection[str] = ()) -> int:
        """`besides` are ids that are not to be counted."""
        pipeline = self._redis.pipeline(transaction=bool(besides))
        if tag is None:
            pipeline.hlen(_objects(resource))
            for id in besides:
                pipeline.hexists(_objects(resource), id)
        else:
            pipeline.zlexcount(_index(resource), *_range(tag + _END))
            for id in besides:
                pipeline.zlexcount(_index(resource), *[f"[{tag}{_END}{id}"] * 2)
        total, *left_out = pipeline.execute()
        return int(total - sum(left_out))

    def select(self, resource: Resource, query: Query) -> Selection:
        return Selection(*self._select([_index(resource)], [orjson.dumps(query._asdict(), default=list)]))

    def tags(self, resource: Resource, prefix: str) -> Iterator[str]:
        """Give each distinct tag with a prefix, at one request per tag."""
        start, stop = _range(prefix)
        while entries := self._redis.zrangebylex(_index(resource), start, stop, 0, 1):
            tag = entries[0].rpartition(_END)[0]
            yield tag
            start = _range(tag + _END)[1]

    def stored_resources(self) -> list[str]:
        return list(self._redis.hkeys(_EPOCHS))

    def forget_written(self, resource: Resource) -> None:
        """A new list is at least as recent as these, and after an etcd restore their versions mislead."""
        if keys := list(self._redis.scan_iter(_written(resource, "*"), count=5000)):
            self._redis.unlink(*keys)

    def distrust(self, why: str) -> None:
        """After an etcd restore, end every epoch and the watcher's term, so that all syncs wait."""
        logs.warning("snapshots-dropped", cause=why)
        self._redis.pipeline().set(watcher_lock.RESTORED, why).delete(_EPOCHS, watcher_lock.KEY).execute()

    def note_written(self, resource: Resource, obj: Obj) -> None:
        self._redis.execute_command(*written(resource, obj))


# Changes are given as Redis calls, so that they can commit together with the keys they cause.


def written(resource: Resource, obj: Obj) -> RedisCall:
    return ["SET", _written(resource, id_of(obj)), orjson.dumps(obj).decode(), "EX", _WRITTEN_FOR_SECONDS]


def put(resource: Resource, id: str, obj: Obj) -> RedisCall:
    return ["HSET", _objects(resource), id, orjson.dumps(obj).decode()]


def remove(resource: Resource, id: str) -> list[RedisCall]:
    return [["HDEL", _objects(resource), id], ["DEL", _written(resource, id)]]


def retag(resource: Resource, id: str, gone: set[str], new: set[str]) -> Iterator[RedisCall]:
    for entries in _in_chunks([tag + _END + id for tag in gone]):
        yield ["ZREM", _index(resource), *entries]
    for entries in _in_chunks([part for tag in new for part in ("0", tag + _END + id)]):
        yield ["ZADD", _index(resource), *entries]


def _in_chunks(arguments: list[str]) -> Iterator[list[str]]:
    """Lua cannot pass more than about 8,000 arguments, and would fail with half of a change made."""
    return (arguments[start : start + 1000] for start in range(0, len(arguments), 1000))


def wipe(resource: Resource | str) -> list[RedisCall]:
    return [["HDEL", _EPOCHS, str(resource)], ["UNLINK", _objects(resource), _index(resource)]]


def start_epoch(resource: Resource, epoch: Epoch) -> RedisCall:
    return ["HSET", _EPOCHS, str(resource), epoch.model_dump_json()]


def latest(watched: str | None, written: str | None) -> Obj | None:
    if watched is None:
        return None
    obj: Obj = orjson.loads(watched)
    other: Obj | None = orjson.loads(written) if written else None
    return other if other and is_newer(other, obj) else obj


def _range(prefix: str) -> tuple[bytes, bytes]:
    return b"[" + prefix.encode(), b"(" + prefix.encode() + b"\xff"


def _objects(resource: Resource | str) -> str:
    return f"qw:objects:{resource}"


def _index(resource: Resource | str) -> str:
    return f"qw:index:{resource}"


def _written(resource: Resource, id: str) -> str:
    return f"qw:written:{resource}:{id}"
