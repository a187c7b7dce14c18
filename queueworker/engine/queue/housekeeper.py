"""The thread beside a consumer: it starts keys that are due, and keeps the lease of a slow job."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from redis import RedisError

from queueworker.engine.queue.keyed import NODE_WRITES, KeyedQueue

_LOOK_EVERY = 0.25  # At worst, a timer that another process set is this late.
_UPKEEP_EVERY = 1


class Housekeeper:
    def __init__(self, queue: KeyedQueue, consumer: str) -> None:
        self._queue = queue
        self._consumer = consumer
        # The writer sets all the timers of its queue itself.
        self._look_every = _UPKEEP_EVERY if queue.name == NODE_WRITES else _LOOK_EVERY
        self._job: str | None = None
        self._lost_job: str | None = None
        self._nudged = threading.Event()

    def look_now(self) -> None:
        """A timer was just set that may be due before the next look."""
        self._nudged.set()

    @property
    def lost(self) -> bool:
        """The job in hand outlived its lease, so its keys may be running elsewhere."""
        return self._job is not None and self._job == self._lost_job

    @contextmanager
    def holding(self, job_id: str) -> Iterator[None]:
        self._job = job_id
        try:
            yield
        finally:
            self._job = None

    def run(self, stopped: threading.Event) -> None:
        upkept = float("-inf")
        while not stopped.is_set():
            due = None
            with suppress(RedisError):  # The consumer meets the same error, and reports it.
                if time.monotonic() - upkept >= _UPKEEP_EVERY:
                    upkept, job = time.monotonic(), self._job
                    if not self._queue.upkeep(self._consumer, job):
                        self._lost_job = job
                due = self._queue.promote()
            if self._nudged.wait(self._look_every if due is None else min(due, self._look_every)):
                self._nudged.clear()
