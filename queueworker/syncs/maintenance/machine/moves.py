"""Choosing one of a state's transitions, and taking it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from queueworker.contract.plan import Waiter
from queueworker.kube.objects import labels_of
from queueworker.syncs.maintenance.file.config import Transition
from queueworker.syncs.maintenance.gate import admissions, loops
from queueworker.syncs.maintenance.gate.guards import Deed
from queueworker.syncs.maintenance.gate.situation import Situation
from queueworker.syncs.maintenance.gate.transitions import Ruling, judge, note_answers
from queueworker.syncs.maintenance.machine import chains
from queueworker.syncs.maintenance.record.draft import Notice
from queueworker.syncs.maintenance.record.node_record import THEIRS
from queueworker.syncs.maintenance.record.state import IN_MAINTENANCE, ProfileState, time_after
from queueworker.syncs.maintenance.work.intents import Intents

_HEAD_START = 10 * 365 * 86400  # A node that someone has asked for stands in line as if it came this early.


@dataclass(frozen=True)
class Choice:
    rulings: Sequence[Ruling]
    interrupting: bool  # These transitions were judged while the state's work was unfinished.
    intents: Intents
    winner: Ruling | None = None
    error: str | None = None  # A check could not be answered, so nothing was chosen.


def choose(now: Situation, transitions: list[Transition], *, interrupting: bool = False) -> Choice:
    """The first transition that its checks and the guards allow wins."""
    rulings = judge(now, transitions)
    verdicts = {name: verdict for ruling in rulings for name, verdict in ruling.verdicts.items()}
    # A budget's timer wakes only the first in its line, so it is not set here.
    timers = tuple(v.changes_in for name, v in verdicts.items() if not now.config.checks[name].is_budget)
    intents = Intents(timers=timers, notes=(note_answers(now, verdicts),))
    # A broken check must not keep an interrupt from stopping the work, if that is certain without it.
    errors = [f"{name}: {verdict.error}" for name, verdict in verdicts.items() if verdict.error is not None]
    if errors and not (interrupting and any(each.is_certain and each.passes() for each in rulings)):
        return Choice(rulings, interrupting, intents, error="; ".join(errors))

    for position, ruling in enumerate(rulings):
        if ruling.is_ignored or not ruling.is_certain:
            continue
        waiting = _waiting_for_others(ruling)
        if ruling.passes() or waiting.waiters:  # Nothing else about this node keeps it from moving.
            ruling = rulings[position] = ruling.guarded()
            intents += Intents(notes=(loops.note(now, is_due=True),) if Deed.ADVANCE in ruling.deeds else ())
        if hold := ruling.guard:
            line = Waiter(hold.name, hold.wakes_on, _in_line_since(now), hold.changes_in)
            intents += Intents.telling_of(hold) + Intents(waiters=(line,) if hold.wakes_on else ())
            continue
        intents += waiting
        if ruling.passes():
            return Choice(rulings, interrupting, intents, ruling)
    return Choice(rulings, interrupting, intents)


def _waiting_for_others(ruling: Ruling) -> Intents:
    """A node stands in line while a way onward is shut, or while a transition that stays keeps it there."""
    passes, intents = ruling.passes(), Intents()
    for name in ruling.lines if ruling.stays or not passes else ():
        verdict = ruling.verdicts[name]
        if ruling.stays == passes:
            since = _in_line_since(ruling.now)
            intents += Intents(
                waiters=(Waiter(f"{name}={verdict.passed}", verdict.wakes_on, since, verdict.changes_in),)
            )
        if verdict.alarm and not (passes or verdict.passed):
            intents += Intents.telling_of(verdict.alarm)
    return intents


def _in_line_since(now: Situation) -> float:
    return now.entry.since.timestamp() - (_HEAD_START if now.config.is_requested(now.step) else 0)


def take(now: Situation, winner: Ruling, choice: Choice) -> Situation:
    needs_admission = admissions.is_needed(winner)
    # The writer judges one admission for each write, and goes by the labels that are stored. So if this
    # pass has an admission already, or has edited a label, the move is left to the next pass.
    too_early = now.draft.admission or labels_of(now.node) != labels_of(now.stored.node)
    if winner.stays or (needs_admission and too_early):
        return now
    if needs_admission:
        now = now.on(replace(now.draft, admission=admissions.request(winner, choice.rulings)))
    if choice.interrupting:
        now = _drop_the_work(now, winner.transition)
    return _run_and_move(_mark_a_foreign_cordon(now), winner.transition)


def _drop_the_work(now: Situation, transition: Transition) -> Situation:
    message = f'Profile {now.profile} was interrupted in {now.entry.current} by "{transition.check.text}"'
    draft = now.draft.keeping(now.record.with_chain(now.profile, None)).because(message)
    draft = draft.ending(now.profile, "failed" if now.chain and now.chain.failed else "interrupted")
    return now.on(draft.announcing(Notice("MaintenanceInterrupted", message, "Normal")))


def _mark_a_foreign_cordon(now: Situation) -> Situation:
    """A cordon is someone else's if it is there before any of the node's profiles would have made one."""
    config, record = now.config, now.record
    is_unmarked = record.cordoned and record.cordoned_by is None and config.handles_cordons(now.profile)
    if is_unmarked and not any(config.cordons_by(name, record.profiles[name].current) for name in now.active):
        return now.keeping(replace(record, cordoned_by=THEIRS))
    return now


def _run_and_move(now: Situation, transition: Transition) -> Situation:
    target = transition.next
    now = chains.run(now, transition.triggers, None if target == IN_MAINTENANCE else target)
    if not (chain := now.record.chains.get(now.profile)):
        return move(now, target)
    if target != IN_MAINTENANCE:
        return now  # It moves once the chain has finished.
    # The node must count against the budgets before a pod leaves it. So it moves at once, and the
    # unfinished triggers are put before those for entering maintenance.
    now = move(now, target)
    triggers = chain.triggers + now.config.profiles[now.profile][target].enter
    chain = replace(chain, triggers=triggers, during=now.record.profiles[now.profile].transition)
    return now.keeping(now.record.with_chain(now.profile, chain))


def move(now: Situation, target: str) -> Situation:
    moment = time_after(now.view.now, now.entry.transition, *now.record.notified.values())
    record = now.record.with_entry(now.profile, ProfileState(moment, target, now.entry.current))
    notice = Notice("ChangedMaintenanceState", f"The node is now {target} in profile {now.profile}", "Normal")
    cause = f"{now.profile}: {now.entry.current} -> {target}"
    return now.on(now.draft.keeping(record).because(cause).announcing(notice))
