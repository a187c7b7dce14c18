import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from rq import Queue, Worker
from rq.serializers import JSONSerializer

from queueworker import WriteFailed, WriteOutcomeUnknown, WriteWithdrawn
from queueworker.engine.queue.state import read_queue
from queueworker.kube.client import MERGE, STRATEGIC
from queueworker.kube.objects import LEASES, NODES, annotations_of, pick
from queueworker.kube.patches import only_sets_text
from queueworker.syncs.update_state.annotations import PREFIX
from tests.support.rig import until

PATCH_A = "PATCH /api/v1/nodes/a"


def state(rig, node="a"):
    return {k.removeprefix(PREFIX): v for k, v in annotations_of(rig.fleet.node(node)).items() if PREFIX in k}


def queued(rig, count=1):
    until(lambda: rig.redis.zcard("qw:commands") == count)


@pytest.fixture(autouse=True)
def nodes(rig):
    rig.fleet.add_node("a")
    rig.fleet.add_node("b")


@pytest.fixture
def background():
    with ThreadPoolExecutor(8) as pool:
        yield pool.submit


def test_each_command_writes_its_annotations(rig):
    rig.start("write")
    rig.cli("node", "degraded", "a", "--reason", "100% " + "é" * 3000)
    reason = "100% " + "é" * 1995
    assert state(rig) == {"state": "Degraded", "reason": reason}
    rig.cli("node", "working", "a")
    assert state(rig) == {"state": "Working", "reason": reason}
    assert rig.json("node", "done", "a", "--config", "v2") == {"node": "a", "state": "done"}
    rig.cli("node", "ssh-accessed", "a")
    assert state(rig) == {"state": "Done", "reason": "", "currentConfig": "v2", "ssh": "accessed"}
    writes = rig.writes()
    rig.cli("node", "ssh-accessed", "a")
    assert rig.writes() == writes


def test_the_quiet_variant_hands_back_the_original_error(rig, caplog):
    rig.start("write")
    error = OSError("disk full")
    assert rig.api().set_degraded_quietly("a", error) is error
    assert state(rig) == {"state": "Degraded", "reason": "disk full"}
    assert rig.api().set_degraded_quietly("missing", "text") == "text"
    assert 'Error while setting degraded: Unable to update node "missing"' in caplog.text


def test_a_conflict_is_retried_from_a_fresh_read(rig, background):
    held = rig.proxy.on(PATCH_A, hold=True, times=1)
    rig.start("write")
    call = background(rig.api().set_working, "a")
    until(lambda: held.hits)
    rig.fleet.annotate("a", {"theirs": "kept"})
    held.release.set()
    call.result()
    assert annotations_of(rig.fleet.node("a")) == {"theirs": "kept", PREFIX + "state": "Working"}
    assert len(rig.proxy.seen(PATCH_A)) == 2


def test_each_caller_gets_its_own_result(rig, background):
    rig.fleet.annotate("b", {"bulk": "x" * (256 * 1024 - 100)})
    rig.start("write")
    calls = {node: background(rig.api().set_degraded, node, "y" * 500) for node in "ab"}
    assert calls["a"].result() is None
    assert type(calls["b"].exception()) is WriteFailed
    assert str(calls["b"].exception()).startswith('Unable to update node "b": the API server answered 422')


@pytest.mark.parametrize("in_flight", [1, 4])
def test_a_failing_node_backs_off_alone_and_keeps_its_order(rig, background, in_flight):
    rig.configure(writer={"inFlight": in_flight})
    outage = rig.proxy.on(PATCH_A, status=503)
    rig.start("write")
    first = background(rig.api().set_working, "a")
    until(lambda: outage.hits >= 9)
    second = background(rig.api().set_done, "a", "v2")
    queued(rig, 2)
    rig.api().set_working("b")
    registry = Queue("node-writes", rig.context.rq_redis, serializer=JSONSerializer).failed_job_registry
    [failed] = registry.get_job_ids()
    rig.proxy.heal()
    registry.requeue(failed)
    assert (first.result(), second.result()) == (None, None)
    assert state(rig)["state"] == "Done"
    until(lambda: not read_queue(rig.context.write_queue).failing)


