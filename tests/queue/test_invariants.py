"""Guarantee 1 under any order of adds, runs, crashes and interference."""

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from queueworker.contract.writes import Outcome, Proposal
from queueworker.engine.queue.mailboxes import Mailboxes
from queueworker.engine.queue.outcomes import Result, Settlement, failure, posted

KEYS = st.sampled_from(["masters", "a/1", "a/2", "a/3"])
OUTCOMES = st.sampled_from([Outcome(), Outcome(after=2), Outcome(kind="retry"), failure(ValueError("boom"))])


@pytest.mark.long
def test_invariants(bench):
    mailboxes = Mailboxes(bench.queue.script)

    class Queue(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            bench.redis.flushall()
            self.running = []  # (job, keys) of live workers
            self.proposed = []
            self.owed = set()  # keys that must still get a run
            self.failing = set()

        @rule(
            key=KEYS, priority=st.sampled_from(["event", "resync"]), delay=st.sampled_from([None, None, 0.5])
        )
        def add(self, key, priority, delay):
            # A delayed add merges into a run that has yet to start, which also pays the debt.
            bench.queue.add([key], priority, delay)
            self.owed.add(key)

        @precondition(lambda self: bench.rq.count)
        @rule()
        def pop_and_die(self):
            bench.pop()

        @rule()
        def claim(self):
            job, keys = bench.claim()
            busy = {key for _, held in self.running for key in held} | {write.key for write in self.proposed}
            assert not busy & set(keys), "a key runs in two places"
            self.owed -= set(keys)
            self.running += [(job, keys)] if keys else []

        @precondition(lambda self: self.running)
        @rule(outcome=OUTCOMES, reached=st.integers(1, 4))
        def finish(self, outcome, reached):
            job, keys = self.running.pop(0)
            assert bench.finish(job, dict.fromkeys(keys[:reached], outcome))
            self.owed |= set(keys[reached:])
            for key in keys[:reached]:
                self.concluded(key, outcome)

        @precondition(lambda self: self.running)
        @rule()
        def propose(self):
            job, keys = self.running.pop(0)
            blank = dict.fromkeys(("uid", "cause", "version", "read", "rules", "layout"), "")
            blank |= {"patch": {}, "before": {}, "pause_scopes": ()}
            blank |= {"events": (), "status": False, "admission": None, "outcome": Outcome()}
            writes = [Proposal(node=key.partition("/")[2], key=key, **blank) for key in keys]
            bench.queue.finish("test", job.id, [Result(w.key, Outcome(), proposal=posted(w)) for w in writes])
            self.proposed += writes

        @precondition(lambda self: self.proposed)
        @rule(outcome=OUTCOMES)
        def settle(self, outcome):
            write = self.proposed.pop(0)
            mailboxes.settle(Settlement(write, outcome))
            mailboxes.settle(Settlement(write, Outcome()))  # a repeat changes nothing
            self.concluded(write.key, outcome)

        @precondition(lambda self: self.running)
        @rule()
        def crash(self):
            self.owed |= {key for _, keys in self.running for key in keys}
            self.running = []

        @rule(seconds=st.sampled_from([0.01, 1, 6]))
        def advance(self, seconds):
            bench.advance(seconds, holding=[job for job, _ in self.running])

        @rule()
        def requeue_with_stock_rq(self):
            for id in bench.rq.failed_job_registry.get_job_ids(cleanup=False):
                self.failing.discard(bench.rq.failed_job_registry.requeue(id).description)

        @rule()
        def empty_with_stock_rq(self):
            bench.rq.empty()

        def concluded(self, key, outcome):
            if outcome != Outcome():
                self.owed.add(key)
            if outcome.kind == "failed":
                self.failing.add(key)
            elif outcome.kind == "done":
                self.failing.discard(key)

        @invariant()
        def a_key_waits_at_most_once(self):
            ours = set(map(bytes.decode, bench.redis.hkeys("qw:sync:batches")))
            offered = [key for job in bench.rq.jobs if job.id in ours for key in job.args]
            waiting = offered + [key.decode() for key in bench.redis.zrange("qw:sync:waiting", 0, -1)]
            assert len(waiting) == len(set(waiting))

        @invariant()
        def each_failing_key_has_one_failed_job(self):
            ids = bench.rq.failed_job_registry.get_job_ids(cleanup=False)
            assert sorted(bench.rq.fetch_job(id).description for id in ids) == sorted(self.failing)

        def teardown(self):
            self.crash()
            while self.proposed:
                self.settle(Outcome())
            for _ in range(3):
                bench.advance(31)
                self.owed -= set(bench.drain())
            assert not self.owed, "an event was lost"
            left = {key.decode() for key in bench.redis.keys("qw:sync:*")}
            assert left <= {"qw:sync:counts", "qw:sync:consumers", "qw:sync:overtaken"}

    run_state_machine_as_test(Queue, settings=settings(max_examples=40, stateful_step_count=40))
