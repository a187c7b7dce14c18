"""One pass over one node: each of its profiles in turn, then a single patch."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

from queueworker.contract.actions import Change, NodePatch, Obstacle
from queueworker.contract.editing import editable, edits
from queueworker.contract.plan import Plan, Report, Stall
from queueworker.contract.view import View
from queueworker.errors import did_you_mean
from queueworker.kube.events import Event
from queueworker.kube.objects import Obj, labels_of, name_of, pick, reference_to
from queueworker.syncs.maintenance.checks.rollouts import Wave
from queueworker.syncs.maintenance.file.config import Config
from queueworker.syncs.maintenance.machine import conditions, overdue, repairs, requests
from queueworker.syncs.maintenance.machine.profile_pass import ProfilePass
from queueworker.syncs.maintenance.machine.progress import EVENT_SOURCE, Progress
from queueworker.syncs.maintenance.record import cordons, places, state, visits, waves
from queueworker.syncs.maintenance.record.state import (
    IN_MAINTENANCE,
    OPERATIONAL,
    STATES,
    CorruptState,
    NodeState,
    ProfileState,
)
from queueworker.syncs.maintenance.work import orders
from queueworker.syncs.maintenance.work.drains import preview


def decide(config: Config, node: Obj, view: View, notes: Obj, obstacles: Mapping[str, Obstacle]) -> Plan:
    try:
        progress = _begin(config, node, view, notes, obstacles)
        as_stored = NodeState(dict(progress.state.profiles), dict(progress.state.notifications))
        repairs.repair(progress)
        if invalid := _counted_states(progress) - set(STATES):
            raise CorruptState(f'"{min(invalid)[:60]}" is not a state')
    except (CorruptState, repairs.UnknownHolder) as error:
        plan = _corrupt(node, error) if isinstance(error, CorruptState) else _unknown_holder(node)
        answers = requests.patches(view, name_of(node), ("Held", plan.warnings[0].message))
        report = replace(plan.report, details=_details(config, node, []))
        return replace(plan, actions=(*orders.patches(view, name_of(node), None), *answers), report=report)
    _attach_and_detach(progress)
    _check_still_drained(progress)
    progress.busy, before = bool(progress.in_maintenance()), dict(progress.state.profiles)
    acting, reports = [], []
    for name in progress.active:
        profile = ProfilePass(progress, name)
        if pause := view.pauses.all.get(profile.pause_scope):
            profile.report["paused"] = str(pause)
        else:
            acting.append(profile.pause_scope)
            profile.run()
        reports.append(profile.report)

    for name in progress.unsent:  # Recording the shared time would silence the profile that failed.
        progress.state.notifications[name] = progress.sent_before.get(name, state.NEVER)
    summary = max(_counted_states(progress), key=STATES.index, default=OPERATIONAL)
    metadata = progress.node["metadata"]
    metadata["labels"][state.STATE_LABEL] = summary
    metadata["annotations"][state.DATA] = (
        node["metadata"]["annotations"][state.DATA]
        if progress.state == as_stored
        else progress.state.encode()
    )
    ambiguous = any(
        config.drains_to_leave(name, progress.state.profiles[name].current) for name in progress.active
    )
    cordons.reset_mark_if_uncordoned(progress.node, could_be_inherited=ambiguous)
    if summary == OPERATIONAL and not cordons.chains_of(progress.node):
        metadata["annotations"].pop(cordons.DRAINED, None)
    repairs.record(progress)
    visits.record(progress, before)
    _stamp_waves(progress)
    overdue.report(progress)
    overdue.report_halt(progress)
    progress.actions += requests.answer(progress, reports)
    orders.report_missing_agent(progress)
    body = edits(node, progress.node)
    changed = list(conditions.changes(progress, reports)) if config.settings.conditions else []
    patch = NodePatch(
        node,
        body,
        "; ".join(progress.causes) or "bring the maintenance labels and annotations up to date",
        events=tuple(progress.events),
        rules=config.version,
        pause_scopes=tuple(acting),
        admission=progress.admission,
    )
    # Conditions are a subresource, so they follow once the rest of the Node is in order.
    if changed and not body:
        cause = "; ".join(each["message"] for each in changed)
        patch = replace(patch, body={"status": {"conditions": changed}}, cause=cause, status=True)
    # Rounded up, so that the fleet's timers fall due together and share jobs.
    progress.again_in(config.requeue + -(view.now.timestamp() + config.requeue) % min(config.requeue / 4, 10))
    return Plan(
        node_patch=patch if patch.body else None,
        actions=(*orders.patches(view, name_of(node), progress.order), *progress.actions),
        counts=tuple(progress.counts),
        warnings=tuple(progress.warnings),
        waiters=None
        if progress.admission
        else tuple(
            sorted(progress.waiters, key=lambda waiter: -waiter.since)
        ),  # It stays in line until it is in.
        error="; ".join(progress.errors) or None,
        again=progress.again,
        notes=progress.notes,
        report=Report(
            summary,
            stalls=tuple(progress.stalls),
            waits_for=progress.waits_for,
            outlook=_outlook(progress) if patch.body or progress.waits_for else None,
            details=_details(config, node, reports),
            log_details=labels_of(node).get(state.LOG_DETAILS_LABEL) == "true",
        ),
        revise=lambda obstacles: decide(config, node, view, notes, obstacles),
    )


def _begin(config: Config, node: Obj, view: View, notes: Obj, obstacles: Mapping[str, Obstacle]) -> Progress:
    known, copy, place = state.read_state(node), editable(node), places.place_of(node)
    try:
        chains = cordons.chains_of(node)
    except CorruptState:
        if not place:  # Otherwise the place has a copy of the drains.
            raise
        chains = {}
    if not chains:  # Even an empty one would pass for a drain under way, and hold back a cordon or uncordon.
        copy["metadata"]["annotations"].pop(cordons.CHAINS, None)
    active = [name for name in config.profiles_of(node) if name in config.profiles]
    return Progress(config, view, node, obstacles, copy, known, active, dict(known.notifications), notes)


def _details(config: Config, node: Obj, reports: list[Obj]) -> Obj:
    details = {
        "node": name_of(node),
        "labels": pick(labels_of(node), *config.label_filter),
        "profiles": reports,
    }
    unknown = [
        f'its profile "{name}" is not in the file, so it does nothing{did_you_mean(name, config.profiles)}'
        for name in config.profiles_of(node)
        if name not in config.profiles
    ]
    return details | ({"unknownProfiles": unknown} if unknown else {})


def _check_still_drained(progress: Progress) -> None:
    annotations, name = progress.node["metadata"]["annotations"], name_of(progress.node)
    was_uncordoned = progress.earlier_notes.get("uncordoned") or not cordons.is_cordoned(progress.node)
    if cordons.DRAINED in annotations and was_uncordoned:
        if not cordons.spoiled_drain(progress.stored):  # The cordon may be back before this write lands.
            progress.notes["uncordoned"] = True
        annotations[cordons.DRAINED] = cordons.SPOILED + annotations[cordons.DRAINED].removeprefix(
            cordons.SPOILED
        )
        if progress.in_maintenance():
            message = f"{name} was drained and is still in maintenance, but someone uncordoned it"
            progress.warn("DrainedNodeUncordoned", f"{message}, so pods may be back on it")


def _outlook(progress: Progress) -> Callable[[], Iterable[Change]] | None:
    for name in progress.active:
        is_due = progress.state.profiles[name].current != OPERATIONAL and not cordons.is_drained(
            progress.node
        )
        if is_due and (trigger := progress.config.first_drain(name)):
            return partial(preview, progress, name, trigger)
    return None


def _counted_states(progress: Progress) -> set[str]:
    entries = progress.state.profiles.items()
    return {e.current for name, e in entries if name in progress.active or e.current == IN_MAINTENANCE}


def _stamp_waves(progress: Progress) -> None:
    """The copy stays after maintenance, since the next wave's soak counts from when this node left."""
    annotations = progress.node["metadata"]["annotations"]
    if waves.WAVES in annotations or _counted_states(progress) - {OPERATIONAL}:
        checks = {name: progress.config.checks_in(name, Wave) for name in progress.active}
        orders = {name: [check.texts for check in found.values()] for name, found in checks.items() if found}
        annotations.pop(waves.WAVES, None)
        annotations |= {waves.WAVES: waves.ORDERS.dump_json(orders).decode()} if orders else {}


