"""One profile's share of a pass: enter, notify, check, move. It moves one step at most."""

from dataclasses import replace
from functools import partial

import orjson

from queueworker.contract.editing import editable, editing
from queueworker.contract.pauses import scope_of
from queueworker.contract.plan import Count
from queueworker.errors import QueueworkerError
from queueworker.kube.objects import Obj, digest, labels_of, name_of, uid_of
from queueworker.syncs.maintenance.checks.agent import ActionFailed, agent_of
from queueworker.syncs.maintenance.file.config import Transition
from queueworker.syncs.maintenance.machine import messages, shuffles
from queueworker.syncs.maintenance.machine.loops import LoopGuard
from queueworker.syncs.maintenance.machine.progress import Progress
from queueworker.syncs.maintenance.machine.transitions import Judge
from queueworker.syncs.maintenance.plugin.kinds import Step, Trigger
from queueworker.syncs.maintenance.record import cordons
from queueworker.syncs.maintenance.record.cordons import Chain
from queueworker.syncs.maintenance.record.state import IN_MAINTENANCE, OPERATIONAL, PAUSE_KIND, ProfileState
from queueworker.syncs.maintenance.triggers import Eviction, RunOnNode
from queueworker.syncs.maintenance.work.drains import Look
from queueworker.syncs.maintenance.work.orders import Order

FAILED = "ChangeMaintenanceStateFailed"
_FAILURES = "maintenance_controller_transition_failure_count"


