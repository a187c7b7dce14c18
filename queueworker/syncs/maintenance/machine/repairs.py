"""The start of a pass: hand edits are undone, so that none frees a place or takes a node out."""

from collections.abc import Iterator

from ..gate import Inputs
from ..holds import Awaited, Hold
from ..record import OURS, THEIRS, Draft, NodeRecord, Notice, Place, command_to_drop_place
from ..record.state import IN_MAINTENANCE, OPERATIONAL, REQUIRED, STATES, ProfileState, time_after
from ..work import Intent, Note


def repaired(inputs: Inputs) -> Draft:
    """The state label, the state annotation and the place each say whether a node is in maintenance.

    Where one of them disagrees with the other two, it is the one that was edited.
    """
    draft, stored = inputs.stored, inputs.stored.record
    place, claimed = stored.place, stored.in_maintenance
    looks_out = stored.label == IN_MAINTENANCE or (stored.cordoned and not stored.profiles)
    if place and not claimed and looks_out:
        place = place.model_copy(update={"restored": True})
        draft = draft.keeping(stored._replace(profiles={**stored.profiles, **place.profiles}, place=place))
        draft = _restore_from(place, _put_back(draft, "its entry in the state annotation"))
    elif place and place.profiles.keys() & claimed:
        unadmitted = [name for name in claimed if name not in place.profiles]
        draft = _restore_from(place, _send_back(inputs, _restore_entries(place, draft), unadmitted))
    elif place:  # The other two agree that the node has left.
        draft = draft.keeping(stored._replace(place=None))
    elif not (stored.has_place or stored.label == IN_MAINTENANCE):
        # A cordoned node with no state label may be one that sapcc/maintenance-controller has admitted.
        may_be_inherited = stored.cordoned and stored.label not in STATES
        draft = draft if may_be_inherited else _send_back(inputs, draft, list(claimed))
    return _release_by_hand(inputs, draft)


def beyond_repair(inputs: Inputs, record: NodeRecord) -> Hold | None:
    """Give the reason why no profile of the node can run until a person has stepped in."""
    stored, name = inputs.stored.record, inputs.name
    if unknown := record.states_of(inputs.active) - set(STATES):
        record = record._replace(state_damage=f'"{min(unknown)[:60]}" is not a state')
    if damage := stored.damage or record._replace(chains_are_damaged=False).damage:
        then = "the node keeps its place" if stored.holds_place else "the node starts afresh"
        return Hold("record", damage, Awaited.PERSON, f"repair it, or remove it: {then}")
    is_out = record.label == IN_MAINTENANCE and record.cordoned and record.cordoned_by != THEIRS
    if is_out and not record.profiles:
        cause = f"{name} keeps its place in maintenance, though it has lost its state annotation"
        remedy = f"once it is fit for work, free the place: `kubectl uncordon {name}`"
        return Hold("record", cause, Awaited.PERSON, remedy, "orphaned")
    return None


def orphans(inputs: Inputs, record: NodeRecord) -> Iterator[Hold]:
    """No transition will let a node out whose profile has gone, so a person must."""
    name, named = inputs.name, inputs.config.profiles_of(inputs.stored.node)
    for profile in (profile for profile in record.in_maintenance if profile not in inputs.active):
        if cordon_is_ours(inputs, record):
            command = f"`kubectl uncordon {name}`"
        else:
            first = "take it off the label too, and " if profile in named else ""
            command = f"{first}`{command_to_drop_place(name)}`"
        where = "the file" if profile in named else "its profile label"
        loss = f"its profile {profile} was removed from {where}"
        cause = f"{name} keeps its place in maintenance, though {loss}"
        remedy = f"put the profile back, or free the place: {command}"
        yield Hold("orphaned", cause, Awaited.PERSON, remedy, "orphaned", "MaintenanceProfileRemoved")


def attach_and_detach(inputs: Inputs, draft: Draft) -> Draft:
    """Give each of the node's profiles an entry, and drop the entries and chains that none needs."""
    record, named, active = draft.record, inputs.config.profiles_of(draft.node), inputs.active
    gone = [name for name in record.profiles if name not in named and name not in record.in_maintenance]
    new = {name: _settled(inputs, OPERATIONAL) for name in active if name not in record.profiles}
    profiles = {name: entry for name, entry in record.profiles.items() if name not in gone} | new
    chains = {
        name: chain
        for name, chain in record.chains.items()
        if name in profiles and profiles[name].transition == chain.during
        if name in active or name in record.in_maintenance
    }
    causes = [*(f"{name} was detached" for name in gone), *(f"{name} was attached" for name in new)]
    return draft.keeping(record._replace(profiles=profiles, chains=chains)).because(*causes)


