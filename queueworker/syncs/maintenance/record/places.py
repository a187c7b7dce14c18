"""Who holds a place in maintenance. Every budget, the writer, `explain` and the pages go by this.

Three things on a Node say that it does: the state label, the state annotation, and a record of our own.
Any one of them makes the node count, so that a hand edit never frees a place. repairs.py then puts the
odd one right, so that a hand edit never takes a node out either.
"""

from typing import Self

from pydantic import Field, ValidationError, model_validator

from queueworker.formats.schema import Section
from queueworker.kube.objects import Obj, annotations_of, labels_of
from queueworker.syncs.maintenance.record import cordons, state
from queueworker.syncs.maintenance.record.cordons import Chain
from queueworker.syncs.maintenance.record.state import IN_MAINTENANCE, ProfileState

PLACE = "queueworker.dev/place.v1"


class Place(Section):
    """Written with the admission, and removed when the node leaves."""

    profiles: dict[str, ProfileState]  # A copy of the entries that are in maintenance.
    drains: dict[str, Chain] = Field(default_factory=dict)  # A copy of their drains.
    labels: dict[str, str] = Field(default_factory=dict)  # The scopes that the node was admitted in.
    cordoned: bool = False  # We cordoned it, so lifting the cordon is a way to give the place up.
    restored: bool = False  # Someone took its entry out of the state annotation, and we put it back.

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        for entry in self.profiles.values():
            state.checked_time(entry.transition)
        if {entry.current for entry in self.profiles.values()} != {IN_MAINTENANCE}:
            raise ValueError("a place is for profiles that are in maintenance")
        return self


def place_of(node: Obj) -> Place | None:
    try:
        return Place.model_validate_json(text) if (text := annotations_of(node).get(PLACE)) else None
    except ValidationError:
        return None


def entries_of(node: Obj) -> dict[str, ProfileState] | None:
    """The state of each profile, with what a hand edit has taken out put back. None if it is unreadable."""
    known, place = state.readable_state(node), place_of(node)
    if not (known and place):
        return known.profiles if known else None
    return place.profiles | {
        name: entry
        for name, entry in known.profiles.items()
        if entry.current == IN_MAINTENANCE or name not in place.profiles
    }


def holds_place(node: Obj, entries: dict[str, ProfileState] | None = None) -> bool:
    """A caller that has the node's `entries_of` at hand can give them."""
    if labels_of(node).get(state.STATE_LABEL) == IN_MAINTENANCE or PLACE in annotations_of(node):
        return True
    # A profile may uncordon only as it enters the next state, so the place lasts until that is done.
    return any(
        entry.current == IN_MAINTENANCE or (entry.previous == IN_MAINTENANCE and cordons.is_ours(node))
        for entry in ((entries_of(node) or {}) if entries is None else entries).values()
    )
