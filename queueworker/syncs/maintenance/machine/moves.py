"""Choosing one of a state's transitions, and taking it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from queueworker.kube.objects import labels_of
from ..checks.agent import ActionFailed, boot_of
from ..file.config import Transition
from ..gate import Deed, Ruling, Situation, admissions, drainable, judge, loops, note_answers
from ..holds import Awaited, Hold
from ..record import IN_MAINTENANCE, REQUIRED, THEIRS, Notice, ProfileState, time_after
from ..work import Intent, Note, Timer, telling_of
from . import chains, lines
from .phases import Lacking, Phase, Work

_IN_LINE = Hold("line", "it goes when it is first in line", Awaited.TURN)


class Choice(NamedTuple):
    rulings: Sequence[Ruling]
    interrupting: bool  # These transitions were judged while the state's work was unfinished.
    intents: Sequence[Intent]
    winner: Ruling | None = None
    error: str | None = None  # A check could not be answered, so nothing was chosen.


def interrupts(now: Situation, phase: Phase, work: Work) -> list[Transition]:
    """Give the transitions that may call off the work of a phase."""
    has_failed, visit = bool(now.chain and now.chain.failed_action), now.record.visit_of(now.profile)
    match phase, work:
        case Phase.IDLE | Phase.WAITING | Phase.STAYING | Phase.VERIFYING | Phase.RECOVERING, _:
            return []  # There is no work to call off.
        case (Phase.ACTING | Phase.ACTED, _) | (Phase.STRANDED, Lacking(may_have_started=True)):
            return []
        case _:
            # What an action has begun is finished. After a failure the node keeps its place, unless the
            # file says what to do then.
            may_stop = phase != Phase.FAILED and not (visit and visit.has_acted) and not _is_upgrading(now)
            return ways_out(now, interrupts=may_stop, after_failure=has_failed)


def _is_upgrading(now: Situation) -> bool:
    upgrade = now.record.standing.upgrade
    return bool(upgrade and upgrade.is_unconfirmed)


def ways_out(now: Situation, *, interrupts: bool, after_failure: bool = False) -> list[Transition]:
    on_failure = set(now.config.checks_in(now.profile, ActionFailed) if after_failure else ())
    # An interrupt whose own triggers are still running must not start them again.
    taken = (now.entry.current, now.chain and now.chain.next)
    ways = [way for way in now.rules.transitions if way.next not in taken or now.policy]
    return [w for w in ways if (interrupts and w.interrupts) or on_failure & set(w.names) - w.check.negated]


def is_asked_to_stay(now: Situation, phase: Phase) -> bool:
    """A new request calls off a way out that has yet to hand the node back. A policy's work can follow it."""
    if (phase == Phase.ORDERING and not now.policy) or _is_upgrading(now):
        return False
    is_leaving = now.chain and now.chain.next and not now.chain.failed and now.config.is_requested(now.step)
    ways = now.open_ways(now.rules.transitions)
    return bool(is_leaving) and not any(ruling.passes() for ruling in judge(now, ways))


def choose(now: Situation, transitions: list[Transition], *, interrupting: bool) -> Choice:
    """The first transition that its checks and the guards allow wins."""
    rulings = judge(now, now.open_ways(transitions))
    verdicts = {name: verdict for ruling in rulings for name, verdict in ruling.verdicts.items()}
    intents: list[Intent] = [Note(note_answers(now, verdicts))]
    # The timers of what nodes wait for together wake only the first in its line, so they are not set here.
    checks, is_waiting = now.config.checks, now.entry.current == REQUIRED
    together = {n for n in verdicts if checks[n].is_budget or (is_waiting and checks[n].is_the_same_for_all)}
    intents += [Timer(verdict.changes_in) for name, verdict in verdicts.items() if name not in together]
    if error := "; ".join(f"{name}: {v.error}" for name, v in verdicts.items() if v.error is not None):
        return _choose_in_spite_of(error, now, Choice(rulings, interrupting, intents))

    for position, ruling in enumerate(rulings):
        if ruling.is_ignored:
            continue
        waiting = list(lines.waiting_for_others(ruling))
        if Deed.ADVANCE in ruling.deeds and (ruling.passes() or waiting):  # Its own checks let it go.
            ruling = rulings[position] = ruling.guarded()
            intents.append(Note(loops.note(now, is_due=True)))
        if ruling.guard:
            intents += telling_of(ruling.guard, lines.position(now))
            if ruling.guard.name == drainable.BLOCKED_LAST:
                intents.append(Note({drainable.BLOCKED_LAST: {now.profile: drainable.stepping_back(now)}}))
            continue
        if ruling.passes() and (its_lines := lines.before_its_turn(ruling)):
            ruling = rulings[position] = ruling._replace(guard=_IN_LINE)
            intents += its_lines
        intents += waiting
        if ruling.passes() and not ruling.guard:
            return Choice(rulings, interrupting, intents, ruling)
    return Choice(rulings, interrupting, intents)


