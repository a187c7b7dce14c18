"""One pass over one node: each of its profiles in turn, then a single patch."""

from collections.abc import Mapping

from queueworker.kube.events import Event
from queueworker.kube.objects import Obj, labels_of, name_of, pick, reference_to
from queueworker.kube.patches import difference
from queueworker.syncs.intents import NodePatch, Plan, Setback
from queueworker.syncs.maintenance import cordons, state
from queueworker.syncs.maintenance.config import Config
from queueworker.syncs.maintenance.draft import EVENT_SOURCE, Draft, editable
from queueworker.syncs.maintenance.profile_pass import ProfilePass
from queueworker.syncs.maintenance.state import IN_MAINTENANCE, OPERATIONAL, STATES, CorruptState, Entry
from queueworker.syncs.view import View


def decide(config: Config, node: Obj, view: View, setbacks: Mapping[str, Setback]) -> Plan:
    try:
        draft = _begin(config, node, view, setbacks)
    except CorruptState as error:
        return _corrupt(node, error)
    as_stored = None if draft.state.rewrite else draft.state.encode()
    _attach_and_detach(draft)
    acting, reports = [], []
    for name in draft.active:
        profile = ProfilePass(draft, name)
        if pause := view.pauses.of_profile(name):
            profile.report["paused"] = str(pause)
        else:
            acting.append(name)
            profile.run()
        reports.append(profile.report)

    summary = max(
        (draft.state.profiles[name].current for name in draft.active), key=STATES.index, default=OPERATIONAL
    )
    metadata = draft.node["metadata"]
    metadata["labels"][state.STATE_LABEL] = summary
    encoded = draft.state.encode()
    metadata["annotations"][state.DATA] = (
        node["metadata"]["annotations"][state.DATA] if encoded == as_stored else encoded
    )
    cordons.forget_lifted_cordon(draft.node)
    patch = NodePatch(
        node,
        difference(pick(editable(node), "metadata", "spec"), pick(draft.node, "metadata", "spec")),
        "; ".join(draft.causes) or "bring the maintenance labels and annotations up to date",
        events=tuple(draft.events),
        rules=config.version,
        profiles=tuple(acting),
        admission=draft.admission,
    )
    # Rounded up, so that the fleet's timers fall due together and share jobs.
    draft.again_in(config.requeue + -(view.now.timestamp() + config.requeue) % min(config.requeue / 4, 10))
    return Plan(
        node_patch=patch if patch.body else None,
        notifications=tuple(draft.notifications),
        evictions=tuple(draft.evictions),
        shuffles=tuple(draft.shuffles),
        warnings=tuple(draft.warnings),
        waits=None if draft.admission else tuple(draft.waits),  # it keeps its place until it is admitted
        error="; ".join(draft.errors) or None,
        again=draft.again,
        summary=summary,
        report={
            "node": name_of(node),
            "labels": pick(labels_of(node), *config.label_filter),
            "profiles": reports,
        },
        log_report=labels_of(node).get(state.LOG_DETAILS_LABEL) == "true",
        revise=lambda setbacks: decide(config, node, view, setbacks),
    )


def _begin(config: Config, node: Obj, view: View, setbacks: Mapping[str, Setback]) -> Draft:
    known = state.read_state(node)
    cordons.drains_of(node)
    active = [name for name in state.profiles_of(node) if name in config.profiles]
    current = {known.profiles[name].current for name in active if name in known.profiles}
    if invalid := current - set(STATES):
        raise CorruptState(f'"{min(invalid)[:60]}" is not a state')
    sent = dict(known.notifications)
    return Draft(config, view, node, setbacks, editable(node), known, active, sent, IN_MAINTENANCE in current)


def _attach_and_detach(draft: Draft) -> None:
    profiles, named = draft.state.profiles, state.profiles_of(draft.stored)
    for name, entry in list(profiles.items()):
        if name in draft.active:
            continue
        where = "maintenance file" if name in named else f"label {state.PROFILE_LABEL}"
        message = (
            f"Profile {name} was removed from the {where} while in maintenance. "
            "Its place in the budget is free, and no trigger ran: check the node's cordon and labels"
        )
        warning = [draft.event("Warning", "MaintenanceProfileRemoved", message)] * (
            entry.current == IN_MAINTENANCE
        )
        if name in named:
            draft.warnings += warning
        else:
            del profiles[name]
            draft.events += warning
            draft.causes.append(f"{name} was detached")
    for name in draft.active:
        if name not in profiles:
            profiles[name] = Entry(draft.now_after(), OPERATIONAL, OPERATIONAL)
            draft.causes.append(f"{name} was attached")
    for name, drain in cordons.drains_of(draft.node).items():
        if name not in profiles or profiles[name].transition != drain.during:
            cordons.set_drain(draft.node, name, None)


def _corrupt(node: Obj, error: CorruptState) -> Plan:
    message = f"The annotation {state.DATA} cannot be read: {error}. Repair it, or remove it to start afresh"
    warning = Event(reference_to(node), "Warning", "InvalidMaintenanceData", message, EVENT_SOURCE)
    return Plan(warnings=(warning,), error=message, summary="the state annotation is corrupt")
