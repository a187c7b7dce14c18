"""A queue in which a key waits at most once, and runs in one place at a time.

lua/keys.lua and lua/jobs.lua hold the rules.
"""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import orjson

from queueworker.contract import Failure, Waiter, with_wildcards
from queueworker.engine.queue.outcomes import Result, topic_of
from queueworker.engine.queue.script import RQ_PREFIX, Script, millis
from queueworker.engine.store import watcher_lock
from queueworker.engine.store.snapshots import RedisCall
from queueworker.engine.store.watcher_lock import Term

SYNC = "sync"
NODE_WRITES = "node-writes"

Priority = Literal["event", "resync"]


class Claim(NamedTuple):
    """A job in the hands of one consumer. It has no keys if this queue did not hand it out."""

    id: str
    keys: Sequence[str] = ()
    waited: Sequence[int] = ()  # Each key has waited this many milliseconds.
    reads: Any = None  # lua/reads.lua says what these are for each queue.


class Standing(NamedTuple):
    has_lease: bool  # Otherwise the keys of the consumer's job may be running elsewhere.
    next_timer: int  # No key of either queue falls due for this many milliseconds.


class Wakeups(NamedTuple):
    events: Iterable[str] = ()
    resyncs: Iterable[str] = ()
    tags: Iterable[str] = ()  # An object has gained or lost these, which wakes their waiters.


class KeyedQueue:
    def __init__(self, name: str, script: Script) -> None:
        self.name = name
        self.script = script

    def add(self, keys: Iterable[str], priority: Priority = "event", delay: float | None = None) -> None:
        self.script("add", q=self.name, keys=list(keys), priority=priority, delay=millis(delay))

    def feed(self, term: Term, calls: list[RedisCall], wakeups: Wakeups) -> bool:
        """Change the snapshots and add the keys that this causes in one step, unless the term is over."""
        fence = {"key": watcher_lock.KEY, "token": term.token}
        changed = dict.fromkeys(with_wildcards(wakeups.tags), True)
        arguments = {"fence": fence, "calls": calls, "changed": changed or None}
        keys = {"events": list(wakeups.events), "keys": list(wakeups.resyncs), "priority": "resync"}
        return bool(self.script("add", q=self.name, **keys, **arguments))

    def requeue(self, keys: Iterable[str]) -> None:
        """Add keys and reset their backoff."""
        self.script("requeue", q=self.name, keys=list(keys))

    def runs(self) -> int:
        return int(self.script.redis.hget(f"qw:{self.name}:counts", "runs") or 0)

    def last_failure(self, key: object) -> Failure | None:
        found = orjson.loads(self.script.redis.hget(f"qw:{self.name}:failures", str(key)) or "null")
        return Failure(found["error"], found.get("status")) if found else None

    def is_first(self, key: object, waiter: Waiter) -> bool:
        return bool(self.script("first_in", topic=topic_of(waiter)) == str(key))

    def claim(self, consumer: str, wait: float, **for_reads: str) -> Claim | None:
        """Take the next job, as rq's own workers do: through the list of popped jobs."""
        queued = f"{RQ_PREFIX}:queue:{self.name}"
        pop = ("BLMOVE", queued, f"{queued}:intermediate", "LEFT", "RIGHT", wait)
        claimed = self.script.after(pop, "claim", q=self.name, consumer=consumer, **for_reads)
        return Claim(*claimed) if claimed else None

    def finish(self, consumer: str, job_id: str, results: Sequence[Result], seconds: float = 0) -> Standing:
        """If the job's lease was lost, the results are lost with it."""
        summary = {r.key: "proposed a write" if r.proposal else r.outcome.kind for r in results}
        has_finished_any = set(summary.values()) - {"failed"}  # Otherwise rq must not list it as finished.
        shown = b64encode(orjson.dumps(summary)).decode() if has_finished_any else None
        job = {"id": job_id, "consumer": consumer, "seconds": seconds, "result": shown}
        return Standing(*self.script("finish", q=self.name, outcomes=[r.for_lua() for r in results], **job))

    def dissolve(self, job_id: str, keys: Sequence[str]) -> None:
        """Add the keys of a job that was requeued by hand, and delete it."""
        self.script("dissolve", q=self.name, id=job_id, keys=keys)

    def upkeep(self, consumer: str, job_id: str | None) -> Standing:
        """Renew this consumer's lease, recover those of the dead, and start the keys that are due."""
        return Standing(*self.script("upkeep", q=self.name, consumer=consumer, id=job_id))

    def promote(self) -> int:
        """Only start the keys that are due, and give the milliseconds until the next one."""
        return int(self.script("promote"))
