"""Makes the three signs of a place agree again, before and after the profiles run. See places.py."""

from queueworker.kube.objects import annotations_of, labels_of, name_of, pick
from queueworker.syncs.maintenance.machine.progress import Progress
from queueworker.syncs.maintenance.record import cordons, state
from queueworker.syncs.maintenance.record.places import PLACE, Place, place_of
from queueworker.syncs.maintenance.record.state import IN_MAINTENANCE, OPERATIONAL, REQUIRED, ProfileState


class UnknownHolder(Exception):
    """The node is cordoned and labelled as in maintenance, and nothing says for which profile."""


def repair(progress: Progress) -> None:
    """Where one of the three disagrees with the other two, it is the one that was edited."""
    node, place, claimed = progress.stored, place_of(progress.stored), progress.in_maintenance()
    label, cordoned = labels_of(node).get(state.STATE_LABEL), cordons.is_cordoned(node)
    blank = not progress.state.profiles
    if place and not claimed and (label == IN_MAINTENANCE or (blank and cordoned)):
        progress.state.profiles |= place.profiles
        progress.place = place.model_copy(update={"restored": True})
        _report(progress, f"{state.DATA} had lost the entry of a node in maintenance, so that was put back")
    elif place and place.profiles.keys() & claimed:
        progress.place = place
        for name, entry in pick(place.profiles, *claimed).items():
            # Another time would void its drain, and the triggers that have yet to run would never run.
            if entry.transition != claimed[name].transition and (entry.entering or name in place.drains):
                progress.state.profiles[name] = entry
                _report(progress, f"{state.DATA} had another entry for profile {name}, so ours was put back")
        _send_back(progress, [name for name in claimed if name not in place.profiles])
    elif label == IN_MAINTENANCE:
        if blank and cordoned and annotations_of(node).get(cordons.CORDON) != cordons.THEIRS:
            raise UnknownHolder
    elif PLACE not in annotations_of(node) and (label in state.STATES or not cordoned):
        _send_back(progress, list(claimed))
    if progress.place:
        _restore_companions(progress, progress.place)
    _release_or_report_orphans(progress)


def record(progress: Progress) -> None:
    """Bring our own record up to date with what the profiles have done."""
    annotations, claimed = progress.node["metadata"]["annotations"], progress.in_maintenance()
    if not claimed:
        annotations.pop(PLACE, None)
        return
    earlier = progress.place or Place(profiles=claimed)
    we_uncordoned = cordons.is_cordoned(progress.stored) and not cordons.is_cordoned(progress.node)
    place = Place(
        profiles=claimed,
        drains=pick(cordons.chains_of(progress.node), *claimed),
        labels=pick(labels_of(progress.stored), *progress.config.scope_labels) | earlier.labels,
        cordoned=(earlier.cordoned or _cordon_is_ours(progress)) and not we_uncordoned,
        restored=earlier.restored,
    )
    annotations[PLACE] = place.model_dump_json(exclude_defaults=True)


def _cordon_is_ours(progress: Progress) -> bool:
    """A cordon that upstream made has no mark."""
    if cordons.CORDON in annotations_of(progress.node):
        return cordons.is_ours(progress.node)
    return cordons.is_cordoned(progress.node) and any(
        name not in progress.config.profiles or progress.config.cordons_by(name, IN_MAINTENANCE)
        for name in progress.in_maintenance()
    )


def _send_back(progress: Progress, profiles: list[str]) -> None:
    was_waiting = labels_of(progress.stored).get(state.STATE_LABEL) == REQUIRED
    for name in profiles:
        can_wait = name in progress.active and progress.config.profiles[name][REQUIRED].transitions
        back = REQUIRED if was_waiting and can_wait else OPERATIONAL
        progress.state.profiles[name] = ProfileState(progress.now_after(), back, back)
        _report(
            progress, f"Profile {name} was {IN_MAINTENANCE} without being admitted, so it is {back} again"
        )


def _restore_companions(progress: Progress, place: Place) -> None:
    for name, chain in place.drains.items():
        if progress.state.profiles.get(name) == place.profiles.get(name) and not cordons.chains_of(
            progress.node
        ):
            cordons.set_chain(progress.node, name, chain)
            _report(progress, f"{cordons.CHAINS} had lost a drain that is under way, so that was put back")
    if (
        place.cordoned
        and cordons.is_cordoned(progress.node)
        and cordons.CORDON in annotations_of(progress.node)
    ):
        progress.node["metadata"]["annotations"][cordons.CORDON] = cordons.OURS


def _release_or_report_orphans(progress: Progress) -> None:
    """No transition will let a node out whose profile has gone, so a person must."""
    name, named = name_of(progress.stored), progress.config.profiles_of(progress.stored)
    uncordoned = bool(progress.place and progress.place.cordoned and not cordons.is_cordoned(progress.stored))
    for profile in progress.in_maintenance():
        orphaned = profile not in progress.active
        unrecorded = profile not in named and not (progress.place or _cordon_is_ours(progress))
        if unrecorded or (uncordoned and progress.place and (orphaned or progress.place.restored)):
            progress.state.profiles[profile] = ProfileState(progress.now_after(), OPERATIONAL, OPERATIONAL)
            progress.endings[profile] = "released by hand"
            _report(
                progress, f"Profile {profile} gave up its place by hand. No trigger ran: check the labels"
            )
        elif orphaned:
            where = "the file" if profile in named else f"the label {state.PROFILE_LABEL}"
            if _cordon_is_ours(progress):
                remedy = f"`kubectl uncordon {name}`"
            elif profile in named:
                remedy = f"take it off the label too, and `kubectl annotate node {name} {PLACE}-`"
            else:
                remedy = f"`kubectl annotate node {name} {PLACE}-`"
            message = (
                f"{name} keeps its place in maintenance, though its profile {profile} was removed from "
                f"{where}; put the profile back, or free the place: {remedy}"
            )
            progress.warn("MaintenanceProfileRemoved", message)
            progress.stall("orphaned", message)


def _report(progress: Progress, message: str) -> None:
    progress.causes.append(message)
    progress.events.append(progress.event("Warning", "MaintenanceStateRepaired", message))