def test_a_stalled_node_sits_out_and_its_caller_hears_the_truth(rig):
    rig.configure(requestTimeout="3s")
    stall = rig.proxy.on(PATCH_A, hold=True)
    rig.start("write")
    with pytest.raises(WriteOutcomeUnknown, match="may still land"):
        rig.api(timeout=3).set_working("a")
    rig.api().set_working("b")
    assert until(lambda: read_queue(rig.context.write_queue).delayed.get("node/a")) > 20
    assert stall.hits == 1


def test_a_write_for_a_deleted_node_misses_its_namesake(rig, background):
    call = background(rig.api().set_working, "a")
    queued(rig)
    rig.fleet.delete("a")
    rig.fleet.add_node("a")
    rig.start("write")
    assert "another has taken its name" in str(call.exception())
    assert state(rig) == {}


def test_a_lost_reply_is_still_a_success(rig):
    rig.proxy.on(PATCH_A, lose_reply=True, times=1)
    rig.start("write")
    rig.api().set_working("a")
    assert len(rig.proxy.seen(PATCH_A)) == 1


def test_a_request_in_limbo_cannot_land_after_a_newer_write_that_changed_nothing(rig):
    limbo = rig.proxy.on(PATCH_A, hold=True, times=1)
    rig.fleet.annotate("a", {PREFIX + "state": "Working"})
    [frozen] = rig.start("write")
    with pytest.raises(WriteOutcomeUnknown):
        rig.api(timeout=3).set_degraded("a", "old news")
    frozen.send_signal(signal.SIGSTOP)
    rig.start("write")
    rig.api(timeout=60).set_working("a")
    limbo.release.set()
    frozen.send_signal(signal.SIGCONT)
    until(lambda: limbo.finished and rig.logged(frozen, "standing-by"))
    assert state(rig) == {"state": "Working"}


def test_the_queue_is_bounded_and_a_withdrawn_write_never_lands(rig, background):
    rig.configure(writer={"queueLimit": 1})
    with pytest.raises(WriteWithdrawn, match=r"no writer is leading.*withdrawn"):
        rig.api(timeout=0.5).set_ssh_accessed("a")
    first = background(rig.api().set_working, "a")
    queued(rig)
    with pytest.raises(WriteWithdrawn, match="stayed full"):
        rig.api(timeout=0.5).set_ssh_accessed("a")
    waiting_for_room = background(rig.api().set_working, "b")
    rig.start("write")
    assert (first.result(), waiting_for_room.result()) == (None, None)
    assert state(rig) == state(rig, "b") == {"state": "Working"}


def test_a_caller_hears_when_redis_forgot_its_write(rig, background):
    call = background(rig.api().set_working, "a")
    queued(rig)
    rig.redis.flushall()
    assert isinstance(call.exception(), WriteOutcomeUnknown)


def test_one_writer_consumes_and_sigterm_frees_the_lease(rig):
    [first] = rig.start("write")
    until(lambda: rig.member(first)["leading"])
    [second] = rig.start("write")
    assert [worker.pid for worker in Worker.all(rig.context.rq_redis)] == [first.pid]
    second.send_signal(signal.SIGSTOP)
    first.terminate()
    assert first.wait() == 0
    assert "holderIdentity" not in rig.kube.get(LEASES, "queueworker/queueworker-writer")["spec"]
    second.send_signal(signal.SIGCONT)
    rig.api().set_working("a")
    assert state(rig) == {"state": "Working"}


@pytest.mark.parametrize(
    ("body", "is_strategic"),
    [
        ({"metadata": {"labels": {"old": "2", "new": ""}, "annotations": {"first": '{"$a": [null]}'}}}, True),
        ({"metadata": {"labels": {}, "annotations": {}}}, True),
        ({"metadata": {"finalizers": ["example.com/new"]}}, False),
        ({"spec": {"$patch": "replace", "providerID": "cloud:///1"}}, False),
    ],
)
def test_a_patch_goes_as_a_strategic_one_only_if_that_means_the_same(rig, body, is_strategic):
    def patched(name, kind):
        start = {"metadata": {"labels": {"old": "1"}, "finalizers": ["example.com/old"]}}
        node = rig.kube.patch(
            NODES, rig.fleet.edit(name, start | {"spec": {"unschedulable": True}}), body, "", kind
        )
        rig.fleet.edit(name, {"metadata": {"finalizers": None}})
        return pick(node["metadata"], "labels", "annotations", "finalizers"), node["spec"]

    assert only_sets_text(body) == is_strategic
    assert (patched("a", STRATEGIC) == patched("b", MERGE)) == is_strategic
