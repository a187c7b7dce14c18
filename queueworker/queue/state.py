"""A consistent look at one queue, for people and metrics."""

from dataclasses import dataclass

import orjson

from queueworker.kube.objects import Obj
from queueworker.queue.keyed import KeyedQueue


@dataclass(frozen=True)
class QueueState:
    waiting: dict[str, float]  # key -> seconds waited, the longest first
    running: dict[str, str]  # key -> job id
    writing: set[str]  # keys whose Node write is with the writer
    delayed: dict[str, float]  # key -> seconds until due
    failing: dict[str, Obj]  # key -> error, attempts, job, seconds
    counts: dict[str, int]

    @property
    def oldest_wait(self) -> float:
        return max(self.waiting.values(), default=0)


def read_state(queue: KeyedQueue) -> QueueState:
    prefix = f"qw:{queue.name}:"
    pipeline = queue.script.redis.pipeline()
    for part in ("since", "delayed"):
        pipeline.zrange(prefix + part, 0, -1, withscores=True)
    for part in ("owner", "failures", "counts"):
        pipeline.hgetall(prefix + part)
    since, delayed, owners, failures, counts, jobs = pipeline.hkeys(prefix + "batches").execute()
    now = queue.script.now()
    waiting = {key.decode(): max(now - time / 1000, 0) for key, time in since}
    started = {key.decode(): owner for key, owner in owners.items() if key.decode() not in waiting}
    failing = {key.decode(): orjson.loads(failure) for key, failure in sorted(failures.items())}
    for failure in failing.values():
        failure["seconds"] = now - failure.pop("since") / 1000
    return QueueState(
        waiting=waiting,
        running={key: owner.decode() for key, owner in started.items() if owner in jobs},
        writing={key for key, owner in started.items() if owner not in jobs},
        delayed={key.decode(): max(time / 1000 - now, 0) for key, time in delayed},
        failing=failing,
        counts=dict.fromkeys(("adds", "deduplicated", "retries", "runs"), 0)
        | {name.decode(): int(count) for name, count in counts.items()},
    )
