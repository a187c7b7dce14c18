"""What people ask of a node in maintenance. It all goes through the cluster, so it works without Redis."""

import time
from collections.abc import Iterator

from queueworker.agent.node_agents import NODE_AGENTS
from queueworker.contract import moment
from queueworker.controls.people import UNCONFIRMED, note, who
from queueworker.engine.process.context import Context
from queueworker.errors import QueueworkerError, UsageError, did_you_mean
from queueworker.formats.times import format_duration, utcnow
from queueworker.kube.client import MERGE, Kube
from queueworker.kube.failures import Conflict, NotFound
from queueworker.kube.objects import MANAGER, NODES, Obj, condition_of, digest, name_of
from .checks.requested import NO_CRD, REQUESTS, seconds_left
from .machine import requests
from .record import NodeRecord, deeds
from .work import order_id

_NO_ANSWER = "No answer yet. Is queueworker running, with a maintenance file, and not paused?"


def retry(context: Context, name: str, reason: str) -> str:
    """The request names the order that failed, so that asking twice still runs the action once."""
    node = _find(kube := context.kube, name)
    failed = [(profile, chain) for profile, chain in NodeRecord.read(node).chains.items() if chain.failed]
    if not failed:
        raise QueueworkerError(f"no action has failed on {name}; see `queueworker explain {name}`")
    if not kube.get(NODE_AGENTS, name):
        raise QueueworkerError(f"no agent has reported from {name}; start `queueworker agent` there first")
    profile, chain = failed[0]
    kube.request(
        "PATCH", NODE_AGENTS.path(name), {"spec": {"retry": (order := order_id(node, profile, chain))}}, MERGE
    )
    note(context, deeds.retried(name, order, by=who(kube), cause=reason[:1000]))
    return chain.triggers[0]


def take(context: Context, node: str, reason: str, duration: float | None) -> tuple[str, str]:
    """Give the request's name, and what became of it."""
    if duration is not None and not 1 <= duration <= 99_999 * 3600:
        raise UsageError("--for must be at least 1s; leave it out to keep the node until you release it")
    _find(kube := context.kube, node)
    name = _request_name(node, user := who(kube))
    if existing := kube.get(REQUESTS, name):
        if seconds_left(existing, utcnow()) > 0:
            return name, "unchanged"
        kube.request("DELETE", REQUESTS.path(name))
        note(context, deeds.released(existing, by=user, cause="it had lapsed"))
    spec = {"nodeName": node, "reason": reason[:1000], "requestor": user[:253]}
    spec |= {"duration": format_duration(duration)} if duration else {}
    head = {"apiVersion": REQUESTS.api_version, "kind": "MaintenanceRequest", "metadata": {"name": name}}
    try:
        created = kube.create(REQUESTS, head | {"spec": spec})
    except NotFound as error:
        raise QueueworkerError(NO_CRD) from error
    except Conflict:
        return name, "unchanged"
    note(context, deeds.taken(created, MANAGER) | {"time": moment(utcnow())})
    return name, "created"


def progress(kube: Kube, name: str) -> Iterator[str]:
    """Give each new message of a request until it is Ready. Raise if it never will be."""
    said, started = None, time.monotonic()
    while request := kube.get(REQUESTS, name):
        ready = condition_of(request, "Ready") or {}
        if ready.get("reason") in (requests.NO_NODE[0], requests.NO_PROFILE[0], requests.LAPSED[0]):
            node = request["spec"]["nodeName"]
            raise QueueworkerError(f"{ready['message']}; `queueworker release {node}` withdraws it")
        message = ready.get("message") or (time.monotonic() - started > 5 and _NO_ANSWER)
        if message and message != said:
            yield (said := message)
        if ready.get("status") == "True":
            return
        time.sleep(0.5)
    raise QueueworkerError(f"someone deleted the request {name}")


def release(context: Context, node: str, reason: str) -> Obj:
    own = _request_name(node, user := who(kube := context.kube))
    try:
        found = {name_of(each): each for each in kube.items(REQUESTS)}
    except NotFound as error:
        raise QueueworkerError(NO_CRD) from error
    standing = {name: each["spec"] for name, each in found.items() if seconds_left(each, utcnow()) > 0}
    others = [
        f"{name} by {spec.get('requestor', 'someone')}: {spec.get('reason', '?')}"
        for name, spec in standing.items()
        if name != own and spec["nodeName"] == node
    ]
    if own not in found:
        suggestion = did_you_mean(node, {each["spec"]["nodeName"] for each in found.values()} - {node})
        theirs = [f"there is {other}; `kubectl delete maintenancerequest` removes it" for other in others]
        raise QueueworkerError("\n".join([f'you have no request for "{node}"{suggestion}', *theirs]))
    kube.request("DELETE", REQUESTS.path(own))
    note(context, deeds.released(found[own], by=user, cause=reason[:1000]))
    return {"released": own, "others": others}


def _request_name(node: str, user: str) -> str:
    return f"{node[:240].rstrip('.-')}-{digest([node, user.removesuffix(UNCONFIRMED)])[:8]}"


def _find(kube: Kube, name: str) -> Obj:
    if name and "/" not in name and (node := kube.get(NODES, name)):
        return node
    suggestion = did_you_mean(name, map(name_of, kube.items(NODES)))
    raise QueueworkerError(f'there is no node "{name}"{suggestion}; `kubectl get nodes` lists them')