def notice_an_uncordon(inputs: Inputs, draft: Draft) -> tuple[Draft, list[Intent]]:
    """A drain no longer counts once the node has been uncordoned, even if the cordon is back by now."""
    record = draft.record
    if not record.drained or (record.cordoned and not inputs.notes.get("uncordoned")):
        return draft, []
    # The cordon may be back before this write lands, and the next pass must still know.
    intents: list[Intent] = [] if record.drained.spoiled else [Note({"uncordoned": True})]
    if record.in_maintenance:
        message = f"{inputs.name} was drained and is still in maintenance, but someone uncordoned it"
        intents.append(Notice("DrainedNodeUncordoned", f"{message}, so pods may be back on it"))
    return draft.keeping(record._replace(drained=record.drained._replace(spoiled=True))), intents


def cordon_is_ours(inputs: Inputs, record: NodeRecord) -> bool:
    """A cordon with no mark is ours if the profile would have made it, since we may have inherited it."""
    if not record.cordoned or record.cordoned_by is not None:
        return record.cordoned and record.cordoned_by == OURS
    config, holders = inputs.config, record.in_maintenance
    return any(name not in config.profiles or config.cordons_by(name, IN_MAINTENANCE) for name in holders)


def _restore_entries(place: Place, draft: Draft) -> Draft:
    """An entry with another time would void its chain, and the triggers that are left would never run."""
    for name, claimed in draft.record.in_maintenance.items():
        ours = place.profiles.get(name, claimed)
        if ours.transition != claimed.transition and (ours.entering or name in place.chains):
            draft = _put_back(draft.keeping(draft.record.with_entry(name, ours)), f"its entry for {name}")
    return draft


def _restore_from(place: Place, draft: Draft) -> Draft:
    """Put back the chains and the mark on the cordon, of which the place has a copy."""
    for name, chain in place.chains.items():
        if not draft.record.chains and draft.record.profiles.get(name) == place.profiles.get(name):
            draft = _put_back(draft.keeping(draft.record.with_chain(name, chain)), "its record of the work")
    is_marked = draft.record.cordoned and draft.record.cordoned_by is not None
    return draft.keeping(draft.record._replace(cordoned_by=OURS)) if place.cordoned and is_marked else draft


def _send_back(inputs: Inputs, draft: Draft, profiles: list[str]) -> Draft:
    for name in profiles:
        can_wait = name in inputs.active and inputs.config.profiles[name][REQUIRED].transitions
        back = REQUIRED if draft.record.label == REQUIRED and can_wait else OPERATIONAL
        message = f"Profile {name} was {IN_MAINTENANCE} without being admitted, so it is {back} again"
        draft = _told(draft.keeping(draft.record.with_entry(name, _settled(inputs, back))), message)
    return draft


def _release_by_hand(inputs: Inputs, draft: Draft) -> Draft:
    """Lifting our cordon frees a place whose profile has gone, or whose entry we had to put back.

    Where we have made no cordon, it takes removing both the profile and the place.
    """
    place, named = draft.record.place, inputs.config.profiles_of(draft.node)
    for name in draft.record.in_maintenance:
        if place:
            was_tampered_with = place.restored or name not in inputs.active
            is_freed = was_tampered_with and place.cordoned and not draft.record.cordoned
        else:
            is_freed = name not in named and not cordon_is_ours(inputs, draft.record)
        if is_freed:
            draft = _told(
                draft, f"Profile {name} gave up its place by hand. No trigger ran: check the labels"
            )
            draft = draft.keeping(draft.record.with_entry(name, _settled(inputs, OPERATIONAL)))
            draft = draft.ending(name, "released by hand", "someone freed its place, so no trigger ran")
    return draft


def _put_back(draft: Draft, what: str) -> Draft:
    return _told(draft, f"The node is in maintenance and had lost {what}, so that was put back")


def _settled(inputs: Inputs, state: str) -> ProfileState:
    """Give an entry whose `enter` triggers will not run."""
    return ProfileState(time_after(inputs.view.now), state, state)


def _told(draft: Draft, message: str) -> Draft:
    return draft.because(message).announcing(Notice("MaintenanceStateRepaired", message))
