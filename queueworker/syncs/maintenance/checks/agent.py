"""Checks of what a node's agent has reported."""

from queueworker.agent.node_agents import NO_CRD, NODE_AGENTS, belongs_to
from queueworker.contract import View
from queueworker.errors import QueueworkerError
from queueworker.kube.objects import DAEMON_SETS, Obj, dig, labels_of, name_of
from queueworker.kube.scheduling import runs_on
from ..plugin import Check, Step, Verdict

FIND_THE_AGENT = "check that `queueworker agent` runs there, and read its log"


def agent_of(node: Obj, view: View, *, live: bool = False) -> Obj | None:
    """Before an agent is blamed for silence, ask `live`. A drain may have evicted our own watcher."""
    if not view.installed(NODE_AGENTS):
        raise QueueworkerError(NO_CRD)
    agent = (view.live if live else view.get)(NODE_AGENTS, name_of(node))
    return agent if agent and belongs_to(agent, node) else None


def should_have_an_agent(node: Obj, view: View, daemon_set: str) -> bool:
    if labels_of(node).get("kubernetes.io/os") == "windows":
        return False
    found = daemon_set and view.live(DAEMON_SETS, daemon_set)
    return not found or runs_on(found, node)


def trouble_with(agent: Obj | None, node: Obj) -> str | None:
    """Give the reason why there is no telling whether the node needs a reboot."""
    if not dig(agent, "status", "bootID"):
        return "no agent has reported"
    problem: str | None = dig(agent, "status", "problem")
    return problem if is_of_this_boot(agent, node) else "its agent and its kubelet report different boots"


def is_of_this_boot(agent: Obj | None, node: Obj) -> bool:
    return boot_of(node) in (None, dig(agent, "status", "bootID"))


def boot_of(node: Obj) -> str | None:
    return dig(node, "status", "nodeInfo", "bootID") or None


class RebootRequired(Check):
    def check(self, step: Step) -> Verdict:
        agent = agent_of(step.node, step.view)
        if step.record.standing.still_due:  # Another reboot would not help either.
            return Verdict(False, {"problem": "the last reboot did not clear the sentinel"})
        is_required = dig(agent, "status", "rebootRequired") and is_of_this_boot(agent, step.node)
        return Verdict(bool(is_required), {"problem": trouble_with(agent, step.node) or ""})


class ActionFailed(Check):
    def check(self, step: Step) -> Verdict:
        chain = step.record.chains.get(step.profile)
        cause = chain and chain.failed_action
        return Verdict(bool(cause), {"cause": cause or ""})
