"""One profile's share of a pass over a node. `_advance` tells the story of a visit, a step at a time."""

from dataclasses import replace
from functools import partial

from queueworker.contract.plan import Count
from queueworker.errors import QueueworkerError
from queueworker.kube.objects import digest, uid_of
from queueworker.syncs.maintenance.checks.agent import ActionFailed
from queueworker.syncs.maintenance.file.config import Transition
from queueworker.syncs.maintenance.gate import loops
from queueworker.syncs.maintenance.gate.guards import Deed, hold_before
from queueworker.syncs.maintenance.gate.situation import Situation
from queueworker.syncs.maintenance.holds import Hold
from queueworker.syncs.maintenance.machine import chains, messages, moves, shuffles
from queueworker.syncs.maintenance.machine.phases import (
    Acted,
    Acting,
    Draining,
    Entering,
    Failed,
    Idle,
    Ordering,
    Staying,
    Stranded,
    Waiting,
    phase_of,
)
from queueworker.syncs.maintenance.machine.results import Failure, ProfileResult
from queueworker.syncs.maintenance.record.draft import Notice
from queueworker.syncs.maintenance.record.state import OPERATIONAL
from queueworker.syncs.maintenance.work.intents import Intents
from queueworker.syncs.maintenance.work.looks import Look

_FAILURES = "maintenance_controller_transition_failure_count"


