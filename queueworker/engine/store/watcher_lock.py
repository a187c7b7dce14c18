"""The right to change the snapshots, held by one watcher at a time.

It lives in Redis, not in a Lease, so that each change can check it atomically, and so that
an emptied or restarted Redis ends the term and makes the watcher list again.
"""

from dataclasses import dataclass
from uuid import uuid4

from redis import Redis

from queueworker.engine.store.connection import RUN_ID

KEY = "qw:feeder"
RESTORED = "qw:restored"  # While this tells of an etcd restore, no watcher may lead.
_TTL = 8

_ACQUIRE = f"""
local run, held = {RUN_ID}, redis.call('GET', KEYS[1])
if redis.call('EXISTS', KEYS[2]) == 1 then return false end
if held and string.sub(held, 1, #run) == run then return false end
redis.call('SET', KEYS[1], run .. ' ' .. ARGV[1], 'EX', {_TTL})
return run
"""
_EXTEND = f"""
local run = {RUN_ID}
if redis.call('GET', KEYS[1]) ~= run .. ' ' .. ARGV[1] then return 0 end
return redis.call('EXPIRE', KEYS[1], ARGV[2])
"""


@dataclass(frozen=True)
class Term:
    redis: Redis
    run: str
    id: str

    @property
    def token(self) -> str:
        return f"{self.run} {self.id}"

    def renew(self) -> bool:
        return bool(self.redis.eval(_EXTEND, 1, KEY, self.id, _TTL))

    def release(self) -> None:
        self.redis.eval(_EXTEND, 1, KEY, self.id, 0)


def acquire(redis: Redis) -> Term | None:
    id = uuid4().hex
    run = redis.eval(_ACQUIRE, 2, KEY, RESTORED, id)
    return Term(redis, run, id) if isinstance(run, str) else None
