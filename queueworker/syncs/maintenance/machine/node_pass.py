"""One pass over one node: its record is repaired, each profile takes a step, and one patch writes it all."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import TypeVar

from queueworker.contract import Action, Change, Count, Create, NodePatch, Plan, Report, Stall, Waiter, edits
from queueworker.errors import did_you_mean
from queueworker.kube.events import Event
from queueworker.kube.objects import Obj, id_of, labels_of, pick, reference_to
from queueworker.kube.patches import merged
from ..checks.expedites import expedite_of
from ..checks.skips import Skip, skip_of
from ..gate import Inputs
from ..holds import Hold
from ..record import IN_MAINTENANCE, OPERATIONAL, Draft, NodeRecord, Notice, logs_details
from ..settings import NAME
from ..work import Intent, Note, OpenOrder, Timer, drains, orders, telling_of
from . import alarms, bookkeeping, conditions, membership, messages, repairs, requests, standing
from .profile_pass import ProfilePass
from .results import ProfileResult

T = TypeVar("T")

_SLACK = 0.005  # A timer must not fall just short of the moment that it waits for.


def decide(inputs: Inputs) -> Plan:
    if skip := skip_of(inputs.view, inputs.name):
        return _skipped(inputs, skip)
    draft = membership.with_its_goal(inputs, standing.lifted(inputs, repairs.repaired(inputs)))
    if hold := repairs.beyond_repair(inputs, draft.record):
        return _stopped(inputs, hold)
    intents = [intent for hold in repairs.orphans(inputs, draft.record) for intent in telling_of(hold)]
    draft, noticed = repairs.notice_an_uncordon(inputs, repairs.attach_and_detach(inputs, draft))

    before, results, in_maintenance = draft.record, [], False
    for profile in inputs.active:
        in_maintenance = in_maintenance or bool(draft.record.in_maintenance)
        results.append(ProfilePass(inputs.of_profile(profile, draft, in_maintenance=in_maintenance)).run())
        draft = results[-1].now.draft

    news, sent = messages.unsent(inputs)
    draft = completed(inputs, before, draft, results, sent)
    intents += [*news, *standing.reports(inputs, draft.record), *alarms.without_a_profile(inputs)]
    intents += [*noticed, *(intent for result in results for intent in result.intents)]
    intents += alarms.overdue(inputs, draft.record)
    if expedite := expedite_of(inputs.view, draft.node):
        intents.append(Timer((expedite.until - inputs.view.now).total_seconds()))
    intents += [
        *alarms.silent_agent(inputs),
        *alarms.unknown_version(inputs),
        *requests.answers(inputs, draft, results),
    ]
    return _plan(inputs, draft, results, intents)


def completed(
    inputs: Inputs, before: NodeRecord, draft: Draft, results: list[ProfileResult], sent: list[str]
) -> Draft:
    """Bring the rest of the record in line with what the profiles have done."""
    draft = bookkeeping.completed(inputs, before, draft, results)
    return membership.recorded(inputs, standing.updated(inputs, draft, results, sent))


def _skipped(inputs: Inputs, skip: Skip) -> Plan:
    draft, (intents, sent) = standing.skipped(inputs, inputs.stored, skip), messages.unsent(inputs)
    draft = completed(inputs, draft.record, draft, [], sent)
    intents += [*requests.patches(inputs.view, inputs.name, ("Held", str(skip)))]
    plan = _plan(inputs, draft, [], [*intents, Timer((skip.until - inputs.view.now).total_seconds())])
    details = _details(inputs, []) | {"skipped": f"{skip}; `queueworker skip {inputs.name} --end` ends that"}
    return replace(plan, report=replace(plan.report, details=details))


def _plan(inputs: Inputs, draft: Draft, results: list[ProfileResult], intents: list[Intent]) -> Plan:
    def only(kind: type[T]) -> tuple[T, ...]:
        return tuple(intent for intent in intents if isinstance(intent, kind))

    patch, requeue = _patch(inputs, draft, results), inputs.config.requeue
    # A quiet node's timer is rounded up, so that those of the fleet fall due together and share jobs.
    quiet = requeue + -(inputs.view.now.timestamp() + requeue) % min(requeue / 4, 10)
    order = next((wanted.order for wanted in only(OpenOrder)), None)
    actions = (intent for intent in intents if isinstance(intent, Action))
    summaries = [result.look.progress.summary() for result in results if result.look and result.look.progress]
    created = [id_of(each.obj) for each in only(Create)]
    errors = [f"cannot create {id}: {inputs.obstacles[id].cause}" for id in created if id in inputs.obstacles]
    errors += [f"profile {r.now.profile}: {r.failure.stage}: {r.failure.cause}" for r in results if r.failure]
    return Plan(
        node_patch=patch,
        actions=(*orders.patches(inputs.view, inputs.name, order), *actions),
        counts=only(Count),
        warnings=tuple(_event(inputs, warning) for warning in only(Notice)),
        # The node keeps its position in line until it is admitted, which the writer may still refuse.
        waiters=None if draft.admission else tuple(sorted(only(Waiter), key=lambda waiter: -waiter.since)),
        error="; ".join(errors) or None,
        again=min([quiet, *(timer.seconds for timer in only(Timer) if timer.seconds is not None)]) + _SLACK,
        notes=reduce(merged, (note.fields for note in only(Note)), {}),
        report=Report(
            draft.record.label or OPERATIONAL,
            stalls=only(Stall),
            waits_for=summaries[-1] if summaries else None,
            outlook=_outlook(inputs, draft.record) if patch or summaries else None,
            details=_details(inputs, results),
            log_details=logs_details(inputs.stored.node),
        ),
        revise=lambda obstacles: decide(replace(inputs, obstacles=obstacles)),
    )


def _patch(inputs: Inputs, draft: Draft, results: list[ProfileResult]) -> NodePatch | None:
    stored = inputs.stored.node
    patch = NodePatch(
        stored,
        {} if draft.node is stored else edits(stored, draft.node),
        "; ".join(draft.causes) or "bring the maintenance labels and annotations up to date",
        events=tuple(_event(inputs, notice) for notice in draft.notices),
        rules=inputs.config.version,
        pause_scopes=tuple(result.now.pause_scope for result in results if not result.stopped),
        admission=draft.admission,
    )
    # Conditions need a request of their own, so they follow once the rest of the Node is as it should be.
    is_due = inputs.config.settings.conditions and not patch.body
    if is_due and (changed := list(conditions.changes(inputs, draft.record, results))):
        cause = "; ".join(condition["message"] for condition in changed)
        return replace(patch, body={"status": {"conditions": changed}}, cause=cause, status=True)
    return patch if patch.body else None


def _stopped(inputs: Inputs, hold: Hold) -> Plan:
    """The Node is left as it is. Unless the hold is a stall, the key fails, so that people hear of it."""
    answers = requests.patches(inputs.view, inputs.name, ("Held", str(hold)))
    summary = IN_MAINTENANCE if hold.stall else "the state annotation is corrupt"
    stalls = (Stall(hold.stall, str(hold)),) if hold.stall else ()
    return Plan(
        actions=(*orders.patches(inputs.view, inputs.name, None), *answers),
        warnings=(_event(inputs, Notice("InvalidMaintenanceData", str(hold))),),
        error=None if stalls else str(hold),
        report=Report(summary, stalls=stalls, details=_details(inputs, [])),
    )


def _event(inputs: Inputs, notice: Notice) -> Event:
    about = reference_to(inputs.stored.node)
    return Event(about, notice.type, notice.reason, notice.message, NAME, "ChangeMaintenanceState")


def _details(inputs: Inputs, results: Sequence[ProfileResult]) -> Obj:
    config, node = inputs.config, inputs.stored.node
    details = {
        "node": inputs.name,
        "labels": pick(labels_of(node), *config.label_filter),
        "profiles": [result.as_json() for result in results],
    }
    unknown = [
        f'its profile "{name}" is not in the file, so it does nothing{did_you_mean(name, config.profiles)}'
        for name in config.profiles_of(node)
        if name not in config.profiles
    ]
    if expedite := expedite_of(inputs.view, node):
        details["expedited"] = str(expedite)
    return details | ({"unknownProfiles": unknown} if unknown else {})


def _outlook(inputs: Inputs, record: NodeRecord) -> Callable[[], Iterable[Change]] | None:
    """Give what `plan` shows of a drain that lies ahead."""
    for name in inputs.active if not record.is_drained else ():
        if record.profiles[name].current != OPERATIONAL and (trigger := inputs.config.first_drain(name)):
            return partial(drains.preview, inputs, name, trigger)
    return None
