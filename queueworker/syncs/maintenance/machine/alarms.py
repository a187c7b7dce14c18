"""Trouble that no transition would report: a node that stays out too long, and an agent that is silent."""

from queueworker.agent.node_agents import NODE_AGENTS
from queueworker.contract.plan import Stall
from queueworker.formats.times import format_duration
from queueworker.kube.objects import is_ready
from queueworker.syncs.maintenance.checks.agent import FIND_THE_AGENT, RebootRequired, agent_of, trouble_with
from queueworker.syncs.maintenance.checks.rollouts import NoneOverdue
from queueworker.syncs.maintenance.gate.situation import Inputs
from queueworker.syncs.maintenance.record.draft import Draft, Notice
from queueworker.syncs.maintenance.record.node_record import NodeRecord
from queueworker.syncs.maintenance.record.state import IN_MAINTENANCE
from queueworker.syncs.maintenance.work.intents import Intents

_SHOULD_REPORT_WITHIN = 30


def of(inputs: Inputs, draft: Draft) -> Intents:
    return _overdue(inputs, draft.record) + _halts(inputs, draft) + _silent_agent(inputs)


def _overdue(inputs: Inputs, record: NodeRecord) -> Intents:
    name, limit = inputs.name, inputs.config.settings.overdue_after
    times = [
        entry.since for entry in record.profiles.values() if IN_MAINTENANCE in (entry.current, entry.previous)
    ]
    if not (times and record.holds_place):
        return Intents()
    if (left := limit - (inputs.view.now - min(times)).total_seconds()) >= 0:
        return Intents(timers=(left,))
    dead = "" if is_ready(inputs.stored.node) else ", and is NotReady"
    text = f"{name} has been in maintenance for more than {format_duration(limit)}{dead}"
    return Intents(stalls=(Stall("overdue", f"{text}; see `queueworker explain {name}`"),))


def _halts(inputs: Inputs, draft: Draft) -> Intents:
    """No pass runs for the nodes that wait in line, so the node that halts their rollout reports it."""
    intents = Intents()
    for profile in (name for name in draft.record.in_maintenance if name in inputs.active):
        now = inputs.of_profile(profile, draft, in_maintenance=True)
        for check in inputs.config.checks_in(profile, NoneOverdue).values():
            left = check.after - now.step.elapsed
            intents += Intents(timers=(left if left >= 0 else None,))
            if (left < 0 or (now.chain and now.chain.failed)) and (halt := check.check(now.step).alarm):
                intents += Intents.telling_of(halt)
    return intents


def _silent_agent(inputs: Inputs) -> Intents:
    """Without its agent a node would never be due, and nobody would notice."""
    view = inputs.view
    needs_agent = any(inputs.config.checks_in(name, RebootRequired) for name in inputs.active)
    if not (
        needs_agent
        and view.installed(NODE_AGENTS)
        and (trouble := trouble_with(agent_of(inputs.stored.node, view)))
    ):
        return Intents()
    since = inputs.notes.get("no agent since", view.now.timestamp())
    noted = Intents(notes=({"no agent since": since},))
    if (left := since + _SHOULD_REPORT_WITHIN - view.now.timestamp()) > 0:
        return noted + Intents(timers=(left,))
    message = f"{inputs.name} may need a reboot, but {trouble[:300]}; {FIND_THE_AGENT}"
    return noted + Intents(warnings=(Notice("AgentMissing", message),), stalls=(Stall("agent", message),))
