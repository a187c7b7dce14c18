"""Trouble that no transition would report: a node that stays out too long, and an agent that is silent."""

from collections.abc import Iterator

from queueworker.agent.node_agents import NODE_AGENTS
from queueworker.contract import Stall
from queueworker.formats.times import format_duration
from queueworker.kube.objects import is_ready
from ..checks.agent import FIND_THE_AGENT, RebootRequired, agent_of, trouble_with
from ..checks.rollouts import NoneOverdue
from ..gate import Inputs
from ..record import IN_MAINTENANCE, Draft, NodeRecord, Notice
from ..work import Intent, Note, Timer, telling_of

_SHOULD_REPORT_WITHIN = 30


def overdue(inputs: Inputs, record: NodeRecord) -> Iterator[Intent]:
    name, limit = inputs.name, inputs.config.settings.overdue_after
    times = [
        each.since for each in record.profiles.values() if IN_MAINTENANCE in (each.current, each.previous)
    ]
    if not (times and record.holds_place):
        return
    if (left := limit - (inputs.view.now - min(times)).total_seconds()) >= 0:
        yield Timer(left)
    else:
        dead = "" if is_ready(inputs.stored.node) else ", and is NotReady"
        text = f"{name} has been in maintenance for more than {format_duration(limit)}{dead}"
        yield Stall("overdue", f"{text}; see `queueworker explain {name}`")


def halts(inputs: Inputs, draft: Draft) -> Iterator[Intent]:
    """No pass runs for the nodes that wait in line, so the node that halts their rollout reports it."""
    for profile in (name for name in draft.record.in_maintenance if name in inputs.active):
        now = inputs.of_profile(profile, draft, in_maintenance=True)
        for check in inputs.config.checks_in(profile, NoneOverdue).values():
            left = check.after - now.step.elapsed
            yield Timer(left if left >= 0 else None)
            if (left < 0 or (now.chain and now.chain.failed)) and (halt := check.check(now.step).alarm):
                yield from telling_of(halt)


def silent_agent(inputs: Inputs) -> Iterator[Intent]:
    """Without its agent a node would never be due, and nobody would notice."""
    view, now = inputs.view, inputs.view.now.timestamp()
    needs_one = any(inputs.config.checks_in(name, RebootRequired) for name in inputs.active)
    trouble = needs_one and view.installed(NODE_AGENTS) and trouble_with(agent_of(inputs.stored.node, view))
    if not trouble:
        return
    since = inputs.notes.get("no agent since", now)
    yield Note({"no agent since": since})
    if now < since + _SHOULD_REPORT_WITHIN:
        yield Timer(since + _SHOULD_REPORT_WITHIN - now)
    else:
        message = f"{inputs.name} may need a reboot, but {trouble[:300]}; {FIND_THE_AGENT}"
        yield from (Notice("AgentMissing", message), Stall("agent", message))
