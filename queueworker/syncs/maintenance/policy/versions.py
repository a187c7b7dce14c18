"""Which versions a node should run, and which it does."""

from pydantic import InstanceOf

from queueworker.agent.node_agents import KUBELET_CONFIG, LOCAL, NODE_AGENTS, components_of
from queueworker.contract import View
from queueworker.kube.objects import NODES, Obj
from queueworker.kubelet_config import records
from ..checks.agent import agent_of, is_of_this_boot
from ..plugin import Check, Step, Verdict
from ..record import Change, NodeRecord, index
from .spec import Policy


def goes_back(policy: Policy, record: NodeRecord, view: View) -> bool:
    """Say whether the node has the policy's versions and is to lose them, as they have failed since."""
    standing = record.standing
    if not (standing.came_from and standing.goal == policy.goal):
        return False
    return bool(standing.refusal or (policy.spec.on_failure == "rollBackAll" and has_gone_bad(policy, view)))


def has_failed_its_trial(policy: Policy, node: Obj, record: NodeRecord) -> bool:
    """A kubelet config's trial lasts longer than the visit that has brought it."""
    if KUBELET_CONFIG not in record.standing.came_from or records.Rollback.on(node, records.ROLLBACK):
        return False
    state = records.State.on(node, records.STATE)
    return bool(state and state.current == policy.config_uid != state.use)


def has_gone_bad(policy: Policy, view: View) -> bool:
    return bool(view.count(NODES, index.went_bad(policy.name, policy.goal)))


def changes(policy: Policy, node: Obj, record: NodeRecord, view: View) -> dict[str, Change]:
    """A component that cannot tell its version is left out."""
    if not policy.versions:
        return {}
    wanted = record.standing.came_from if goes_back(policy, record, view) else _wanted(policy, node)
    running = {name: found.get("version") for name, found in _observed(node, view).items()}
    olds = ((name, running.get(name), new) for name, new in wanted.items())
    return {name: Change(old=old, new=new) for name, old, new in olds if old not in (None, new)}


def cannot_tell(policy: Policy, node: Obj, view: View) -> str | None:
    observed = _observed(node, view) if policy.versions else {}
    for name in policy.versions:
        if name not in observed:
            how = "start it with --host-bus" if name == KUBELET_CONFIG else f"add agent.components.{name}"
            return f"its agent does not report the component {name}; {how}"
        if "version" not in observed[name]:
            return f"its component {name} cannot tell its version: {observed[name].get('problem')}"
    return None


def _wanted(policy: Policy, node: Obj) -> dict[str, str]:
    """A config that was rolled back by hand on this node gives way."""
    state, rollback = records.State.on(node, records.STATE), records.Rollback.on(node, records.ROLLBACK)
    if state and state.current == policy.config_uid != state.use and not (rollback and rollback.to):
        return (
            policy.versions | {KUBELET_CONFIG: state.use or LOCAL} if policy.config_uid else policy.versions
        )
    return policy.versions


def _observed(node: Obj, view: View) -> dict[str, Obj]:
    agent = agent_of(node, view) if view.installed(NODE_AGENTS) else None
    return components_of(agent) if is_of_this_boot(agent, node) else {}


class Outdated(Check):
    policy: InstanceOf[Policy]

    def check(self, step: Step) -> Verdict:
        found = changes(self.policy, step.node, step.record, step.view)
        return Verdict(bool(found), {name: f"{change.old} to {change.new}" for name, change in found.items()})


class WentBad(Check):
    """A node that has not begun its upgrade must not, once that has failed on another."""

    policy: InstanceOf[Policy]

    def check(self, step: Step) -> bool:
        return has_gone_bad(self.policy, step.view) and not goes_back(self.policy, step.record, step.view)
