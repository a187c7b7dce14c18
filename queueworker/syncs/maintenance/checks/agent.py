"""Checks of what a node's agent has reported."""

from queueworker.agent.node_agents import NO_CRD, NODE_AGENTS, belongs_to
from queueworker.contract import View
from queueworker.errors import QueueworkerError
from queueworker.kube.objects import Obj, dig, name_of
from ..plugin import Check, Step, Verdict

FIND_THE_AGENT = "check that `queueworker agent` runs there, and read its log"


def agent_of(node: Obj, view: View) -> Obj | None:
    if not view.installed(NODE_AGENTS):
        raise QueueworkerError(NO_CRD)
    agent = view.get(NODE_AGENTS, name_of(node))
    return agent if agent and belongs_to(agent, node) else None


def trouble_with(agent: Obj | None) -> str | None:
    """Give the reason why there is no telling whether its node needs a reboot."""
    return dig(agent, "status", "problem") if dig(agent, "status", "bootID") else "no agent has reported"


class RebootRequired(Check):
    def check(self, step: Step) -> Verdict:
        agent = agent_of(step.node, step.view)
        return Verdict(bool(dig(agent, "status", "rebootRequired")), {"problem": trouble_with(agent) or ""})


class ActionFailed(Check):
    def check(self, step: Step) -> Verdict:
        chain = step.record.chains.get(step.profile)
        cause = chain and chain.failed
        return Verdict(bool(cause), {"cause": cause or ""})
