import pickle
import signal
import time
from pathlib import Path

import pytest
from rq import Queue, Worker
from rq.job import Callback
from rq.serializers import JSONSerializer

from queueworker.kube.install import CONTROL_PLANES
from queueworker.sandbox.fleet import MASTER
from tests.support.forks import forked
from tests.support.maintenance import config_text, use
from tests.support.rig import ROLES, until


@pytest.fixture
def stalled(rig):
    """Makes the run of `masters` hang in a request."""
    rig.fleet.add_node("a", MASTER)
    return rig.proxy.on("PATCH .*controlplanes", hold=True)


@pytest.fixture
def rq(rig):
    return Queue("sync", rig.context.rq_redis, serializer=JSONSerializer)


def test_a_dead_workers_key_runs_again(rig, stalled, rq):
    _, victim = rig.start("watch", "work")
    until(lambda: stalled.hits)
    job = rig.queue().running["masters"]
    victim.kill()
    rig.proxy.rules.clear()
    rig.start("work")
    until(lambda: rig.events("MasterNodeObserved"))
    assert not rig.redis.exists(f"rq:job:{job}")
    assert rq.failed_job_registry.get_job_ids() == []


def test_a_worker_killed_between_popping_and_starting_loses_nothing(rig, rq):
    rig.fleet.add_node("a", MASTER)
    _, victim = rig.start("watch", "work")

    def popped_while_frozen():
        """Redis completes a blocking pop and the claim by itself, if the worker was frozen in one."""
        victim.send_signal(signal.SIGCONT)
        rig.settle()
        victim.send_signal(signal.SIGSTOP)
        rig.context.sync_queue.add(["masters"])
        return rig.queue().running

    until(popped_while_frozen)
    victim.kill()
    rig.fleet.report("a", "False")
    rig.start("work")
    until(lambda: rig.degraded() == "True" and not rq.started_job_registry.get_job_ids())


def test_a_worker_woken_after_its_successor_has_acted_undoes_nothing(rig, stalled):
    _, frozen = rig.start("watch", "work")
    until(lambda: stalled.hits)
    frozen.send_signal(signal.SIGSTOP)
    rig.proxy.rules.clear()
    rig.fleet.report("a", "False")
    rig.start("work")
    until(lambda: rig.degraded() == "True")
    rig.settle()
    published = rig.kube.get(CONTROL_PLANES, "cluster")
    stalled.release.set()
    frozen.send_signal(signal.SIGCONT)
    until(lambda: stalled.finished and rig.logged(frozen, "lease-lost"))
    rig.settle()
    assert rig.kube.get(CONTROL_PLANES, "cluster") == published


def test_every_role_returns_to_a_redis_whose_worker_keys_have_expired(rig):
    relay = rig.relay
    rig.fleet.add_node("a", MASTER)
    roles = rig.start()
    rig.settle()
    until(lambda: [0 < rig.redis.ttl(key) <= 15 for key in rig.redis.keys("rq:worker:*")] == [True, True])
    port, relay.target = relay.target, 0
    rig.redis.client_kill_filter(_type="normal", skipme=True)
    rig.fleet.report("a", "False")
    until(lambda: not rig.redis.keys("rq:worker:*"))
    relay.target = port
    until(lambda: rig.degraded() == "True" and len(Worker.all(rig.context.rq_redis)) == 2)
    rig.api().set_working("a")
    until(lambda: all(map(rig.member, roles)))


def test_a_slow_sync_keeps_its_key_past_the_lease(rig):
    for name in "abcde":
        rig.fleet.add_node(name, MASTER)
    slow = rig.proxy.on("POST .*events", delay=2.2)
    rig.start("watch", "work", "work")
    until(lambda: slow.hits)
    job = rig.queue().running["masters"]
    rig.context.sync_queue.add(["masters"])
    until(lambda: slow.hits == 6)  # 11 s later
    assert rig.queue().running["masters"] == job


def test_a_hung_sync_times_out_and_shows_where(rig, stalled, rq):
    rig.configure(worker={"timeout": "1s"})
    rig.start("watch", "work")
    failure = until(lambda: rig.queue().failing.get("masters"))
    assert "timed out after 1s" in failure["error"]
    assert "kube/client.py" in rq.fetch_job(failure["job"]).latest_result().exc_string
    rig.proxy.heal()
    until(lambda: not rig.queue().failing)


def test_the_time_limit_still_holds_after_rq_has_handled_a_job(rig, stalled, rq):
    rig.configure(worker={"timeout": "1s"})
    _, worker = rig.start("watch", "work")
    until(lambda: rig.queue().failing.get("masters"))
    foreign = rq.enqueue("os.getpid")
    until(lambda: foreign.id in rq.failed_job_registry.get_job_ids())
    attempts = rig.queue().failing["masters"]["attempts"]
    until(lambda: worker.poll() is not None or rig.queue().failing["masters"]["attempts"] > attempts)
    assert worker.poll() is None


def test_sigterm_finishes_the_work_in_hand(rig, stalled):
    _, worker = rig.start("watch", "work")
    until(lambda: stalled.hits)
    worker.terminate()
    stalled.release.set()
    assert worker.wait() == 0
    assert rig.events("MasterNodeObserved")
    assert not rig.queue().running
    assert Worker.all(rig.context.rq_redis) == []
    assert "Job OK" not in worker.log.read_text()


def test_a_delayed_key_runs_and_never_early(rig):
    rig.start("work")
    started = time.monotonic()
    rig.context.sync_queue.add(["off/a"], delay=0.4)
    until(lambda: rig.queue().counts["runs"])
    assert time.monotonic() - started >= 0.39


def test_finished_jobs_expire_and_nothing_else_is_left(rig, rq):
    rig.start("work")
    for number in range(20):
        rig.context.sync_queue.add([f"off/{number}"])
        until(lambda number=number: rq.finished_job_registry.count > number)
    until(lambda: not rig.redis.exists("qw:sync:leases"))
    lasting = {key for key in rig.redis.scan_iter() if rig.redis.ttl(key) == -1}
    registries = {"rq:queues", "rq:workers", "rq:workers:sync", "rq:finished:sync"}
    assert lasting == registries | {"qw:owner", "qw:roster", "qw:sync:counts", "qw:sync:consumers"}


def test_jobs_that_are_not_ours_run_nothing(rig, rq, tmp_path):
    marker = tmp_path / "ran"
    foreign = rq.enqueue("os.mkdir", str(marker))
    pickled = rq.enqueue("queueworker.run", "off/pickled")
    rig.redis.hset(pickled.key, "data", pickle.dumps(("os.mkdir", None, [str(marker)], {})))
    garbled = rq.enqueue("queueworker.run", "off/garbled")
    rig.redis.hset(garbled.key, "created_at", "yesterday")
    rq.enqueue("queueworker.run", "off/a", on_success=Callback("sys.exit"))
    [worker] = rig.start("work")
    until(lambda: rig.queue().counts["runs"] and not rq.intermediate_queue.get_job_ids())
    assert set(rq.failed_job_registry.get_job_ids()) == {foreign.id, pickled.id}
    assert "refused" in foreign.latest_result().exc_string
    assert not marker.exists()
    assert worker.poll() is None


def test_a_log_that_cannot_be_written_stops_no_role(rig):
    use(rig, config_text({}))
    rig.fleet.add_node("a")
    for role in ROLES:
        rig.enter_context(forked([role], rig.env, Path("/dev/full"), Path("/dev/full")))
    until(lambda: rig.json("journal", "a"))
