"""The writer process: campaigns for the Lease and, while it leads, empties the nodes' mailboxes."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property

from queueworker import logs
from queueworker.backoff import Backoff
from queueworker.contract import Key
from queueworker.contract.writes import Outcome, Proposal
from queueworker.engine.process.context import Context
from queueworker.engine.process.files import DecidingRole
from queueworker.engine.queue.consumer import Consumer
from queueworker.engine.queue.keyed import Claim
from queueworker.engine.queue.outcomes import Result, failure
from queueworker.engine.rehearsal import RehearsalReader
from queueworker.engine.writer.admissions import Admissions
from queueworker.engine.writer.direct import DirectWrites
from queueworker.engine.writer.dry_run import DryRun, Unopposed
from queueworker.engine.writer.ledger import Ledger
from queueworker.engine.writer.nodes import Nodes
from queueworker.engine.writer.proposals import Proposals
from queueworker.kube.election import Election, NotLeading
from queueworker.kube.objects import Obj

LEASE = "queueworker-writer"
_CAMPAIGN_EVERY = 0.5


class Writer(DecidingRole):
    name = "writer"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # The election has a client of its own, so that throttled writes do not cost the Lease.
        kind = Unopposed if context.settings.dry_run else Election
        self._election = kind(context.kube.unthrottled(), context.settings.namespace, LEASE, self.identity)
        self._election.on_restore = lambda: context.snapshots.distrust("the writer's Lease went back")
        self._campaigning = Backoff("election", self.stop)
        kube, catalog, mailboxes = context.kube, context.catalog, context.mailboxes
        recorder, pauses = context.recorder, context.pause_switch
        ledger = Ledger(kube, context.snapshots, catalog)
        self._nodes = Nodes(kube, self._election, ledger)
        admissions = Admissions(kube, self._election, self._nodes, ledger, recorder)
        self._proposals = Proposals(catalog, pauses, self._nodes, admissions, recorder)
        self._direct = DirectWrites(mailboxes, self._nodes, recorder)
        self._dry_run = DryRun(catalog, mailboxes, ledger, RehearsalReader(kube), recorder)
        self._pool = ThreadPoolExecutor(context.settings.writer.in_flight)
        context.metrics.leader.labels(self.name).set_function(lambda: self._election.leading)

    def begin(self) -> None:
        super().begin()
        self._campaigner = self.in_background(self._campaigning, self._election.campaign, _CAMPAIGN_EVERY)

    def step(self) -> None:
        if not self._election.leading:
            time.sleep(0.05)
            return
        logs.info("leading", role=self.name)
        self._consumer.serve(lambda: self.running() and self._election.leading, self.backoff.clear)
        logs.info("standing-by", role=self.name)

    def wind_down(self) -> None:
        self._campaigner.join()
        self._election.resign()

    def state(self) -> Obj:
        problem = self._campaigning.error or self.backoff.error
        return super().state() | {"leading": self._election.leading, "problem": problem}

    @cached_property
    def _consumer(self) -> Consumer:
        redis, queue = self.context.rq_redis, self.context.write_queue
        return Consumer(self.identity, redis, queue, self._handle, self.context.metrics)

    def _handle(self, claim: Claim, in_time: Callable[[], bool]) -> Generator[Result, None, None]:
        waiting = deque(zip(claim.keys, claim.reads, strict=True))

        def take_turns() -> Iterator[Result]:
            with suppress(IndexError):  # None is left.
                yield self._empty(*waiting.popleft())
                while in_time():
                    yield self._empty(*waiting.popleft())

        # This thread is one of the senders, so a lone write wakes no other.
        helpers = min(self.context.settings.writer.in_flight, len(waiting)) - 1
        others = [self._pool.submit(list, take_turns()) for _ in range(helpers)]
        yield from take_turns()
        yield from (result for other in others for result in other.result())

    def _empty(self, key: str, mailbox: list[str]) -> Result:
        """Apply a node's writes in order. One that must be tried again holds back the rest."""
        mailboxes, node = self.context.mailboxes, Key.parse(key).node
        try:
            for write in mailboxes.decoded(node, mailbox):
                if not self.running():  # Asking also tells the health check that a slow mailbox advances.
                    return Result(key, Outcome(kind="postponed", after=0))
                if rest := self._nodes.resting(node):
                    reason = "a request for this node went unanswered"
                    return Result(key, Outcome(kind="postponed", after=rest, reason=reason))
                is_direct = not isinstance(write, Proposal)
                if is_direct and (pause := self.context.pause_switch.current().stopping(Key.parse(key))):
                    mailboxes.note_failure(write, str(pause))
                    return Result(key, Outcome(kind="postponed", after=0.5))
                if self.context.settings.dry_run:
                    self._dry_run.apply(write)
                elif not isinstance(write, Proposal):
                    self._direct.apply(write)
                elif write.admission or len(mailbox) > 1:  # These are journalled at once, and in order.
                    mailboxes.settle(self._proposals.apply(write))
                else:
                    return Result(key, Outcome(), settlement=self._proposals.apply(write))
        except NotLeading:
            return Result(key, Outcome(kind="postponed", after=0, reason="the writer lost its Lease"))
        except Exception as error:
            outcome = failure(error, at_least=self._nodes.resting(node))
            logs.warning("write-failed", node=node, error=outcome.error)
            return Result(key, outcome)
        return Result(key, Outcome())
