"""The rules that hold whatever the file says. Everything that is done to a node asks `hold_before` first.

To add a guard, write a function that gives a Hold or None, and put it in GUARDS. `explain`, `rollout`, the
pages, conditions and requests then show it. If it is about other nodes, let it wait for `Awaited.TURN` and
give it `wakes_on`: the node then waits in a line, and the writer asks again before an admission.
docs/reference/safety.md describes those that have a name.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from enum import StrEnum, auto

from queueworker.agent.node_agents import NODE_AGENTS, REBOOT
from queueworker.contract import CONFIG_MAP, Pauses
from queueworker.formats.times import format_duration
from queueworker.kube.objects import CONFIG_MAPS, NODES, dig, uid_of
from ..checks.agent import FIND_THE_AGENT, agent_of, boot_of
from ..holds import Awaited, Hold
from ..record import Draft, stubs
from ..settings import Guard
from . import daemons, drainable, loops, others, windows, workloads
from .situation import Situation

PAUSE, CORDON = "pause", "cordon"
MOST_ORDERS, _DAY = 3, 86400


class Deed(StrEnum):
    """What a profile is about to do."""

    RUN = auto()  # Anything at all.
    ADVANCE = auto()  # Move towards maintenance: from operational to waiting, or into it.
    ENTER = auto()  # Take a place in maintenance.
    EVICT = auto()
    GO_ON = auto()  # Run the triggers behind a drain, one of which may let another tool reboot the node.
    ORDER = auto()  # Order the agent to run an action, such as a reboot.
    CONFER = auto()  # Order a step that needs no drain: a download, a verification or a rollback.
    HAND_OVER = auto()  # Tell whoever asked for the node that it is theirs.
    HAND_BACK = auto()  # Run the triggers behind an action, or those of a way out, such as the uncordon.
    LEAVE = auto()  # Give up its place.


Ask = Callable[[Situation], Hold | None]


def of_a_visit(name: Guard, guard: Ask) -> Ask:
    """It then holds only for a profile that drains or orders, and `maintenance.guardsOff` may name it."""
    return lambda now: guard(now) if now.config.guards(now.profile, name) else None


def not_paused(now: Situation) -> Hold | None:
    if not (pause := now.view.pauses.stopping(now.key, [now.pause_scope])):
        return None
    return Hold(PAUSE, str(pause), Awaited.PERSON, f"`{pause.command_to_resume}` lifts it")


def one_profile_at_a_time(now: Situation) -> Hold | None:
    hold = Hold("oneProfile", "another profile is in maintenance", Awaited.TURN)
    return hold if now.in_maintenance else None


def not_in_a_loop(now: Situation) -> Hold | None:
    if not (rest := loops.rest(now)) or now.is_a_request:
        return None
    cause = (
        f"Profile {now.profile} of {now.name} came back and was due again at once, "
        f"{rest.rounds} times in a row, so it rests for {format_duration(rest.seconds)}"
    )
    remedy = "make its way out wait until the node is no longer due"
    return Hold("loop", cause, Awaited.TIME, remedy, "loop", "MaintenanceLoop", changes_in=rest.left)


def not_repeating(now: Situation) -> Hold | None:
    orders = now.record.standing.orders
    if len(orders) < MOST_ORDERS or not now.config.orders(now.profile) or now.is_a_request or now.goes_back:
        return None
    if (left := _DAY - (now.view.now - orders[-MOST_ORDERS]).total_seconds()) <= 0:
        return None
    cause = f"{now.name} has had {MOST_ORDERS} visits with an order within 24 hours, so the next is not begun"
    remedy = f"find out why, and then `queueworker retry {now.name}` lifts this"
    return Hold("repeats", cause, Awaited.PERSON, remedy, "repeats", "MaintenanceRepeats", changes_in=left)


def host_obeys(now: Situation) -> Hold | None:
    """A drain is in vain if the order behind it cannot be carried out."""
    if now.is_a_request or not (now.config.orders(now.profile) and now.view.installed(NODE_AGENTS)):
        return None
    status = dig(agent_of(now.stored.node, now.view), "status") or {}
    problem = status.get("hostProblem")
    if now.policy and REBOOT not in status.get("actions", [REBOOT]) and now.needs_a_reboot:
        problem = problem or "it has no way to reboot; start it with --host-bus, or --action reboot=COMMAND"
    if not problem:
        return None
    cause = f"{now.name} is not drained, since its agent cannot act: {problem[:500]}"
    return Hold("host", cause, Awaited.PERSON, stall="agent", warning="AgentCannotAct")


def agent_is_there(now: Situation) -> Hold | None:
    """The Node must first record which agent object gets the order. See `Chain.agent`."""
    if agent_of(now.stored.node, now.view) and now.chain and now.chain.agent:
        return None
    return Hold("agent", "no agent has reported", Awaited.NODE, FIND_THE_AGENT)


def is_the_same_boot(now: Situation) -> Hold | None:
    boots = {dig(agent_of(now.stored.node, now.view), "status", "bootID"), boot_of(now.node)}
    is_same = not (boot := now.chain and now.chain.boot) or boots <= {None, boot}
    return None if is_same else Hold("boot", "the node is rebooting, or has just rebooted", Awaited.NODE)


def loss_would_show(now: Situation) -> Hold | None:
    if stubs.has_stub(now.view, now.config.namespace, now.stored.node, now.profile):
        return None
    return Hold("stub", "the stub by which its loss would be noticed is not stored yet", Awaited.NODE)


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
GUARDS: list[tuple[Ask, set[Deed]]] = [
    (not_paused, {Deed.RUN, Deed.ORDER, Deed.CONFER}),
    (one_profile_at_a_time, {Deed.ENTER}),
    (not_in_a_loop, {Deed.ADVANCE}),
    (of_a_visit("halt", others.not_halted), {Deed.ENTER}),
    (of_a_visit("halt", others.no_paused_node_ahead), {Deed.ENTER}),
    (others.first_upgrade_is_alone, {Deed.ENTER}),
    (of_a_visit("repeats", not_repeating), {Deed.ENTER}),
    (host_obeys, {Deed.ENTER}),
    (of_a_visit("controlPlane", others.control_plane), {Deed.ENTER, Deed.GO_ON, Deed.ORDER}),
    (of_a_visit("nowhereToGo", drainable.somewhere_to_go), {Deed.ENTER}),
    (of_a_visit("blockedLast", drainable.not_blocked_or_last), {Deed.ENTER}),
    (drainable.not_given_up, {Deed.ENTER}),
    (of_a_visit("window", windows.still_allowed), {Deed.EVICT, Deed.ORDER}),
    (agent_is_there, {Deed.ORDER, Deed.CONFER}),
    (is_the_same_node, {Deed.EVICT, Deed.ORDER, Deed.CONFER, Deed.HAND_OVER}),
    (work_is_recorded, {Deed.EVICT, Deed.ORDER, Deed.CONFER}),
    (holds_its_place, {Deed.ORDER, Deed.HAND_OVER}),
    (still_cordoned, {Deed.EVICT, Deed.ORDER, Deed.HAND_OVER}),
    (still_empty, {Deed.ORDER, Deed.HAND_OVER}),
    (is_the_same_boot, {Deed.ORDER, Deed.CONFER}),
    (of_a_visit("halt", loss_would_show), {Deed.ORDER}),
    (has_finished_entering, {Deed.HAND_OVER}),
    (of_a_visit("nodeWell", daemons.node_is_well), {Deed.HAND_BACK}),
    (of_a_visit("workloadsBack", workloads.workloads_are_back), {Deed.LEAVE}),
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
    if deed in (Deed.EVICT, Deed.ORDER, Deed.CONFER, Deed.HAND_OVER):
        yield from ask(now.on(now.stored))
    if deed in (Deed.ORDER, Deed.CONFER):
        pauses = Pauses(now.view.live(CONFIG_MAPS, f"{now.config.namespace}/{CONFIG_MAP}"))
        now = replace(now, view=replace(now.view, pauses=pauses))
    if deed in (Deed.ORDER, Deed.HAND_OVER):
        yield from ask(
            now.on(Draft.of(now.view.live(NODES, now.name) or {"metadata": {"name": now.name, "uid": None}}))
        )