def _choose_in_spite_of(error: str, now: Situation, choice: Choice) -> Choice:
    """A check that cannot be answered admits nobody. But it strands no node that is out already.

    The drain may have evicted the very Prometheus that is asked.
    """
    is_visit = now.config.is_visit(now.profile)
    for ruling in choice.rulings if choice.interrupting or is_visit else ():
        if ruling.is_certain and ruling.passes() and not (ruling.stays or ruling.deeds):
            return choice._replace(winner=ruling)
    if not (choice.interrupting and is_visit and now.entry.current == IN_MAINTENANCE):
        return choice._replace(error=error)
    notice = Notice(
        "CheckUnanswered", f"Profile {now.profile} goes on, though a check cannot be answered: {error}"
    )
    return choice._replace(intents=[*choice.intents, notice])


def take(now: Situation, winner: Ruling, choice: Choice) -> Situation:
    needs_admission = admissions.is_needed(winner)
    # The writer judges one admission for each write, and goes by the labels that are stored. So if this
    # pass has an admission already, or has edited a label, the move is left to the next pass.
    too_early = now.draft.admission or labels_of(now.node) != labels_of(now.stored.node)
    if winner.stays or (needs_admission and too_early):
        return now
    if needs_admission:
        now = now.on(now.draft._replace(admission=admissions.request(winner, choice.rulings)))
    # Work that is called off has done nothing to the machine. After a failure, the file has taken charge.
    is_at_rest = not (choice.interrupting and (now.chain or now.entry.entering))
    has_rebooted = bool(now.record.survey and now.record.survey.boot != boot_of(now.node))
    was_worked_on = is_at_rest or (has_rebooted and not (now.chain and now.chain.failed))
    triggers = chains.way_out(
        now, winner.transition.triggers, winner.transition.next, was_worked_on=was_worked_on
    )
    visit = now.record.visit_of(now.profile)
    was_in_vain = winner.transition.says and visit and not (visit.asked_by or visit.has_acted)
    if choice.interrupting or was_in_vain:
        now = _drop_the_work(now, winner.transition)
    return _run_and_move(_mark_a_foreign_cordon(now), triggers, winner.transition.next)


def _drop_the_work(now: Situation, transition: Transition) -> Situation:
    message = f'Profile {now.profile} was interrupted in {now.entry.current} by "{transition.check.text}"'
    message = (
        f"The visit under {now.profile} was called off: {transition.says}" if transition.says else message
    )
    draft = now.draft.keeping(now.record.with_chain(now.profile, None)).because(message)
    failure = now.chain and now.chain.failed
    draft = draft.ending(
        now.profile,
        "failed" if failure else "interrupted",
        failure or transition.says or transition.check.text,
    )
    return now.on(draft.announcing(Notice("MaintenanceInterrupted", message, "Normal")))


def _mark_a_foreign_cordon(now: Situation) -> Situation:
    """A cordon is someone else's if it is there before any of the node's profiles would have made one."""
    config, record = now.config, now.record
    is_unmarked = record.cordoned and record.cordoned_by is None and config.handles_cordons(now.profile)
    if is_unmarked and not any(config.cordons_by(name, record.profiles[name].current) for name in now.active):
        return now.keeping(record._replace(cordoned_by=THEIRS))
    return now


def _run_and_move(now: Situation, triggers: list[str], target: str) -> Situation:
    now = chains.run(now, triggers, None if target == IN_MAINTENANCE else target)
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


def finish_entering(now: Situation) -> Situation:
    entered = now.record.with_entry(now.profile, replace(now.entry, previous=now.entry.current))
    return now.keeping(entered, f"{now.profile} entered {now.entry.current}") if now.entry.entering else now


def move(now: Situation, target: str) -> Situation:
    moment = time_after(now.view.now, now.entry.transition, *now.record.notified.values())
    record = now.record.with_entry(now.profile, ProfileState(moment, target, now.entry.current))
    notice = Notice("ChangedMaintenanceState", f"The node is now {target} in profile {now.profile}", "Normal")
    cause = f"{now.profile}: {now.entry.current} -> {target}"
    return now.on(now.draft.keeping(record).because(cause).announcing(notice))