class ProfilePass:
    def __init__(self, now: Situation) -> None:
        self._now, self._phase = now, phase_of(now)
        self._finished = now.draft  # The draft to go back to if a step fails.
        self._stage = "enter"
        self._intents = Intents(notes=(loops.note(now, is_due=False),))
        self._stopped: Hold | None = None
        self._look: Look | None = None
        self._messages = messages.Messages()
        self._choice: moves.Choice | None = None

    def run(self) -> ProfileResult:
        """A failure stops only this profile."""
        failure = None
        try:
            self._advance()
        except Exception as error:
            failure = Failure(self._stage, str(error) if isinstance(error, QueueworkerError) else repr(error))
            self._now = self._now.on(self._finished)
            self._intents += _telling_of(failure, self._now)
        return ProfileResult(
            self._now,
            self._phase,
            self._intents,
            self._stopped,
            self._look,
            self._messages,
            self._choice,
            failure,
        )

    def _advance(self) -> None:
        now, chain = self._now, self._now.chain
        if hold := hold_before(Deed.RUN, now):
            return self._stop(hold)
        self._count_moved_pods()

        # 1. An interrupt calls off the work that is left, and the node leaves by it.
        if self._takes_one_of(self._interrupts()):
            return None

        # 2. The work of the present phase. Where a drain or an action ends, the triggers behind it run.
        self._stage = "trigger" if chain and chain.next else "enter"
        match self._phase:
            case Idle() | Waiting():
                pass
            case Entering():
                self._now = chains.enter(now)
            case Draining(drain):
                self._follow(drain.look())  # It evicts while the gate allows Deed.EVICT.
            case Ordering(order):
                if again := chains.drain_again(now, order.chain.triggers, order.chain.next):
                    self._now = again  # Someone has uncordoned the node, so pods may be back on it.
                else:
                    self._follow(order.give())  # It orders while the gate allows Deed.ORDER.
            case Acting(order):
                self._follow(order.wait())
            case Acted(order):
                self._follow(order.finish())
            case Failed(order):
                self._follow(order.fail_or_retry())
            case Stranded(cause):
                raise QueueworkerError(cause)
            case Staying():
                if now.record.cordoned and now.config.is_requested(now.step):  # They need it empty.
                    self._now = chains.drain_again(now, [], None) or now

        # 3. The state's messages. One that fails undoes step 2, so nobody is left unwarned.
        if error := self._notify():
            if not (chain or now.entry.entering) and self._takes_one_of(self._ways_out(interrupts=True)):
                return None
            self._stage = "notification"
            raise QueueworkerError(error)

        # 4. Once no work is left, the node moves on: where its chain leads, or by a transition.
        if now.profile in self._now.record.chains:
            return None
        self._finish_entering()
        if chain and chain.next:
            self._now = moves.move(self._now, chain.next)
        else:
            self._takes_one_of(now.rules.transitions, interrupting=False)
        return None

    def _interrupts(self) -> list[Transition]:
        """Give the transitions that may call off the work of this phase."""
        chain = self._now.chain
        has_failed = bool(chain and chain.failed)
        match self._phase:
            case Idle() | Waiting() | Staying() | Acting() | Stranded(may_have_started=True):
                return []
            case Acted(order):
                return self._ways_out(interrupts=len(order.chain.triggers) > 1)
            case Failed():  # It keeps its place, unless the file says what to do after a failure.
                return self._ways_out(after_failure=has_failed)
            case Entering() | Draining() | Ordering() | Stranded():
                return self._ways_out(interrupts=True, after_failure=has_failed)

    def _ways_out(self, *, interrupts: bool = False, after_failure: bool = False) -> list[Transition]:
        now = self._now
        on_failure = set(now.config.checks_in(now.profile, ActionFailed) if after_failure else ())
        # An interrupt whose own triggers are still running must not start them again.
        heading_for = (now.entry.current, now.chain and now.chain.next)
        return [
            way
            for way in now.rules.transitions
            if (interrupts and way.interrupts) or on_failure & set(way.check.names) - way.check.negated
            if way.next not in heading_for
        ]

    def _takes_one_of(self, transitions: list[Transition], *, interrupting: bool = True) -> bool:
        """A check that cannot be answered raises, so that no work goes on unjudged."""
        if interrupting and not transitions:
            return False
        self._stage = "check"
        choice = self._choice = moves.choose(self._now, transitions, interrupting=interrupting)
        self._intents += choice.intents
        if choice.error:
            raise QueueworkerError(choice.error)
        if choice.winner:
            self._stage = "trigger"
            self._now = moves.take(self._now, choice.winner, choice)
        return bool(choice.winner)

    def _follow(self, look: Look) -> None:
        self._look = look
        self._intents += look.intents + (Intents.telling_of(look.hold) if look.hold else Intents())
        if look.error:
            raise QueueworkerError(look.error)
        self._now = chains.follow(self._now, look)

    def _notify(self) -> str | None:
        """What was sent stays recorded, whatever fails afterwards."""
        self._stage = "notification"
        due = self._messages = messages.due(self._now)
        self._intents += due.intents
        self._now, self._finished = (
            self._now.on(due.recorded_on(self._now.draft)),
            due.recorded_on(self._finished),
        )
        return due.error

    def _finish_entering(self) -> None:
        now, entry = self._now, self._now.entry
        if entry.entering:
            record = now.record.with_entry(now.profile, replace(entry, previous=entry.current))
            self._now = now.keeping(record, f"{now.profile} entered {entry.current}")
        self._finished = self._now.draft

    def _stop(self, hold: Hold) -> None:
        self._stopped = hold
        self._intents += Intents.telling_of(hold)

    def _count_moved_pods(self) -> None:
        now, entry = self._now, self._now.entry
        if entry.entering and entry.current != OPERATIONAL:
            moved = partial(shuffles.count, now.view, now.name, now.profile, entry.current)
            self._intents += Intents(
                counts=(Count(digest([uid_of(now.node), now.profile, entry.transition]), moved),)
            )


def _telling_of(failure: Failure, now: Situation) -> Intents:
    message = f"The {failure.stage} stage of profile {now.profile} failed; it stays {now.entry.current}"
    # Each pass counts, or the rate of a failure that lasts would fall to zero.
    count = Count(digest([now.profile, now.view.now]), lambda: [(_FAILURES, {"profile": now.profile}, 1)])
    notice = Notice("ChangeMaintenanceStateFailed", f"{message}: {failure.cause}", "Normal")
    return Intents(warnings=(notice,), counts=(count,))
