import pytest
from rq import Queue
from rq.serializers import JSONSerializer

from queueworker.contract.writes import Outcome
from queueworker.engine.queue.keyed import SYNC, KeyedQueue
from queueworker.engine.queue.outcomes import Result
from queueworker.engine.queue.script import Script
from queueworker.engine.queue.state import read_queue
from queueworker.engine.store.connection import connect


class Bench:
    """The queue on a real Redis and a clock that the test moves."""

    def __init__(self, redis, rq_redis):
        self.redis = rq_redis
        self.now = float(redis.time()[0])
        self.queue = KeyedQueue(SYNC, Script(redis, max_backoff=30, clock=lambda: self.now))
        self.rq = Queue(SYNC, rq_redis, serializer=JSONSerializer)

    def pop(self):
        popped = Queue.dequeue_any([self.rq], None, self.redis, serializer=JSONSerializer)
        return popped and popped[0]

    def claim(self):
        job = self.queue.claim("test", 0.001)
        if job and not job.keys:
            self.queue.dissolve(job.id, getattr(self.rq.fetch_job(job.id), "args", ()))
        return job, job.keys if job else []

    def finish(self, job, outcomes):
        results = [Result(key, outcome) for key, outcome in outcomes.items()]
        return self.queue.finish("test", job.id, results).has_lease

    def run(self, outcome=None):
        job, keys = self.claim()
        if keys:
            self.finish(job, dict.fromkeys(keys, outcome or Outcome()))
        return list(keys)

    def drain(self):
        ran = []
        while self.rq.count:
            ran += self.run()
        return ran

    def advance(self, seconds, holding=()):
        for job in holding:
            self.queue.upkeep("test", job.id)
        self.now += seconds
        self.queue.upkeep("test", None)

    def state(self):
        return read_queue(self.queue)


@pytest.fixture
def bench(redis, redis_server):
    with connect(redis_server.url, text=False) as rq_redis:
        yield Bench(redis, rq_redis)
