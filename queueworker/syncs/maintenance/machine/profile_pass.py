"""One profile's share of a pass over a node. `_advance` tells the story of a visit, a step at a time."""

from queueworker.errors import QueueworkerError, cause_of
from ..file.config import Transition
from ..gate import Deed, Situation, hold_before, loops
from ..record import OPERATIONAL, Notice
from ..work import Drain, Intent, Look, Note, Order, Wait, telling_of
from . import chains, counts, messages, moves, surveys, upgrades
from .phases import Lacking, Phase, phase_of
from .results import Failure, ProfileResult


class ProfilePass:
    def __init__(self, now: Situation) -> None:
        self._now, (self._phase, self._work) = now, phase_of(now)
        self._result = ProfileResult(now, self._phase)
        self._intents: list[Intent] = [Note(loops.note(now, is_due=False))]
        self._settled = now.draft  # The draft to go back to if a step fails.
        self._leads_to = now.chain and now.chain.next  # The state that follows the work under way.
        self._stage = "enter"  # A failure's message names this.

    def run(self) -> ProfileResult:
        """A failure stops only this profile."""
        now = self._now
        if hold := hold_before(Deed.RUN, now):
            return self._result._replace(intents=(*self._intents, *telling_of(hold)), stopped=hold)
        self._intents += counts.moved_pods(now)
        try:
            self._advance()
            self._now = surveys.taken(self._now)
            self._intents += surveys.stub_for(
                self._now, self._result.look.hold if self._result.look else None
            )
        except Exception as error:
            failure = Failure(self._stage, cause_of(error))
            message = (
                f"The {failure.stage} stage of profile {now.profile} failed; it stays {now.entry.current}"
            )
            notice = Notice("ChangeMaintenanceStateFailed", f"{message}: {failure.cause}", "Normal")
            intents = (*self._intents, notice, counts.failure(now))
            return self._result._replace(now=now.on(self._settled), intents=intents, failure=failure)
        return self._result._replace(now=self._now, intents=tuple(self._intents))

    def _advance(self) -> None:
        now, chain = self._now, self._now.chain

        # 1. An interrupt calls off the work that is left, and the node leaves by it.
        if self._takes_one_of(moves.interrupts(now, self._phase, self._work), interrupting=True):
            return

        # 2. The work of the present phase. Where a drain or an action ends, the triggers behind it run.
        self._stage = "trigger" if chain and chain.next else "enter"
        match self._phase, self._work:
            case Phase.ENTERING, _:
                self._now = chains.enter(now)
            case Phase.DRAINING, Drain() as drain:
                self._follow(drain.look())  # It evicts while the gate allows Deed.EVICT.
            case Phase.ORDERING | Phase.VERIFYING, _ if moves.is_asked_to_stay(now, self._phase):
                now = upgrades.handed_over(now)
                self._now = now.keeping(now.record.with_chain(now.profile, None), "it is asked for again")
                return
            case Phase.ORDERING, Order() as order if order.needs_its_drain and chains.must_drain_again(now):
                self._now = chains.drain_again(now, order.chain.triggers, order.chain.next)
            case Phase.ORDERING, Order() as order:
                self._follow(order.give())  # It orders while the gate allows Deed.ORDER.
            case Phase.ACTING, Order() as order:
                self._follow(order.wait())
            case Phase.ACTED, Order() as order:
                self._follow(order.finish())
            case Phase.FAILED, Order() as order:
                self._follow(order.fail_or_retry())
            case Phase.VERIFYING | Phase.RECOVERING, Wait() as wait:
                self._follow(wait.look())  # It waits until the gate allows Deed.HAND_BACK, or Deed.LEAVE.
            case Phase.STAYING, _ if chains.must_drain_again(now) and now.record.cordoned:
                if now.config.is_requested(now.step):  # Whoever has asked for the node needs it empty.
                    self._now = chains.drain_again(now, [], None)
            case Phase.STAYING, _ if now.is_a_request and not now.record.drained:
                self._now = chains.run(now, [f"{now.profile}/drain"])  # It had come for work that needs none.
            case Phase.STRANDED, Lacking(cause):
                raise QueueworkerError(cause)

        # 3. The state's messages. One that fails undoes step 2, and then only an interrupt moves the node.
        if error := self._notify():
            was_at_rest = not (chain or now.entry.entering)  # Otherwise step 1 has judged the interrupts.
            if was_at_rest and self._takes_one_of(moves.ways_out(now, interrupts=True), interrupting=True):
                return
            self._stage = "notification"
            raise QueueworkerError(error)

        # 4. Once no work is left, the node moves on: to where its chain leads, or by a transition.
        if now.profile in self._now.record.chains:
            return
        self._now = moves.finish_entering(self._now)
        self._settled = self._now.draft
        if self._leads_to:
            self._now = moves.move(self._now, self._leads_to)
        else:
            self._takes_one_of(now.rules.transitions, interrupting=False)

    def _takes_one_of(self, transitions: list[Transition], *, interrupting: bool) -> bool:
        if interrupting and not transitions:
            return False
        self._stage = "check"
        choice = moves.choose(self._now, transitions, interrupting=interrupting)
        self._result = self._result._replace(choice=choice)
        self._intents += choice.intents
        if choice.error:
            raise QueueworkerError(choice.error)
        if choice.winner:
            self._stage = "trigger"
            self._now = moves.take(self._now, choice.winner, choice)
        return bool(choice.winner)

    def _follow(self, look: Look) -> None:
        self._result = self._result._replace(look=look)
        failed = look.chain if look.chain and look.chain.failed else None
        output = look.result.output if look.result else ""
        if failed and (
            instead := upgrades.after_a_failure(self._now, failed.triggers[0], str(failed.failed), output)
        ):
            self._now, self._leads_to = chains.run(*instead, OPERATIONAL), OPERATIONAL
            return
        self._intents += [*look.intents, *(telling_of(look.hold) if look.hold else ())]
        if look.error:
            raise QueueworkerError(look.error)
        self._now = chains.follow(self._now, look, self._work if isinstance(self._work, Order) else None)

    def _notify(self) -> str | None:
        """What was sent stays recorded, whatever fails afterwards."""
        if not self._now.rules.notify:
            return None
        self._stage = "notification"
        due = messages.due(self._now)
        self._result = self._result._replace(messages=due)
        self._intents += due.intents
        self._now = self._now.on(due.recorded_on(self._now.draft))
        self._settled = due.recorded_on(self._settled)
        return due.error
