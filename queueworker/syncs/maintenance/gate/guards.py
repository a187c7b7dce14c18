"""The rules that hold whatever the file says. Everything that is done to a node asks `hold_before` first.

To add a guard, write a function that gives a Hold or None, and put it in GUARDS. `explain`, `rollout`, the
pages, conditions and requests then show it. If it is about other nodes, let it wait for `Awaited.TURN` and
give it `wakes_on`: the node then waits in a line, and the writer asks again before an admission.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from enum import StrEnum, auto

from queueworker.contract import CONFIG_MAP, Pauses
from queueworker.formats.times import format_duration
from queueworker.kube.objects import CONFIG_MAPS, NODES, uid_of
from ..checks.agent import FIND_THE_AGENT, agent_of
from ..holds import Awaited, Hold
from ..record import Draft
from . import loops
from .situation import Situation

PAUSE, CORDON = "pause", "cordon"


class Deed(StrEnum):
    """What a profile is about to do."""

    RUN = auto()  # Anything at all.
    ADVANCE = auto()  # Move towards maintenance: from operational to waiting, or into it.
    ENTER = auto()  # Take a place in maintenance.
    EVICT = auto()
    ORDER = auto()  # Order the agent to run an action, such as a reboot.
    HAND_OVER = auto()  # Tell whoever asked for the node that it is theirs.


def not_paused(now: Situation) -> Hold | None:
    if not (pause := now.view.pauses.stopping(now.key, [now.pause_scope])):
        return None
    return Hold(PAUSE, str(pause), Awaited.PERSON, f"`{pause.command_to_resume}` lifts it")


def one_profile_at_a_time(now: Situation) -> Hold | None:
    hold = Hold("oneProfile", "another profile is in maintenance", Awaited.TURN)
    return hold if now.in_maintenance else None


def not_in_a_loop(now: Situation) -> Hold | None:
    if not (rest := loops.rest(now)):
        return None
    cause = (
        f"Profile {now.profile} of {now.name} came back and was due again at once, "
        f"{rest.rounds} times in a row, so it rests for {format_duration(rest.seconds)}"
    )
    remedy = "make its way out wait until the node is no longer due"
    return Hold("loop", cause, Awaited.TIME, remedy, "loop", "MaintenanceLoop", changes_in=rest.left)


def agent_is_there(now: Situation) -> Hold | None:
    """The Node must first record which agent object gets the order. See `Chain.agent`."""
    if agent_of(now.stored.node, now.view) and now.chain and now.chain.agent:
        return None
    return Hold("agent", "no agent has reported", Awaited.NODE, FIND_THE_AGENT)


def is_the_same_node(now: Situation) -> Hold | None:
    is_same = uid_of(now.node) == uid_of(now.stored.node)
    return None if is_same else Hold("gone", "the Node was deleted", Awaited.NODE)


def work_is_recorded(now: Situation) -> Hold | None:
    """Work that the Node does not record would be forgotten by the next pass, and not counted by others."""
    if now.record.chains.get(now.profile) == now.chain and now.profile in now.config.profiles_of(now.node):
        return None
    return Hold("record", "the Node does not record this work yet", Awaited.NODE)


def holds_its_place(now: Situation) -> Hold | None:
    if (place := now.record.place) and now.profile in place.profiles:
        return None
    return Hold("place", "the node does not hold its place yet", Awaited.NODE)


def still_cordoned(now: Situation) -> Hold | None:
    """A profile that never cordons may work on a node that is in service."""
    record = now.record
    is_draining = now.chain and now.config.evictions(now.chain.triggers[:1])
    if record.cordoned or not (is_draining or record.drained or (record.place and record.place.cordoned)):
        return None
    remedy = f"`kubectl cordon {now.name}` lets it go on"
    return Hold(CORDON, "someone uncordoned the node", Awaited.PERSON, remedy)


def still_empty(now: Situation) -> Hold | None:
    """The visit drains such a node again by itself, as long as the file has that trigger."""
    if not (trigger := now.record.spoiled_drain):
        return None
    cause = "the node was uncordoned after its drain, so pods may be back"
    if now.config.evictions([trigger]):
        return Hold("empty", cause, Awaited.NODE)
    return Hold("empty", cause, Awaited.PERSON, f"put the trigger {trigger} back in the file", stall="action")


def has_finished_entering(now: Situation) -> Hold | None:
    place = now.record.place
    if place and not place.chains and not any(entry.entering for entry in place.profiles.values()):
        return None
    return Hold("entering", "the node is being taken out", Awaited.NODE)


# The first that holds is the one that people are told of.
GUARDS: list[tuple[Callable[[Situation], Hold | None], set[Deed]]] = [
    (not_paused, {Deed.RUN, Deed.ORDER}),
    (one_profile_at_a_time, {Deed.ENTER}),
    (not_in_a_loop, {Deed.ADVANCE}),
    (agent_is_there, {Deed.ORDER}),
    (is_the_same_node, {Deed.EVICT, Deed.ORDER, Deed.HAND_OVER}),
    (work_is_recorded, {Deed.EVICT, Deed.ORDER}),
    (holds_its_place, {Deed.ORDER, Deed.HAND_OVER}),
    (still_cordoned, {Deed.EVICT, Deed.ORDER, Deed.HAND_OVER}),
    (still_empty, {Deed.ORDER, Deed.HAND_OVER}),
    (has_finished_entering, {Deed.HAND_OVER}),
]


def hold_before(deed: Deed, now: Situation) -> Hold | None:
    return next(holds_before(deed, now), None)


def holds_before(deed: Deed, now: Situation) -> Iterator[Hold]:
    """A move is a write of the Node, and fails if the Node has changed. The other deeds have no such check.

    So for those the guards must also pass on the Node as it is stored, and on the Node as it is this moment.
    An eviction makes that last look itself, just before it is sent.
    """
    guards = [guard for guard, deeds in GUARDS if deed in deeds]

    def ask(version: Situation) -> Iterator[Hold]:
        return filter(None, (guard(version) for guard in guards))

    yield from ask(now)
    if deed in (Deed.EVICT, Deed.ORDER, Deed.HAND_OVER):
        yield from ask(now.on(now.stored))
    if deed == Deed.ORDER:
        pauses = Pauses(now.view.live(CONFIG_MAPS, f"{now.config.namespace}/{CONFIG_MAP}"))
        now = replace(now, view=replace(now.view, pauses=pauses))
    if deed in (Deed.ORDER, Deed.HAND_OVER):
        yield from ask(now.on(Draft.of(now.view.live(NODES, now.name) or {"metadata": {"uid": None}})))
