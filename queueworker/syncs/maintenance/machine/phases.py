"""Where a profile stands. The Node stores no phase: it follows from the record, and from the agent."""

from dataclasses import dataclass

from queueworker.agent.node_agents import NO_CRD, NODE_AGENTS
from queueworker.syncs.maintenance.gate.situation import Situation
from queueworker.syncs.maintenance.record.state import OPERATIONAL, REQUIRED
from queueworker.syncs.maintenance.triggers import Eviction, RunOnNode
from queueworker.syncs.maintenance.work.drains import Drain
from queueworker.syncs.maintenance.work.orders import Order


class Idle:
    """The node is operational."""


class Waiting:
    """It needs maintenance, and waits for the checks, budgets and guards of a way in."""


class Entering:
    """It has just come into a state, whose `enter` triggers have yet to run."""


@dataclass(frozen=True)
class Draining:
    drain: Drain


@dataclass(frozen=True)
class Ordering:
    """Its agent is to run an action, and has not started it."""

    order: Order


@dataclass(frozen=True)
class Acting:
    """The action has started, so it can no longer be called off."""

    order: Order


@dataclass(frozen=True)
class Acted:
    """The action has succeeded. That may happen after it has failed, if a node comes back late."""

    order: Order


@dataclass(frozen=True)
class Failed:
    order: Order


@dataclass(frozen=True)
class Stranded:
    """Work is under way, but something that it needs has been taken away."""

    cause: str
    may_have_started: bool = False  # An agent that we cannot see may be running an action.


class Staying:
    """It is in maintenance with its work done, and waits for a way out."""


Phase = Idle | Waiting | Entering | Draining | Ordering | Acting | Acted | Failed | Stranded | Staying


def phase_of(now: Situation) -> Phase:
    if not (chain := now.chain):
        if now.entry.entering:
            return Entering()
        return (
            Idle()
            if now.entry.current == OPERATIONAL
            else Waiting()
            if now.entry.current == REQUIRED
            else Staying()
        )
    triggers = now.config.triggers
    match triggers[chain.triggers[0]] if triggers.keys() >= set(chain.triggers) else None:
        case Eviction() as trigger:
            return Draining(Drain(now, chain, trigger))
        case RunOnNode() as trigger:
            if not now.view.installed(NODE_AGENTS):
                return Stranded(NO_CRD, may_have_started=True)
            order = Order(now, chain, trigger)
            if order.is_done:
                return Acted(order)
            return Failed(order) if order.failure else Acting(order) if order.has_started else Ordering(order)
    needed = ", ".join(chain.triggers)
    return Stranded(f"the work under way needs the triggers {needed}; put them back in the file")