def _attach_and_detach(progress: Progress) -> None:
    profiles, named = progress.state.profiles, progress.config.profiles_of(progress.stored)
    for name in [name for name in profiles if name not in named and name not in progress.in_maintenance()]:
        del profiles[name]
        progress.causes.append(f"{name} was detached")
    for name in progress.active:
        if name not in profiles:
            profiles[name] = ProfileState(progress.now_after(), OPERATIONAL, OPERATIONAL)
            progress.causes.append(f"{name} was attached")
    for name, chain in cordons.chains_of(progress.node).items():
        stands = name in profiles and profiles[name].transition == chain.during
        if not (stands and (name in progress.active or profiles[name].current == IN_MAINTENANCE)):
            cordons.set_chain(progress.node, name, None)


def _corrupt(node: Obj, error: CorruptState) -> Plan:
    then = "the node keeps its place" if places.holds_place(node) else "the node starts afresh"
    message = f"The annotation {state.DATA} cannot be read: {error}. Repair it, or remove it: {then}"
    warning = Event(reference_to(node), "Warning", "InvalidMaintenanceData", message, EVENT_SOURCE)
    return Plan(warnings=(warning,), error=message, report=Report("the state annotation is corrupt"))


def _unknown_holder(node: Obj) -> Plan:
    name = name_of(node)
    message = (
        f"{name} keeps its place in maintenance, though it has lost the annotation {state.DATA}; "
        f"once it is fit for work, free the place: `kubectl uncordon {name}`"
    )
    warning = Event(reference_to(node), "Warning", "InvalidMaintenanceData", message, EVENT_SOURCE)
    return Plan(warnings=(warning,), report=Report(IN_MAINTENANCE, stalls=(Stall("orphaned", message),)))
