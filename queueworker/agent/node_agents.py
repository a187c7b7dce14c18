"""The NodeAgent object, as both sides read it. helm/crds/nodeagent.yaml has its fields."""

import re
from datetime import datetime
from typing import TYPE_CHECKING

from queueworker.errors import QueueworkerError
from queueworker.formats.selectors import DNS_SUBDOMAIN
from queueworker.kube.failures import Conflict, NotFound
from queueworker.kube.objects import NODES, Obj, Resource, dig, pick, reference_to, uid_of
from queueworker.kube.scheduling import is_cordoned

if TYPE_CHECKING:
    from queueworker.kube.client import Kube

NODE_AGENTS = Resource("queueworker.dev/v1alpha1", "nodeagents")
REBOOT = "reboot"  # This action is done when the node is back, whatever becomes of its command.
# The steps of an upgrade. No action of a user's can have a slash, so no agent takes one of these for another.
PREPARE, APPLY, CONFIRM, UNDO, CHECK = UPGRADE_STEPS = (
    "upgrade/prepare",
    "upgrade/apply",
    "upgrade/verify",
    "rollback/apply",
    "rollback/verify",
)
VERSION = r"[A-Za-z0-9][A-Za-z0-9._+~:-]{0,63}"
KUBELET_CONFIG = "kubeletConfig"  # A built-in component.
LOCAL = "local"  # Its version on a node that has no config of ours.
NO_CRD = "the CRD NodeAgent is missing or off limits; apply helm/crds/, or run `queueworker install`"


def keep(agent: Obj) -> Obj:
    return pick(agent, "spec", "status") | {"metadata": pick(agent["metadata"], "ownerReferences")}


def belongs_to(agent: Obj, node: Obj | None) -> bool:
    """An object may outlive its Node by a moment, and another Node may have the name by then."""
    owners = dig(agent, "metadata", "ownerReferences") or ()
    return bool(node and all(owner["uid"] == uid_of(node) for owner in owners))


def components_of(agent: Obj | None) -> dict[str, Obj]:
    """Give each by name. It has a `version`, or else a `problem`."""
    return {each["name"]: each for each in dig(agent, "status", "components") or ()}


def open_order(agent: Obj | None) -> Obj | None:
    """Give the order that has yet to be started, if there is one."""
    order: Obj | None = dig(agent, "spec", "order")
    return order if order and order["id"] != dig(agent, "status", "order", "id") else None


def unfit_for(order: Obj, node: Obj | None, boot_id: str) -> str | None:
    """Say why an order must not start on this Node, in this boot."""
    if not node or order.get("nodeUID", uid_of(node)) != uid_of(node):
        return "it is meant for another Node of this name"
    if order.get("bootID", boot_id) != boot_id:
        return "the node has rebooted since it was given"
    return "the node has been uncordoned" if order.get("cordoned") and not is_cordoned(node) else None


def seconds_left(request: Obj, now: datetime) -> float:
    """Give the time until an order or an update expires."""
    return (datetime.fromisoformat(request["expires"].upper()) - now).total_seconds()


def find_or_create(kube: "Kube", name: str) -> Obj:
    is_name = re.fullmatch(DNS_SUBDOMAIN, name)
    if is_name and (agent := kube.get(NODE_AGENTS, name)):
        return agent
    if not (is_name and (node := kube.get(NODES, name))):
        raise QueueworkerError(f'there is no node "{name}"; `kubectl get nodes` lists them')
    metadata = {"name": name, "ownerReferences": [reference_to(node)]}
    head = {"apiVersion": NODE_AGENTS.api_version, "kind": "NodeAgent"}
    try:
        return kube.create(NODE_AGENTS, head | {"metadata": metadata})
    except NotFound as error:
        raise QueueworkerError(NO_CRD) from error
    except Conflict:
        return kube.request("GET", NODE_AGENTS.path(name))
