"""The guard that keeps a node cordoned until it is well: Ready, and with the daemons that it had."""

from queueworker.contract import View
from queueworker.formats.times import format_duration
from queueworker.kube.objects import (
    DAEMON_SETS,
    LEASES,
    Obj,
    condition_of,
    dig,
    digest,
    id_of,
    is_deleting,
    is_ready,
)
from queueworker.kube.scheduling import runs_on
from .. import pods
from ..checks.agent import boot_of
from ..holds import Awaited, Hold
from ..record import Survey
from .situation import Situation

NODE_WELL = "nodeWell"
# A kubelet renews its Lease every 10 s. One that has died stays Ready for twice as long as this.
_HEARTBEAT_LASTS = 25


def ready_daemons(view: View, node: str) -> dict[str, str]:
    """Give each ready daemon with a digest of its status, by which one from before a reboot is known."""
    found = ((_name_of(pod), pod) for pod in view.pods_on(node) if is_ready(pod) and not is_deleting(pod))
    return {name: _status_of(pod) for name, pod in found if name}


def node_is_well(now: Situation) -> Hold | None:
    survey, visit = now.record.survey or Survey(boot=boot_of(now.node)), now.record.visit_of(now.profile)
    has_rebooted = boot_of(now.node) != survey.boot
    must_be_ready = (
        survey.was_ready or has_rebooted or (now.chain and now.chain.settle) or (visit and visit.has_acted)
    )
    if not is_ready(now.node):
        return _hold("the node is NotReady") if must_be_ready else None
    ready = ready_daemons(now.view, now.name) if survey.daemons else {}
    for name, before in survey.daemons.items():
        if name not in ready and _still_belongs(name, now):
            return _hold(f"{_pod_of(name, now)} is not ready")
        if has_rebooted and ready.get(name) == before:
            return _hold(f"{_pod_of(name, now)} has not reported since the reboot")
    if not (settle := now.chain and now.chain.settle):
        return None
    seen, clock = observation(now), now.view.now.timestamp()
    if seen["lease"] and clock - seen["renewed"] > _HEARTBEAT_LASTS:
        return _hold("the kubelet has not renewed its Lease since the action, or has stopped")
    if clock - seen["calm"] < settle:
        return _hold(f"the node must stay Ready for {format_duration(settle)}")
    return None


def observation(now: Situation) -> Obj:
    """Give the note of when Ready last changed and the Lease was renewed. It goes by our own clock alone."""
    started, clock = now.chain and now.chain.started, now.view.now.timestamp()
    earlier: Obj = now.notes.get(NODE_WELL, {}) if dig(now.notes, NODE_WELL, "started") == started else {}
    ready = digest(condition_of(now.node, "Ready"))
    lease = dig(now.view.live(LEASES, f"kube-node-lease/{now.name}"), "spec", "renewTime") or ""
    return {
        "started": started,
        "ready": ready,
        "calm": earlier["calm"] if earlier.get("ready") == ready else clock,
        "lease": lease,
        "renewed": earlier.get("renewed", 0) if earlier.get("lease", lease) == lease else clock,
    }


def _hold(cause: str) -> Hold:
    return Hold(NODE_WELL, cause, Awaited.NODE)


def _name_of(pod: Obj) -> str | None:
    """A DaemonSet's pod goes by its owner, since it may be replaced by one of another name."""
    for owner in dig(pod, "metadata", "ownerReferences") or ():
        if owner["kind"] == "DaemonSet":
            return f"DaemonSet {pod['metadata']['namespace']}/{owner['name']}"
    return f"static pod {id_of(pod)}" if pods.bound_to_the_node(pod) else None


def _pod_of(name: str, now: Situation) -> str:
    found = (f"pod {id_of(pod)}" for pod in now.view.pods_on(now.name) if _name_of(pod) == name)
    return f"the {next(found, 'pod')} of the {name}" if name.startswith("DaemonSet") else f"the {name}"


def _status_of(pod: Obj) -> str:
    """A reboot restarts every container. Where none is reported, any change of the pod must do."""
    has_containers = dig(pod, "status", "containerStatuses")
    return digest(pod["status"] if has_containers else pod["metadata"]["resourceVersion"])[:8]


def _still_belongs(name: str, now: Situation) -> bool:
    """A DaemonSet may have been deleted, or may no longer fit the node."""
    kind, _, id = name.partition(" ")
    if kind != "DaemonSet" or any(_name_of(pod) == name for pod in now.view.pods_on(now.name)):
        return True
    daemon_set = now.view.live(DAEMON_SETS, id)
    return bool(daemon_set and runs_on(daemon_set, now.node))
