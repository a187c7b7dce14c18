"""A consistent look at one queue, for people and metrics."""

from dataclasses import dataclass

import orjson

from queueworker.engine.queue.keyed import KeyedQueue
from queueworker.kube.objects import Obj

_PROMOTED_WITHIN = 2


@dataclass(frozen=True)
class QueueState:
    waiting: dict[str, float]  # These have waited that many seconds. The longest comes first.
    running: dict[str, str]  # These are in that job.
    writing: set[str]  # The Node writes of these are with the writer.
    delayed: dict[str, float]  # These are due in that many seconds.
    failing: dict[str, Obj]  # Each has its error, attempts, job and seconds.
    held: dict[str, Obj]  # The runs of these get nowhere. Each has its reason and seconds.
    overdue: dict[str, float]  # These are running or delayed, and were due that many seconds ago.
    counts: dict[str, int]
    lost: set[str]  # The process that ran these has died, so they wait again.

    @property
    def oldest_wait(self) -> float:
        return max(self.waiting.values(), default=0)

    def keys_by_state(self) -> dict[str, list[str]]:
        """A failing key is also in one of the other states."""
        running = sorted({*self.running, *self.writing})
        return {
            "waiting": [*self.waiting],
            "running": running,
            "delayed": [*self.delayed],
            "failing": [*self.failing],
        }

    @property
    def all_keys(self) -> set[str]:
        return {key for keys in self.keys_by_state().values() for key in keys}

    def stalled(self, after: float) -> dict[str, str]:
        """Give the keys that have been due for longer than that without advancing, each with the cause."""
        ages = self.overdue | self.waiting
        causes = {key: "nothing has run it to its end" for key, age in ages.items() if age > after}
        causes |= {key: held["reason"] for key, held in self.held.items() if held["seconds"] > after}
        return causes | {key: "it keeps failing" for key, f in self.failing.items() if f["seconds"] > after}


def read_queue(queue: KeyedQueue) -> QueueState:
    pipeline = queue.script.redis.pipeline()
    for part in ("since", "delayed", "leases"):
        pipeline.zrange(f"qw:{queue.name}:{part}", 0, -1, withscores=True)
    for part in ("owner", "failures", "counts", "held", "batches"):
        pipeline.hgetall(f"qw:{queue.name}:{part}")
    since, delayed, leases, owners, failures, counts, holds, jobs = pipeline.execute()
    now = queue.script.now()
    waiting = {key: max(now - time / 1000, 0) for key, time in since}
    failing = {key: orjson.loads(failure) for key, failure in sorted(failures.items())}
    queued = {*waiting, *dict(delayed), *owners}
    held = {key: orjson.loads(hold) for key, hold in holds.items() if key in queued}
    for record in (*failing.values(), *held.values()):
        record["seconds"] = now - record.pop("since") / 1000
    due_at = {key: time for key, time in delayed if key not in owners}
    for job in map(orjson.loads, jobs.values()):
        due_at |= job.get("claimed") or {}
    # Only a consumer moves these to the waiting keys, and none may be running.
    lapsed = {job for job, until in leases if until / 1000 < now}
    lost = {key for key, owner in owners.items() if owner in lapsed and key in due_at}
    late = {key for key, time in delayed if key not in owners and time / 1000 + _PROMOTED_WITHIN < now}
    if late or lost:
        waiting = {key: now - due_at[key] / 1000 for key in late | lost} | waiting
        waiting = dict(sorted(waiting.items(), key=lambda each: -each[1]))
    started = {key: owner for key, owner in owners.items() if key not in waiting}
    return QueueState(
        lost=lost,
        waiting=waiting,
        running={key: owner for key, owner in started.items() if owner in jobs},
        writing={key for key, owner in started.items() if owner not in jobs},
        delayed={key: max(time / 1000 - now, 0) for key, time in delayed if key not in late},
        failing=failing,
        held=held,
        overdue={key: now - time / 1000 for key, time in due_at.items()},
        counts={name: int(counts.get(name, 0)) for name in ("adds", "deduplicated", "retries", "runs")},
    )
