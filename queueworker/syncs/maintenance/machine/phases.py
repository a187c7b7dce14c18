"""Where a profile stands. The Node stores no phase: it follows from the record, and from the agent."""

from enum import StrEnum, auto
from typing import NamedTuple

from queueworker.agent.node_agents import NO_CRD, NODE_AGENTS
from ..gate import Situation
from ..record import IN_MAINTENANCE, OPERATIONAL, OWN_STEPS, REQUIRED, VERIFY
from ..triggers import Eviction, RunOnNode
from ..work import Drain, Order, Wait


class Phase(StrEnum):
    IDLE = auto()  # The node is operational.
    WAITING = auto()  # It needs maintenance, and waits for the checks, budgets and guards of a way in.
    ENTERING = auto()  # It has just come into a state, whose `enter` triggers have yet to run.
    DRAINING = auto()
    ORDERING = auto()  # Its agent is to run an action, and has not started it.
    ACTING = auto()  # The action has started, so it can no longer be called off.
    ACTED = auto()  # The action has succeeded. That may follow FAILED, if a node comes back late.
    FAILED = auto()
    VERIFYING = auto()  # It stays cordoned until it is well.
    RECOVERING = auto()  # It is back at work, and keeps its place until the workloads that it lost are back.
    STAYING = auto()  # It is in maintenance with its work done, and waits for a way out.
    STRANDED = auto()  # Work is under way, but its trigger or the agents' CRD has been taken away.


class Lacking(NamedTuple):
    cause: str
    may_have_started: bool = False  # An agent that we cannot see may be running an action.


Work = Drain | Order | Wait | Lacking | None

_AT_REST = {OPERATIONAL: Phase.IDLE, REQUIRED: Phase.WAITING, IN_MAINTENANCE: Phase.STAYING}


def phase_of(now: Situation) -> tuple[Phase, Work]:
    """Give the phase, and the work that is under way in it."""
    if not (chain := now.chain):
        return Phase.ENTERING if now.entry.entering else _AT_REST[now.entry.current], None
    triggers = now.config.triggers
    is_whole = all(name in triggers or name in OWN_STEPS for name in chain.triggers)
    if is_whole and chain.triggers[0] in OWN_STEPS:
        return Phase.VERIFYING if chain.triggers[0] == VERIFY else Phase.RECOVERING, Wait(now, chain)
    match triggers[chain.triggers[0]] if is_whole else None:
        case Eviction() as trigger:
            return Phase.DRAINING, Drain(now, chain, trigger)
        case RunOnNode() if not now.view.installed(NODE_AGENTS):
            return Phase.STRANDED, Lacking(NO_CRD, may_have_started=True)
        case RunOnNode() as trigger:
            order = Order(now, chain, trigger)
            unfinished = Phase.FAILED if order.failure else Phase.ACTING if order.started else Phase.ORDERING
            return Phase.ACTED if order.is_done else unfinished, order
    needs = (
        f"the work under way needs the triggers {', '.join(n for n in chain.triggers if n not in OWN_STEPS)}"
    )
    return Phase.STRANDED, Lacking(f"{needs}; put them back in the file")
