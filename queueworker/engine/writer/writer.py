"""The writer process: campaigns for the Lease and, while it leads, empties the nodes' mailboxes."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, partial

from redis import RedisError

from queueworker import logs
from queueworker.backoff import Backoff
from queueworker.contract import Key
from queueworker.contract.writes import Outcome, Proposal
from queueworker.engine.process import restores
from queueworker.engine.process.context import Context
from queueworker.engine.process.deciding import DecidingRole
from queueworker.engine.process.in_force import Publisher
from queueworker.engine.process.tenure import WRITER_LEASE, belongs_to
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
from queueworker.engine.writer.takeover import Takeover
from queueworker.kube.election import Election, NotLeading
from queueworker.kube.objects import Obj

_CAMPAIGN_EVERY = 0.5


class Writer(DecidingRole):
    name = "writer"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # The election has a client of its own, so that throttled writes do not cost the Lease.
        kind = Unopposed if context.settings.dry_run else Election
        self._election = kind(
            context.kube.unthrottled(), context.settings.namespace, WRITER_LEASE, self.identity
        )
        self._election.on_restore = partial(restores.lease_went_back, context)
        self._election.may_lead = self._may_lead
        self._takeover = Takeover(context.kube.unthrottled().brief(), context.install, context.pause_switch)
        self._publisher, self._publishing = Publisher(context), Backoff("publish", self.stop, longest=30)
        self._noted: Obj | None = None
        self._campaigning = Backoff("election", self.stop)
        kube, catalog, mailboxes = context.kube, context.catalog, context.mailboxes
        recorder, pauses = context.recorder, context.pause_switch
        ledger = Ledger(kube, context.snapshots, catalog)
        self._nodes = Nodes(kube, self._election, ledger)
        admissions = Admissions(
            kube, self._election, self._nodes, ledger, recorder, lambda: self._takeover.inherited
        )
        self._proposals = Proposals(catalog, pauses, self._nodes, admissions, recorder)
        self._direct = DirectWrites(mailboxes, self._nodes, recorder)
        self._dry_run = DryRun(catalog, mailboxes, ledger, RehearsalReader(kube), recorder)
        self._pool = ThreadPoolExecutor(context.settings.writer.in_flight)
        context.metrics.leader.labels(self.name).set_function(lambda: self._election.leading)

    def begin(self) -> None:
        super().begin()
        self._campaigner = self.in_background(self._campaigning, self._campaign, _CAMPAIGN_EVERY)
        if not self.context.settings.dry_run:
            self.in_background(self._publishing, self._publish, _CAMPAIGN_EVERY)

    def step(self) -> None:
        if not self._election.leading:
            time.sleep(0.05)
            return
        logs.info("leading", role=self.name)
        self._consumer.serve(lambda: self.running() and self._election.leading, self.backoff.clear)
        logs.info("standing-by", role=self.name)

    def wind_down(self) -> None:
        self._campaigner.join()
        try:
            self._election.resign()
        finally:
            super().wind_down()

    def state(self) -> Obj:
        state, rival = super().state(), self._takeover.rival
        problem = self._campaigning.error or (rival and belongs_to(rival)) or state["problem"]
        return state | {"leading": self._election.leading, "problem": problem or self._publishing.error}

    def _campaign(self) -> None:
        self._election.campaign()
        if self._election.leading and (lease := self._election.lease) and lease is not self._noted:
            with suppress(RedisError):
                restores.note_seen(self.context, lease)
                self._noted = lease

    def _may_lead(self) -> bool:
        if not self._election.leading:  # Our first write would hide that the Lease has gone back.
            restores.look(self.context)
        return self._takeover.is_ours()

    def _publish(self) -> None:
        if self._election.leading:
            self._publisher.publish(self._election.term)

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