class ProfilePass:
    def __init__(self, progress: Progress, name: str) -> None:
        self._progress = progress
        self._config = progress.config
        self._name = name
        self.pause_scope = scope_of(PAUSE_KIND, name)
        self._entry = progress.state.profiles[name]
        self._rules = progress.config.profiles[name][self._entry.current]
        self._loop = LoopGuard(progress, name)
        self._stage = "enter"
        self._applied: Obj = {"next": self._entry.current, "error": "", "transitions": []}
        self.report: Obj = {"name": name, "state": self._entry.current, "since": self._entry.transition}
        self.report["applied"] = self._applied

    def run(self) -> None:
        """A failure undoes this profile's unfinished edits, and leaves the other profiles alone."""
        self._kept = orjson.dumps(self._progress.node)
        try:
            self._advance()
        except Exception as error:
            self._progress.node = editable(orjson.loads(self._kept))
            cause = str(error) if isinstance(error, QueueworkerError) else repr(error)
            message = (
                f"The {self._stage} stage of profile {self._name} failed; it stays {self._entry.current}"
            )
            self._applied["error"] = cause
            self._progress.errors.append(f"profile {self._name}: {self._stage}: {cause}")
            failure = self._progress.event("Normal", FAILED, f"{message}: {cause}")
            self._progress.warnings.append(failure)
            # Each pass counts, or the rate of a failure that lasts would fall to zero.
            this_pass = digest([self._name, self._progress.view.now])
            self._progress.counts.append(Count(this_pass, lambda: [(_FAILURES, {"profile": self._name}, 1)]))

    def _advance(self) -> None:
        progress, entry = self._progress, self._entry
        chain = cordons.chains_of(progress.node).get(self._name)
        if entry.entering and entry.current != OPERATIONAL:
            occasion = digest([uid_of(progress.node), self._name, entry.transition])
            moved = partial(shuffles.count, progress.view, name_of(progress.node), self._name, entry.current)
            progress.counts.append(Count(occasion, moved))
        waiting_at = self._trigger_of(chain) if chain else None
        order = (
            Order(progress, self._name, chain, waiting_at)
            if chain and isinstance(waiting_at, RunOnNode)
            else None
        )
        if (chain or entry.entering) and self._is_interrupted(chain, order):
            return
        self._stage = "trigger" if chain and chain.next else "enter"
        if chain and order:
            finished = self._await_action(chain, order)
        elif chain:
            finished = self._await_drain(chain, waiting_at)
        else:
            finished = self._enter() if entry.entering else not self._hands_over_again()
        self._stage = "notification"
        if failures := messages.notify(progress, self._step(), self.report):
            if not (chain or entry.entering) and self._is_interrupted(None, None):
                return
            self._stage = "notification"
            raise QueueworkerError("; ".join(failures))
        if not finished:
            return
        if entry.entering:
            progress.causes.append(f"{self._name} entered {entry.current}")
            progress.state.profiles[self._name] = replace(entry, previous=entry.current)
        if chain or entry.entering:  # Those triggers have finished, so their edits stay.
            self._kept = orjson.dumps(progress.node)
        if chain and chain.next:
            self._move(chain.next, self._moment())
        else:
            self._choose(self._rules.transitions)

    def _enter(self) -> bool:
        names = self._rules.enter
        relies_on_drain = names and self._entry.current == IN_MAINTENANCE and not self._config.actions(names)
        return not (relies_on_drain and self._drains_again(names, None)) and self._run_chain(names)

    def _hands_over_again(self) -> bool:
        """Whoever asked for the node needs it empty, so it is drained anew once it has its cordon back."""
        if self._entry.current != IN_MAINTENANCE or not cordons.is_cordoned(self._progress.node):
            return False
        return self._config.is_requested(self._step()) and self._drains_again([], None)

    def _drains_again(self, names: list[str], then: str | None) -> bool:
        """If someone has uncordoned the drained node, these triggers wait until it is drained once more."""
        if (trigger := cordons.spoiled_drain(self._progress.node)) not in self._config.triggers:
            return False
        self._wait_at([str(trigger), *names], then)
        return True

    def _wait_at(self, names: list[str], then: str | None) -> None:
        progress = self._progress
        chain = Chain(names, progress.now_after(), self._entry.transition, then)
        if isinstance(trigger := self._config.triggers[names[0]], RunOnNode):
            agent = agent_of(progress.stored, progress.view)
            chain = replace(chain, agent=uid_of(agent) if agent else None)
            progress.causes.append(f"{self._name} is about to order {trigger.action}")
        else:
            progress.node["metadata"]["annotations"].pop(cordons.DRAINED, None)
            progress.causes.append(f"{self._name} starts a drain")
        cordons.set_chain(progress.node, self._name, chain)

    def _is_interrupted(self, chain: Chain | None, order: Order | None) -> bool:
        """A check that cannot be answered raises, so the work does not go on unjudged."""
        may_interrupt = not (chain and order) or order.may_be_dropped
        has_failed = chain and chain.failed and not (order and order.is_done)
        on_failure = self._config.checks_in(self._name, ActionFailed).keys() if has_failed else set()
        ways_out = [
            transition
            for transition in self._rules.transitions
            if (transition.interrupts and may_interrupt)
            or on_failure & set(transition.check.names) - transition.check.negated
            # An interrupt whose own triggers are still running must not start them again.
            if transition.next not in (self._entry.current, chain and chain.next)
        ]
        return bool(ways_out) and self._choose(ways_out, interrupting=True)

    def _choose(self, transitions: list[Transition], *, interrupting: bool = False) -> bool:
        """Take the first transition that holds, and say whether there was one."""
        self._stage = "check"
        progress, judge = self._progress, Judge(self._config, self._step())
        for transition in transitions:
            judge.run(transition)
        self._applied["transitions"] = judge.reports(transitions)
        for timer in judge.timers():
            progress.again_in(timer)
        if interrupting:  # A broken check in one of them must not keep another from stopping the work.
            transitions = [t for t in transitions if judge.is_certain(t)]
        if judge.errors and not (interrupting and any(map(judge.holds, transitions))):
            raise QueueworkerError("; ".join(f"{name}: {error}" for name, error in judge.errors.items()))
        for transition in (t for t in transitions if not judge.barred(t)):
            wins, stays = judge.holds(transition), transition.next == self._entry.current
            blocking = [] if wins and not stays else judge.blocking(transition)
            waiters = judge.waiters(blocking) if stays == wins else []
            if (wins or waiters) and self._loop.holds_back(transition.next):
                continue
            progress.waiters += waiters
            if not wins:
                progress.stalls += judge.stalls(blocking)
                continue
            needs_admission = judge.needs_admission(transition)
            # The writer judges one admission per write, by the stored labels. Any other waits a pass.
            too_early = progress.admission or labels_of(progress.node) != labels_of(progress.stored)
            if not (stays or (needs_admission and too_early)):
                if interrupting:
                    self._drop_the_work(transition)
                self._take(transition)
                if needs_admission:
                    progress.admission = judge.admission(transition)
            return True
        return False

    def _drop_the_work(self, transition: Transition) -> None:
        chain = cordons.chains_of(self._progress.node).get(self._name)
        self._progress.endings[self._name] = "failed" if chain and chain.failed else "interrupted"
        cordons.set_chain(self._progress.node, self._name, None)
        message = (
            f'Profile {self._name} was interrupted in {self._entry.current} by "{transition.check.text}"'
        )
        self._progress.causes.append(message)
        self._progress.events.append(self._progress.event("Normal", "MaintenanceInterrupted", message))

    def _take(self, transition: Transition) -> None:
        self._stage = "trigger"
        progress, config, moment = self._progress, self._config, self._moment()
        inherited = any(
            config.cordons_by(name, progress.state.profiles[name].current) for name in progress.active
        )
        if config.handles_cordons(self._name) and not inherited:
            cordons.note_foreign_cordon(progress.node)
        admitted = transition.next == IN_MAINTENANCE
        finished = self._run_chain(transition.triggers, None if admitted else transition.next)
        if not finished and admitted:
            # The node must count as in maintenance before a pod leaves it, so the rest joins its entry.
            chain = cordons.chains_of(progress.node)[self._name]
            rest = chain.triggers + config.profiles[self._name][IN_MAINTENANCE].enter
            cordons.set_chain(progress.node, self._name, replace(chain, triggers=rest, during=moment))
        elif not finished:
            return
        self._move(transition.next, moment)

    def _move(self, target: str, moment: str) -> None:
        progress = self._progress
        progress.state.profiles[self._name] = ProfileState(moment, target, self._entry.current)
        progress.busy = progress.busy or target == IN_MAINTENANCE
        progress.causes.append(f"{self._name}: {self._entry.current} -> {target}")
        message = f"The node is now {target} in profile {self._name}"
        progress.events.append(progress.event("Normal", "ChangedMaintenanceState", message))
        self._applied["next"] = target

    def _run_chain(self, names: list[str], then: str | None = None) -> bool:
        """Give False if it stopped at a drain or an action, which begins once the Node records it."""
        for position, name in enumerate(names):
            with editing(self._progress.node, name):
                self._config.triggers[name].run(self._step())
            if self._config.actions([name]) == {"drain"} or isinstance(
                self._config.triggers[name], RunOnNode
            ):
                self._wait_at(names[position:], then)
                return False
        return True

    def _trigger_of(self, chain: Chain) -> Trigger | None:
        return (
            self._config.triggers[chain.triggers[0]]
            if self._config.triggers.keys() >= set(chain.triggers)
            else None
        )

    def _await_drain(self, chain: Chain, trigger: Trigger | None) -> bool:
        if not isinstance(trigger, Eviction):
            needed = ", ".join(chain.triggers)
            raise QueueworkerError(
                f"the work under way needs the triggers {needed}; put them back in the file"
            )
        look = Look(self._progress, self._name, chain, trigger)
        self.report["drain"] = look.report
        if not look.is_finished():
            return False
        del self.report["drain"]
        self._progress.has_drained = True
        self._progress.node["metadata"]["annotations"][cordons.DRAINED] = chain.triggers[0]
        return self._go_on(chain, "has drained the node")

    def _await_action(self, chain: Chain, order: Order) -> bool:
        if order.is_done:
            return self._go_on(chain, f"has finished the action {order.report['action']}")
        if order.started or chain.failed or not self._drains_again(chain.triggers, chain.next):
            self.report["action"] = order.report
            order.follow()
        return False

    def _go_on(self, chain: Chain, cause: str) -> bool:
        self._progress.causes.append(f"{self._name} {cause}")
        cordons.set_chain(self._progress.node, self._name, None)
        rest = chain.triggers[1:]
        relies_on_drain = rest and not self._config.actions(rest)
        return not (relies_on_drain and self._drains_again(rest, chain.next)) and self._run_chain(
            rest, chain.next
        )

    def _moment(self) -> str:
        return self._progress.now_after(self._entry.transition, *self._progress.state.notifications.values())

    def _step(self) -> Step:
        return Step(self._progress.node, self._name, self._entry, self._progress.view, self._progress.busy)
