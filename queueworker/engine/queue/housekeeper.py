"""The thread beside a consumer: it starts keys that are due, and keeps the lease of a slow job."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from redis import RedisError

from queueworker.engine.queue.keyed import KeyedQueue

_UPKEEP_EVERY = 1  # At worst, a timer is this late, if the consumer that set it has died.


class Housekeeper:
    def __init__(self, queue: KeyedQueue, consumer: str) -> None:
        self._queue = queue
        self._consumer = consumer
        self._next_look = math.inf
        self._job: str | None = None
        self._lost_job: str | None = None
        self._nudged = threading.Event()

    def look_within(self, seconds: float) -> None:
        """A job may have set a timer that is due before the next look."""
        if time.monotonic() + seconds < self._next_look:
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
        next_upkeep = time.monotonic()
        while not stopped.is_set():
            self._nudged.clear()
            self._next_look = next_timer = math.inf  # A timer that is set from here on nudges us.
            with suppress(RedisError):  # The consumer meets the same error, and reports it.
                if time.monotonic() >= next_upkeep:
                    next_upkeep = time.monotonic() + _UPKEEP_EVERY
                    next_timer = self._upkeep()
                else:
                    next_timer = self._queue.promote()
            self._next_look = min(time.monotonic() + next_timer / 1000, next_upkeep)
            self._nudged.wait(self._next_look - time.monotonic())

    def _upkeep(self) -> int:
        job = self._job
        standing = self._queue.upkeep(self._consumer, job)
        if not standing.has_lease:
            self._lost_job = job
        return standing.next_timer
