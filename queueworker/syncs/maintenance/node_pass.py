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

    for name in draft.unsent:  # its time is shared, so recording it would silence the profile that failed
        draft.state.notifications[name] = draft.sent_before.get(name, state.NEVER)
    summary = max(
        _counted_states(draft.state, draft.stored, draft.active), key=STATES.index, default=OPERATIONAL
    )
    metadata = draft.node["metadata"]
    metadata["labels"][state.STATE_LABEL] = summary
    encoded = draft.state.encode()
    metadata["annotations"][state.DATA] = (
        node["metadata"]["annotations"][state.DATA] if encoded == as_stored else encoded
    )
    ambiguous = any(config.drains_to_leave(name, draft.state.profiles[name].current) for name in draft.active)
    cordons.reset_mark_if_uncordoned(draft.node, could_be_inherited=ambiguous)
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
    current = _counted_states(known, node, active)
    if invalid := current - set(STATES):
        raise CorruptState(f'"{min(invalid)[:60]}" is not a state')
    sent = dict(known.notifications)
    return Draft(config, view, node, setbacks, editable(node), known, active, sent, IN_MAINTENANCE in current)


def _counted_states(known: state.NodeState, node: Obj, active: list[str]) -> set[str]:
    """A profile that only left the file keeps its place: it may return, and would do so unadmitted."""
    named = {name: known.profiles[name].current for name in state.profiles_of(node) if name in known.profiles}
    return {current for name, current in named.items() if name in active or current == IN_MAINTENANCE}


def _attach_and_detach(draft: Draft) -> None:
    profiles, named = draft.state.profiles, state.profiles_of(draft.stored)
    for name, entry in list(profiles.items()):
        if name in draft.active:
            continue
        where, then = (
            "file",
            f"It keeps its place in the budget until it returns, or leaves {state.PROFILE_LABEL}",
        )
        if name not in named:
            where, then = "label", "Its place is free, and no trigger ran: check the node's cordon and labels"
        message = f"Profile {name} was removed from the {where} while in maintenance. {then}"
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
        stands = name in profiles and profiles[name].transition == drain.during
        if not (stands and (name in draft.active or profiles[name].current == IN_MAINTENANCE)):
            cordons.set_drain(draft.node, name, None)


def _corrupt(node: Obj, error: CorruptState) -> Plan:
    message = f"The annotation {state.DATA} cannot be read: {error}. Repair it, or remove it to start afresh"
    warning = Event(reference_to(node), "Warning", "InvalidMaintenanceData", message, EVENT_SOURCE)
    return Plan(warnings=(warning,), error=message, summary="the state annotation is corrupt")
