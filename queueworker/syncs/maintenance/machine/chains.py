"""Running triggers in a row. At a drain or an action the rest is stored on the Node, as a chain."""

from dataclasses import replace

from queueworker.contract import editable, editing
from queueworker.kube.objects import uid_of
from queueworker.kube.scheduling import is_cordoned
from ..checks.agent import agent_of
from ..gate import Situation
from ..plugin import Trigger
from ..record import IN_MAINTENANCE, Chain, Drained, time_after
from ..triggers import Eviction, RunOnNode
from ..work import Look


def run(now: Situation, names: list[str], then: str | None = None) -> Situation:
    """`then` is the state to move to once they have all run.

    A drain or an action is only recorded here. It begins in the next pass, once that record is stored.
    """
    for position, name in enumerate(names):
        match trigger := now.config.triggers[name]:
            case Eviction(action="uncordon"):
                now = now.keeping(now.record.uncordon())
            case Eviction(action="cordon"):
                now = now.keeping(now.record.cordon())
            case Eviction():
                return _start_drain(now.keeping(now.record.cordon()), names[position:], then)
            case RunOnNode():
                agent = agent_of(now.node, now.view)
                chain = replace(_chain(now, names[position:], then), agent=uid_of(agent) if agent else None)
                cause = f"{now.profile} is about to order {trigger.action}"
                return now.keeping(now.record.with_chain(now.profile, chain), cause)
            case Trigger():
                now = _edited_by(trigger, name, now)
    return now


def enter(now: Situation) -> Situation:
    names = now.rules.enter
    return _run_on_an_empty_node(now, names, None) if now.entry.current == IN_MAINTENANCE else run(now, names)


def follow(now: Situation, look: Look) -> Situation:
    """Record what a look at the work has found. If the work is finished, run the triggers behind it."""
    chain = look.chain or now.record.chains[now.profile]
    causes = [look.cause] if look.cause else []
    if look.hold:
        return now.keeping(now.record.with_chain(now.profile, chain), *causes)
    now = now.keeping(now.record.with_chain(now.profile, None), *causes)
    if now.config.evictions(chain.triggers[:1]):
        drained = now.draft.keeping(now.record._replace(drained=Drained(chain.triggers[0])))
        now = now.on(drained._replace(has_drained=True))
    return _run_on_an_empty_node(now, chain.triggers[1:], chain.next)


def must_drain_again(now: Situation) -> bool:
    """Say whether someone has uncordoned the drained node, so that pods may be back on it."""
    return bool(now.config.evictions([now.record.spoiled_drain or ""]))


def drain_again(now: Situation, names: list[str], then: str | None) -> Situation:
    return _start_drain(now, [str(now.record.spoiled_drain), *names], then)


def _run_on_an_empty_node(now: Situation, names: list[str], then: str | None) -> Situation:
    """Triggers that do not cordon, uncordon or drain by themselves may rely on an earlier drain."""
    relies_on_drain = names and not now.config.evictions(names)
    return (drain_again if relies_on_drain and must_drain_again(now) else run)(now, names, then)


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
