"""Guards about other nodes: the control plane, halts, and earlier waves."""

from dataclasses import replace

from queueworker.agent.node_agents import NODE_AGENTS, seconds_left
from queueworker.contract import scope_of
from queueworker.kube.objects import NODES, Obj, dig, is_ready, name_of
from queueworker.kube.scheduling import is_cordoned
from .. import pods
from ..checks.expedites import expedite_of
from ..checks.halts import halting_tags, halts
from ..checks.rollouts import Wave
from ..checks.skips import how_to_skip, skip_of
from ..holds import Awaited, Hold
from ..record import NodeRecord, index, waves
from .situation import Situation

_LOOK_EVERY = 5  # Pods are not watched.


def control_plane(now: Situation) -> Hold | None:
    """Before an order, another master's cordon or visit does not matter, or two could wait for each other."""
    masters, is_inside = now.view.ids(NODES, index.MASTER), bool(now.chain)
    if now.name not in masters:
        return None
    # Each master sees other masters, so each needs a line of its own. No Node has the last tag.
    hold = Hold(
        "controlPlane", "", Awaited.TURN, wakes_on=(index.HOLDER, index.AVAILABLE, f"master {now.name}")
    )
    others = list(filter(None, now.view.get_all(NODES, [name for name in masters if name != now.name])))
    for other in () if is_inside else others:
        if NodeRecord.read(other).holds_place:
            return replace(hold, cause=f"the master {name_of(other)} is in maintenance")
    for other in others:
        if trouble := _trouble_with(other, now, is_inside):
            cause = f"masters wait, since the master {name_of(other)} {trouble[0]}"
            return replace(hold, cause=cause, remedy=trouble[1], stall="controlPlane", changes_in=_LOOK_EVERY)
    return None


def _trouble_with(master: Obj, now: Situation, is_inside: bool) -> tuple[str, str] | None:
    name = name_of(master)
    if not is_ready(master):
        return "is NotReady", f"mend it, or remove it from etcd and `kubectl delete node {name}`"
    if is_cordoned(master) and not is_inside:
        return "is cordoned", f"`kubectl uncordon {name}` lets them go on"
    agent = now.view.get(NODE_AGENTS, name) if NodeRecord.read(master).standing.skipped else None
    order = dig(agent, "spec", "order") if dig(agent, "status", "order", "state") == "Started" else None
    if order and seconds_left(order, now.view.now) > 0:
        return f"is still running {order['action']}", "they go on once that has ended"
    for pod in now.view.pods_on(name) if now.is_next or is_inside else ():
        if pods.bound_to_the_node(pod) == "mirror" and not is_ready(pod):
            see = f"see `kubectl -n {pod['metadata']['namespace']} describe pod {name_of(pod)}`"
            return f"has the static pod {name_of(pod)}, which is not ready", see
    return None


def not_halted(now: Situation) -> Hold | None:
    """A policy's requests go ahead all the same, and so do its rollbacks."""
    view, profile = now.view, now.profile
    if now.is_a_request or now.goes_back:
        return None
    halt = view.once(("halt", profile), lambda: next(halts(view, profile), None))
    return halt and replace(halt, name="halt", wakes_on=halting_tags(profile))


def first_upgrade_is_alone(now: Situation) -> Hold | None:
    """Visits that only reboot widen the slow start too, and say nothing about a version."""
    if not (now.policy and now.policy.spec.slow_start and now.changes) or now.is_a_request or now.goes_back:
        return None
    tags = index.upgrading(now.profile), index.reached(now.profile, now.policy.goal)
    if not now.view.count(NODES, tags[0]) or now.view.count(NODES, tags[1]):
        return None
    return Hold(
        "firstUpgrade", "another node is the first to try these versions", Awaited.TURN, wakes_on=tags
    )


def no_paused_node_ahead(now: Situation) -> Hold | None:
    """A wave counts the nodes that wait, and a paused node never gets as far as waiting."""
    config, view = now.config, now.view
    paused = [scope.removeprefix("node.") for scope in view.pauses.all if scope.startswith("node.")]
    if not paused or now.is_a_request or now.goes_back or expedite_of(view, now.node):
        return None
    for wave in config.checks_in(now.profile, Wave).values():
        for node in filter(None, view.get_all(NODES, paused)):
            is_ahead = waves.wave_of(node, wave.texts) < waves.wave_of(now.node, wave.texts)
            if (
                is_ahead
                and now.profile in config.profiles_of(node)
                and now.of_another(node).is_due
                and not skip_of(view, name := name_of(node))
            ):
                resume = view.pauses.all[scope_of("node", name)].command_to_resume
                remedy = f"`{resume}` lets it go, and {how_to_skip(name)} lets the others pass"
                return Hold(
                    "wave", f"{name}, of an earlier wave, is due but paused", Awaited.PERSON, remedy, "wave"
                )
    return None
