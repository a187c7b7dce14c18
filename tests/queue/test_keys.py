import pytest

from queueworker.contract.plan import Waiter
from queueworker.contract.writes import Outcome
from queueworker.engine.queue.keyed import NODE_WRITES, KeyedQueue, Wakeups
from queueworker.engine.queue.outcomes import Result, failure
from queueworker.engine.store import watcher_lock

FAILURE = failure(ValueError("boom"))


def test_a_key_waits_once(bench):
    for _ in range(5):
        bench.queue.add(["a/1"])
    assert bench.drain() == ["a/1"]
    assert bench.state().counts["deduplicated"] == 4


def test_events_during_a_run_cause_one_more_run_afterwards(bench):
    bench.queue.add(["a/1"])
    job, _ = bench.claim()
    bench.queue.add(["a/1", "a/1"])
    assert bench.pop() is None
    bench.finish(job, {"a/1": Outcome()})
    assert bench.drain() == ["a/1"]


def test_masters_go_first_then_events_then_resyncs(bench):
    bench.queue.add(["a/offered"])
    bench.queue.add(["a/resync"], "resync")
    bench.advance(1)
    bench.queue.add(["z/event"])
    bench.advance(1)
    bench.queue.add(["masters"], "resync")
    assert bench.drain() == ["a/offered", "masters", "z/event", "a/resync"]


def test_an_event_lifts_a_waiting_resync(bench):
    bench.queue.add(["a/offered"])
    bench.queue.add(["a/1", "a/2"], "resync")
    bench.queue.add(["a/2"])
    assert bench.drain() == ["a/offered", "a/2", "a/1"]


def test_a_resync_is_not_starved_by_a_stream_of_events(bench):
    bench.queue.add(["a/offered"])
    bench.queue.add(["a/resync"], "resync")
    jobs = []
    for number in range(6):
        bench.queue.add(f"e/{number}-{n}" for n in range(50))
        jobs.append(bench.run())
    assert jobs[4] == ["a/resync"]


def test_a_fresh_event_overtakes_a_backlog_of_any_age(bench):
    bench.queue.add((f"a/{n}" for n in range(500)), "resync")
    bench.advance(3600)
    bench.queue.add(["z/event"])
    bench.run()  # the job that was on offer already
    assert bench.run()[0] == "z/event"


def test_masters_go_first_even_when_it_is_the_turn_of_the_resyncs(bench):
    bench.queue.add(f"e/{n}" for n in range(1000))
    bench.queue.add((f"a/{n}" for n in range(1000)), "resync")
    for _ in range(8):
        bench.queue.add(["masters"])
        bench.run()
        assert bench.run()[0] == "masters"


def test_a_backlog_stays_out_of_rq_and_is_shared_between_workers(bench):
    for worker in "abcd":
        bench.queue.upkeep(worker, None)
    bench.queue.add(f"a/{n}" for n in range(40))
    assert bench.rq.count == 1
    assert len(bench.state().waiting) == 40
    assert len(bench.claim()[1]) == 10


def test_the_earliest_of_several_delays_wins_to_the_millisecond(bench):
    for delay in (5, 0.25, 9):
        bench.queue.add(["a/1"], delay=delay)
    bench.advance(0.249)
    assert bench.drain() == []
    bench.advance(0.001)
    assert bench.drain() == ["a/1"]
    assert not bench.state().delayed


def test_backoff_doubles_from_5_ms_to_the_cap_and_success_resets_it(bench):
    bench.queue.add(["a/1"])
    for attempt in range(16):
        bench.run(FAILURE)
        delay = bench.state().delayed["a/1"]
        assert delay == pytest.approx(min(0.005 * 2**attempt, 30), abs=1e-4)
        bench.advance(delay)
    bench.run()
    bench.queue.add(["a/1"])
    bench.run(FAILURE)
    assert bench.state().delayed["a/1"] == pytest.approx(0.005, abs=1e-4)


