"""The Lua writes rq's layout by hand. These tests read it back with stock rq."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rq import Worker
from rq.job import JobStatus
from rq.serializers import JSONSerializer

from queueworker.contract.writes import Outcome
from queueworker.engine.queue.outcomes import failure
from queueworker.formats.times import utcnow
from tests.support.rig import until


def fail(bench, text):
    try:
        raise ValueError(text)
    except ValueError as error:
        bench.run(failure(error))


def test_a_job_is_described_by_its_key(bench):
    bench.queue.add(["machine/ip-10-0-0-1.ec2.internal"])
    [job] = bench.rq.jobs
    assert job.description == "machine/ip-10-0-0-1.ec2.internal"
    assert (job.get_status(), job.origin, job.args) == (JobStatus.QUEUED, "sync", [job.description])
    assert job.enqueued_at
    assert job.result_ttl > 0


def test_a_job_starts_and_finishes_in_rqs_eyes(bench):
    def worker():
        return Worker.all(bench.redis, serializer=JSONSerializer)[0]

    Worker([bench.rq], "test", connection=bench.redis).register_birth()
    bench.queue.add(["a/1"])
    claim, _ = bench.claim()
    assert bench.rq.started_job_registry.get_job_ids() == [claim.id]
    assert (worker().get_state(), worker().get_current_job().id) == ("busy", claim.id)
    assert bench.rq.fetch_job(claim.id).is_started
    bench.finish(claim, {"a/1": Outcome()})
    job = bench.rq.fetch_job(claim.id)
    assert (job.is_finished, job.worker_name, job.return_value()) == (True, "test", {"a/1": "done"})
    assert job.created_at <= job.started_at <= job.ended_at
    assert (worker().get_state(), worker().get_current_job(), worker().successful_job_count) == (
        "idle",
        None,
        1,
    )
    assert bench.rq.started_job_registry.get_job_ids() == []
    assert bench.rq.finished_job_registry.get_job_ids() == [claim.id]


def test_only_the_latest_finished_jobs_are_kept(bench):
    for number in range(210):
        bench.now += 0.001
        bench.queue.add([f"a/{number}"])
        bench.run()
    ids = bench.rq.finished_job_registry.get_job_ids()
    assert [bench.rq.fetch_job(id).description for id in ids] == [f"a/{n}" for n in range(10, 210)]
    assert len(bench.redis.keys("rq:job:*")) == len(bench.redis.keys("rq:results:*")) == 200


def test_a_job_is_dated_in_order_though_its_consumer_has_been_blocking(bench):
    with ThreadPoolExecutor() as pool:
        claiming = pool.submit(bench.queue.claim, "test", 30)
        until(lambda: bench.redis.info("clients")["blocked_clients"])
        before = utcnow()
        bench.queue.add(["a/1"])
        job = bench.rq.fetch_job(claiming.result().id)
    assert before <= job.created_at <= job.started_at <= utcnow()


def test_rq_info_lists_the_queue(bench, redis_server):
    bench.queue.add(["masters"])
    argv = [
        Path(sys.executable).with_name("rq"),
        "info",
        "--raw",
        "--serializer=json",
        "--url",
        redis_server.url,
    ]
    assert "queue sync 1" in subprocess.run(argv, capture_output=True, text=True, check=True).stdout


def test_a_failing_key_has_one_failed_job_with_the_latest_traceback(bench):
    bench.queue.add(["a/1"])
    fail(bench, "first")
    [id] = bench.rq.failed_job_registry.get_job_ids()
    bench.advance(1)
    fail(bench, "second")
    assert bench.rq.failed_job_registry.get_job_ids() == [id]
    job = bench.rq.fetch_job(id)
    assert (job.description, job.is_failed) == ("a/1", True)
    assert job.latest_result().exc_string.startswith("Traceback")
    assert job.latest_result().exc_string.endswith("ValueError: second\n")
    bench.advance(1)
    bench.run()
    assert bench.rq.failed_job_registry.get_job_ids() == []
    assert not bench.redis.keys(f"*{id}*")


def test_a_failure_in_a_batch_spares_its_neighbours(bench):
    bench.queue.add(["a/1", "a/2"])
    job, _ = bench.claim()
    bench.finish(job, {"a/1": Outcome(), "a/2": failure(ValueError())})
    [id] = bench.rq.failed_job_registry.get_job_ids()
    assert bench.rq.fetch_job(id).description == "a/2"


def test_a_stock_requeue_cannot_run_a_key_twice_at_once(bench):
    bench.queue.add(["a/1"])
    fail(bench, "boom")
    bench.advance(1)
    running, _ = bench.claim()
    registry = bench.rq.failed_job_registry
    registry.requeue(registry.get_job_ids()[0])
    assert bench.run() == []
    bench.finish(running, {"a/1": Outcome()})
    assert bench.drain() == ["a/1"]
