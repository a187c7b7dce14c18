"""An rq worker for a keyed queue. It does not fork, and can serve again after any Redis error."""

import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing, suppress

from redis import Redis, RedisError
from rq import Queue, SimpleWorker
from rq.serializers import JSONSerializer
from rq.worker import WorkerStatus

from queueworker import logs
from queueworker.engine.queue.housekeeper import Housekeeper
from queueworker.engine.queue.jobs import KeyJob
from queueworker.engine.queue.keyed import Claim, KeyedQueue
from queueworker.engine.queue.outcomes import Result
from queueworker.logs import describe
from queueworker.metrics import Metrics, queue_labels

# A handler runs keys in order. When `in_time()` turns false it stops, and the rest go back to the queue.
Handler = Callable[[Claim, Callable[[], bool]], Generator[Result, None, None]]

TIME_SLICE = 0.25  # A backlog may keep a consumer from a fresh event for this long.
_POLL = 0.5
_CHECK_IN_EVERY = 3
_LISTED_FOR = 15  # rq's tools show a consumer that died while idle for this long.


class Consumer(SimpleWorker):
    """rq registers it and files the jobs that it refuses. The rest of rq's bookkeeping is in lua/rq.lua."""

    connection_timeout = 5  # rq would raise the socket timeout to minutes.

    def __init__(
        self, name: str, redis: Redis, keyed: KeyedQueue, handle: Handler, metrics: Metrics, **for_reads: str
    ) -> None:
        self._queue = Queue(keyed.name, redis, job_class=KeyJob, serializer=JSONSerializer)
        super().__init__(self._queue, name, connection=redis, job_class=KeyJob, serializer=JSONSerializer)
        self._keyed, self._handle, self._for_reads = keyed, handle, for_reads
        labels = queue_labels(keyed.name)
        self._waited, self._worked = metrics.waited.labels(**labels), metrics.worked.labels(**labels)
        self._housekeeper = Housekeeper(keyed, name)
        self._checked_in = float("-inf")

    def serve(self, keep_going: Callable[[], bool], on_contact: Callable[[], None]) -> None:
        """Run jobs for as long as asked. The job in hand is always finished."""
        self._checked_in = float("-inf")
        stopped = threading.Event()
        threading.Thread(target=self._housekeeper.run, args=[stopped], daemon=True).start()
        try:
            while keep_going():
                self._check_in()
                claim = self._keyed.claim(self.name, _POLL, **self._for_reads)
                if claim and claim.keys:
                    with self._housekeeper.holding(claim.id):
                        self._run(claim, keep_going)
                elif claim:
                    self._take_stray(claim.id)
                on_contact()
        finally:
            stopped.set()
            with suppress(RedisError):
                self.register_death()  # type: ignore[no-untyped-call]

    def _check_in(self) -> None:
        if time.monotonic() - self._checked_in < _CHECK_IN_EVERY:
            return
        birth, death = self.connection.hmget(self.key, ["birth", "death"])
        if not birth or death:  # This consumer is new, or Redis has forgotten it.
            self.connection.delete(self.key)
            self.register_birth()  # type: ignore[no-untyped-call]
            self.set_state(WorkerStatus.IDLE)
        self.heartbeat(_LISTED_FOR)
        self._checked_in = time.monotonic()

    def _run(self, claim: Claim, keep_going: Callable[[], bool]) -> None:
        results: list[Result] = []
        waited = dict(zip(claim.keys, claim.waited, strict=True))
        started = lap = time.monotonic()

        def in_time() -> bool:
            return time.monotonic() - started < TIME_SLICE and not self._housekeeper.lost and keep_going()

        try:
            with closing(self._handle(claim, in_time)) as handled:
                for result in handled:
                    results.append(result)
                    self._waited.observe(waited[result.key] / 1000 + lap - started)
                    self._worked.observe(time.monotonic() - lap)
                    lap = time.monotonic()
            standing = self._keyed.finish(self.name, claim.id, results, lap - started)
            self._housekeeper.look_within(standing.next_timer / 1000)
            if not standing.has_lease:
                logs.warning("lease-lost", job=claim.id)
        except Exception as error:  # The job's lease runs out, and that brings its keys back.
            logs.warning("job-interrupted", job=claim.id, error=describe(error))

    def _take_stray(self, id: str) -> None:
        """Deal with a job that someone else has queued, such as rq's own requeue."""
        try:
            job = KeyJob(id, self.connection, JSONSerializer)
            job.refresh()  # type: ignore[no-untyped-call]
        except RedisError:
            raise
        except Exception as error:  # The upkeep removes it.
            logs.warning("job-unreadable", job=ascii(id), error=describe(error)[:200])
            return
        if (keys := job.keys()) is None:
            logs.warning("job-refused", job=id, error="it does not name our function")
            self.execute_job(job, self._queue)
        self._keyed.dissolve(id, keys or ())
