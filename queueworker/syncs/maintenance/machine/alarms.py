"""Trouble that no transition would report: a node that stays out too long, and an agent that is silent."""

from collections.abc import Iterator

from queueworker.agent.node_agents import NODE_AGENTS
from queueworker.contract import Stall
from queueworker.formats.times import format_duration
from queueworker.kube.objects import NODES, dig, is_ready
from ..checks.agent import FIND_THE_AGENT, RebootRequired, agent_of, should_have_an_agent, trouble_with
from ..gate import Inputs
from ..plugin import Check
from ..policy import versions
from ..record import IN_MAINTENANCE, NodeRecord, Notice, index
from ..work import Intent, Note, Timer

_SHOULD_REPORT_WITHIN = 30
_OF_THE_AGENT: tuple[type[Check], ...] = (RebootRequired, versions.Outdated)


def overdue(inputs: Inputs, record: NodeRecord) -> Iterator[Intent]:
    name, limit = inputs.name, inputs.config.settings.overdue_after
    times = [
        each.since for each in record.profiles.values() if IN_MAINTENANCE in (each.current, each.previous)
    ]
    if not (times and record.holds_place):
        return
    if (left := limit - record.seconds_since(min(times), inputs.view.now)) >= 0:
        yield Timer(left)
    else:
        dead = "" if is_ready(inputs.stored.node) else ", and is NotReady"
        text = f"{name} has been in maintenance for more than {format_duration(limit)}{dead}"
        yield Stall("overdue", f"{text}; see `queueworker explain {name}`")


def without_a_profile(inputs: Inputs) -> Iterator[Intent]:
    """A file whose reboot profiles no node has would do nothing, and nobody would notice."""
    config, view = inputs.config, inputs.view
    rebooting = [name for name in config.profiles if config.checks_in(name, RebootRequired)]
    if (
        not rebooting
        or config.policies
        or set(rebooting) & set(inputs.active)
        or not view.installed(NODE_AGENTS)
    ):
        return
    is_due = dig(agent_of(inputs.stored.node, view), "status", "rebootRequired")
    if is_due and not any(view.count(NODES, index.member(name)) for name in rebooting):
        unused = ", ".join(
            name
            for name in config.profiles
            if name != "default" and not view.count(NODES, index.member(name))
        )
        remedy = f"set maintenance.defaultProfiles: [{unused}], or label the nodes"
        yield Stall("noProfile", f"nodes need a reboot, but no node has the profiles {unused}; {remedy}")
        yield Timer(_SHOULD_REPORT_WITHIN)


def unknown_version(inputs: Inputs) -> Iterator[Intent]:
    """Such a node is never due, and must not pass for one that is done."""
    view, node, config = inputs.view, inputs.stored.node, inputs.config
    policy = config.policies.get(config.policy_of(node) or "")
    if not (
        policy
        and inputs.stored.record.standing.cannot_tell
        and (cause := versions.cannot_tell(policy, node, view))
    ):
        return
    agent = agent_of(node, view)
    if not (trouble := trouble_with(agent, node)) or trouble == dig(agent, "status", "problem"):
        message = f"{inputs.name} is not brought to the versions of {policy.name}, since {cause}"
        yield from (Notice("VersionUnknown", message), Stall("version", message))


def silent_agent(inputs: Inputs) -> Iterator[Intent]:
    """Without its agent a node would never be due, and nobody would notice."""
    view, node, now = inputs.view, inputs.stored.node, inputs.view.now.timestamp()
    needs_one = any(inputs.config.checks_in(name, kind) for name in inputs.active for kind in _OF_THE_AGENT)
    trouble = needs_one and view.installed(NODE_AGENTS) and trouble_with(agent_of(node, view), node)
    if not trouble or inputs.stored.record.chains:  # Work that is under way reports its own trouble.
        return
    since = inputs.notes.get("no agent since", now)
    yield Note({"no agent since": since})
    if now < since + _SHOULD_REPORT_WITHIN:
        yield Timer(since + _SHOULD_REPORT_WITHIN - now)
    elif agent_of(node, view) or should_have_an_agent(node, view, inputs.config.settings.agents):
        agent = agent_of(node, view, live=True)
        if trouble := trouble_with(agent, view.live(NODES, inputs.name) or node):
            remedy = "" if dig(agent, "status", "problem") == trouble else f"; {FIND_THE_AGENT}"
            message = f"{inputs.name} may need a reboot, but {trouble[:500]}{remedy}"
            yield from (Notice("AgentMissing", message), Stall("agent", message))
