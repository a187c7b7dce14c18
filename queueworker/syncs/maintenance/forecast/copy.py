"""Copies what matters of a cluster into the world in memory. It only reads."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress

from queueworker.agent.node_agents import NODE_AGENTS
from queueworker.contract import View
from queueworker.kube import disruptions
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import (
    CONFIG_MAPS,
    DISRUPTION_BUDGETS,
    LEASES,
    NODES,
    PODS,
    Obj,
    Resource,
    dig,
    id_of,
    is_ready,
    labels_of,
    name_of,
    pick,
)
from queueworker.kube.patches import merged
from queueworker.kube.scheduling import selects
from .. import pods
from ..checks.agent import agent_of, boot_of, should_have_an_agent
from ..checks.budgets import Stagger
from ..checks.requested import REQUESTS
from ..checks.skips import EXCEPTIONS
from ..file.config import Config
from ..record import index
from ..triggers import Eviction

_OF_A_POD = {
    "metadata": ("namespace", "name", "uid", "labels", "annotations", "ownerReferences", "creationTimestamp"),
    "spec": ("nodeName", "nodeSelector", "affinity", "tolerations", "priority", "volumes"),
    "status": ("phase", "conditions", "startTime"),
}


def objects(view: View, config: Config, *, all_due: bool) -> Iterator[tuple[Resource, Obj]]:
    yield from ((kind, obj) for kind in (CONFIG_MAPS, REQUESTS, EXCEPTIONS) for obj in view.all(kind))
    drains = {}
    for node in view.all(NODES):
        yield NODES, node
        yield from ((NODE_AGENTS, agent) for agent in _agent(node, view, config, all_due=all_due))
        known = (name for name in config.profiles_of(node) if name in config.profiles)
        if drain := next(filter(None, map(config.first_drain, known)), None):
            drains[name_of(node)] = drain
    budgets = (
        [_when_calm(each, view) for each in view.reader.items(DISRUPTION_BUDGETS, limit=1000)]
        if drains
        else []
    )
    yield from ((DISRUPTION_BUDGETS, budget) for budget in budgets)
    yield from ((PODS, pod) for pod in (_pods_that_matter(view, drains, budgets) if drains else ()))
    for check in (check for check in config.checks.values() if isinstance(check, Stagger)):
        with suppress(KubeError):
            yield from ((LEASES, lease) for lease in check.leases(view) if "spec" in lease)


def _agent(node: Obj, view: View, config: Config, *, all_due: bool) -> Iterator[Obj]:
    agent = agent_of(node, view) if view.installed(NODE_AGENTS) else None
    if all_due and (agent or should_have_an_agent(node, view, "")):
        status: Obj = {"bootID": boot_of(node) or "unknown", "rebootRequired": True, "problem": None}
        if (policy := config.policies.get(config.policy_of(node) or "")) and policy.versions and not agent:
            status["components"] = [{"name": name, "version": "unknown"} for name in policy.versions]
        agent = merged(agent or {"metadata": {"name": name_of(node)}}, {"status": status})
    yield from [agent] if agent else []


def _when_calm(budget: Obj, view: View) -> Obj:
    """While a visit is under way, a budget may be short only because that has just moved its pods."""
    status = budget.get("status") or {}
    if not view.count(NODES, index.HOLDER):
        return budget
    room = status.get("expectedPods", 0) - status.get("desiredHealthy", 0)
    return budget | {
        "status": status | {"disruptionsAllowed": max(room, status.get("disruptionsAllowed", 0))}
    }


def _pods_that_matter(view: View, drains: dict[str, Eviction], budgets: list[Obj]) -> Iterator[Obj]:
    """Most pods just go when they are told to, and a fleet has too many to play them all."""
    nearby, covering = defaultdict(list), dict[object, list[Obj]]()
    for budget in budgets:
        nearby[budget["metadata"]["namespace"]].append(budget)
    covered: list[tuple[Obj, Obj]] = []
    for pod in view.reader.items(PODS, limit=2000):
        if not (drain := drains.get(pod["spec"].get("nodeName"))):
            continue
        namespace, labels = pod["metadata"]["namespace"], labels_of(pod)
        if (kind := (namespace, *labels.items())) not in covering:
            covering[kind] = [
                each for each in nearby[namespace] if selects(each["spec"].get("selector"), labels)
            ]
        is_kept = len(covering[kind]) > 1 or any(disruptions.keeps(each, pod) for each in covering[kind])
        is_unwell = not is_ready(pod) and pods.bound_to_the_node(pod) == "mirror"
        if is_kept or is_unwell or pods.is_waited_for(pod, drain, view.now):
            yield _trimmed(pod)
        elif covering[kind]:
            covered.append((_trimmed(pod), covering[kind][0]))
    # If a node has more pods of a budget than may go at once, it matters whether they have somewhere to go.
    together = Counter((pod["spec"]["nodeName"], id_of(budget)) for pod, budget in covered)
    for pod, budget in covered:
        if together[pod["spec"]["nodeName"], id_of(budget)] > (
            dig(budget, "status", "disruptionsAllowed") or 0
        ):
            yield pod


def _trimmed(pod: Obj) -> Obj:
    return {"apiVersion": "v1", "kind": "Pod"} | {
        part: pick(pod.get(part), *kept) for part, kept in _OF_A_POD.items()
    }
