"""Running triggers in a row. At a drain or an action the rest is stored on the Node, as a chain."""

from dataclasses import replace

from queueworker.agent.node_agents import CONFIRM
from queueworker.contract import editable, editing
from queueworker.kube.scheduling import is_cordoned
from ..checks.agent import agent_of
from ..gate import Situation
from ..plugin import Trigger
from ..record import IN_MAINTENANCE, OWN_STEPS, RECOVER, VERIFY, Chain, Drained, time_after
from ..triggers import AlterTaint, AnyTrigger, Eviction, RunOnNode
from ..work import Look, Order, Wait
from ..work.orders import bound_to
from . import upgrades


def run(now: Situation, names: list[str], then: str | None = None, settle: float | None = None) -> Situation:
    """`then` is the state to move to once they have all run.

    A drain or an action is only recorded here. It begins in the next pass, once that record is stored.
    """
    for position, name in enumerate(names):
        if name in OWN_STEPS:
            settle = upgrades.settle(now) if now.policy else settle
            chain = replace(_chain(now, names[position:], then), settle=settle if name == VERIFY else None)
            if hold := Wait(now, chain).hold():
                return now.keeping(
                    now.record.with_chain(now.profile, chain), f"{now.profile} waits, since {hold.cause}"
                )
            continue
        if now.policy:
            now, is_needed = upgrades.before(now, name)
            if not is_needed:
                continue
        match trigger := now.config.triggers[name]:
            case Eviction(action="uncordon") if now.is_a_request and now.record.drained and then:
                # The next pass calls this chain off, and the node goes to whoever has asked for it.
                return now.keeping(
                    now.record.with_chain(now.profile, _chain(now, [VERIFY, *names[position:]], then))
                )
            case Eviction(action="uncordon"):
                now = now.keeping(now.record.uncordon())
            case Eviction(action="cordon"):
                now = now.keeping(now.record.cordon())
            case Eviction():
                return _start_drain(now.keeping(now.record.cordon()), names[position:], then)
            case RunOnNode():
                chain = bound_to(agent_of(now.node, now.view), _chain(now, names[position:], then))
                cause = f"{now.profile} is about to order {trigger.action}"
                return now.keeping(now.record.with_chain(now.profile, chain), cause)
            case Trigger():
                now = _edited_by(trigger, name, now)
    return now


def enter(now: Situation) -> Situation:
    names = now.rules.enter
    return _run_on_an_empty_node(now, names, None) if now.entry.current == IN_MAINTENANCE else run(now, names)


def follow(now: Situation, look: Look, order: Order | None) -> Situation:
    """Record what a look at the work has found. If the work is finished, run the triggers behind it."""
    chain = look.chain or now.record.chains[now.profile]
    causes = [look.cause] if look.cause else []
    if look.hold:
        return now.keeping(now.record.with_chain(now.profile, chain), *causes)
    now = now.keeping(now.record.with_chain(now.profile, None), *causes)
    rest = chain.triggers[1:]
    if chain.triggers[0] in OWN_STEPS:
        return run(now, rest, chain.next)
    if order and now.policy:
        return run(upgrades.after(now, order.action), rest, chain.next)
    if order:
        return _after_an_action(now, order, rest)
    if now.config.evictions(chain.triggers[:1]):
        drained = now.draft.keeping(now.record._replace(drained=Drained(chain.triggers[0])))
        now = now.on(drained._replace(has_drained=True))
    return _run_on_an_empty_node(now, rest, chain.next)


def way_out(now: Situation, triggers: list[str], target: str, *, was_worked_on: bool) -> list[str]:
    """Put our own steps around the triggers that take a node out of a visit."""
    config = now.config
    if now.entry.current != IN_MAINTENANCE or not config.is_visit(now.profile):
        return triggers
    has_work = "drain" in config.evictions(triggers) or _has_an_order(now, triggers)
    if has_work and now.policy:
        at = triggers.index(now.policy.own(CONFIRM))
        triggers = [*triggers[:at], VERIFY, *triggers[at:]]
    # A pod with a local volume can only come back here, so the next state's uncordon cannot wait for it.
    early = [
        name for name in config.profiles[now.profile][target].enter if _lets_pods_in(config.triggers[name])
    ]
    return [*[VERIFY] * (was_worked_on and not has_work), *triggers, *early, RECOVER]


def _after_an_action(now: Situation, order: Order, rest: list[str]) -> Situation:
    """The node is verified after the last action. In between it may well be down, as for an upgrade."""
    if _has_an_order(now, rest) or (_relies_on_a_drain(now, rest) and must_drain_again(now)):
        return _run_on_an_empty_node(now, rest, order.chain.next)
    return run(now, [VERIFY, *rest], order.chain.next, order.settle)


def _has_an_order(now: Situation, names: list[str]) -> bool:
    return any(isinstance(now.config.triggers.get(name), RunOnNode) for name in names)


def _lets_pods_in(trigger: AnyTrigger) -> bool:
    return (
        trigger.remove if isinstance(trigger, AlterTaint) else getattr(trigger, "action", None) == "uncordon"
    )


def must_drain_again(now: Situation) -> bool:
    """Say whether someone has uncordoned the drained node, so that pods may be back on it."""
    return bool(now.config.evictions([now.record.spoiled_drain or ""]))


def drain_again(now: Situation, names: list[str], then: str | None) -> Situation:
    return _start_drain(now, [str(now.record.spoiled_drain), *names], then)


def _run_on_an_empty_node(now: Situation, names: list[str], then: str | None) -> Situation:
    if _relies_on_a_drain(now, names) and must_drain_again(now):
        return drain_again(now, names, then)
    return run(now, names, then)


def _relies_on_a_drain(now: Situation, names: list[str]) -> bool:
    """Triggers that do not cordon, uncordon or drain by themselves may rely on an earlier drain."""
    return bool(set(names) - set(OWN_STEPS)) and not now.config.evictions(names)


def _start_drain(now: Situation, names: list[str], then: str | None) -> Situation:
    record = now.record._replace(drained=None).with_chain(now.profile, _chain(now, names, then))
    return now.keeping(record, f"{now.profile} starts a drain")


def _chain(now: Situation, names: list[str], then: str | None) -> Chain:
    return Chain(names, time_after(now.view.now), now.entry.transition, then)


def _edited_by(trigger: Trigger, name: str, now: Situation) -> Situation:
    with editing(node := editable(now.node), name):
        trigger.run(replace(now.step, node=node))
    record = now.record._replace(cordoned=is_cordoned(node))
    return now.on(now.draft._replace(node=record.written_on(node), record=record))  # Our own keys win.