def test_retry_after_is_a_floor_under_the_backoff(bench):
    error = ValueError("slow down")
    error.retry_after = 7
    bench.queue.add(["a/1"])
    bench.run(failure(error))
    assert bench.state().delayed["a/1"] == pytest.approx(7)


def test_a_lost_lease_returns_the_keys_and_voids_the_late_result(bench):
    bench.queue.add(["a/1"])
    frozen, _ = bench.claim()
    bench.advance(11)
    assert not bench.queue.upkeep("test", frozen.id).has_lease
    successor, keys = bench.claim()
    assert keys == ["a/1"]
    assert not bench.finish(frozen, {"a/1": FAILURE})
    assert bench.state().running == {"a/1": successor.id}
    assert not bench.state().failing


def test_a_renewed_lease_keeps_its_key(bench):
    bench.queue.add(["a/1"])
    job, _ = bench.claim()
    for _ in range(10):
        bench.advance(8, holding=[job])
    assert bench.state().running == {"a/1": job.id}


@pytest.mark.parametrize("lose", [lambda b: b.pop(), lambda b: b.rq.empty(), lambda b: b.rq.jobs[0].delete()])
def test_a_job_lost_before_its_claim_strands_no_key(bench, lose):
    bench.queue.add(["a/1"])
    lose(bench)
    bench.advance(0)
    bench.advance(4)
    assert bench.drain() == ["a/1"]
    assert not bench.rq.intermediate_queue.get_job_ids()


def test_keys_that_were_not_reached_keep_their_place_and_their_wait(bench):
    bench.queue.add(["a/1", "a/2"])
    bench.advance(2)
    job, _ = bench.claim()
    bench.finish(job, {"a/1": Outcome()})
    assert bench.state().waiting == {"a/2": pytest.approx(2)}


def test_the_first_in_line_wakes_the_next_when_it_fails(bench):
    def run(key, outcome, waiters):
        job, keys = bench.claim()
        assert keys == [key]
        bench.queue.finish("test", job.id, [Result(key, outcome, waiters=waiters)])

    bench.queue.add(["a/1"])
    for _ in range(2):  # a new first looks once more
        run("a/1", Outcome(), (Waiter("room", ("held",), 1, None),))
    bench.queue.add(["a/2"])
    run("a/2", Outcome(), (Waiter("room", ("held",), 2, None),))
    assert bench.pop() is None
    bench.queue.feed(watcher_lock.acquire(bench.queue.script.redis), [], Wakeups(tags=["held"]))
    run("a/1", FAILURE, ())
    assert bench.drain() == ["a/2"]


def test_a_key_that_moves_to_the_front_of_its_line_is_woken(bench):
    def stand(key, since):
        bench.queue.add([key])
        job, _ = bench.claim()
        bench.queue.finish("test", job.id, [Result(key, Outcome(), waiters=(Waiter("room", (), since),))])
        return bench.drain()

    assert [stand("a/1", 0), stand("a/2", 5), stand("a/2", -5)] == [["a/1"], [], ["a/2"]]


def test_a_consumer_hears_of_the_next_timer_of_either_queue_and_starts_it(bench):
    writes = KeyedQueue(NODE_WRITES, bench.queue.script)
    bench.queue.add(["a/1"])
    job, _ = bench.claim()
    assert bench.queue.finish("test", job.id, [Result("a/1", Outcome(after=0.3))]).next_timer == 300
    writes.add(["node/1"], delay=0.5)
    bench.now += 0.3
    assert writes.promote() == 200
    assert bench.drain() == ["a/1"]


def test_a_watcher_adds_keys_only_during_its_term(bench):
    term = watcher_lock.acquire(bench.queue.script.redis)
    assert bench.queue.feed(term, [], Wakeups(["a/1"], resyncs=["a/2"]))
    term.release()
    assert not bench.queue.feed(term, [], Wakeups(["a/3"]))
    assert bench.drain() == ["a/1", "a/2"]
