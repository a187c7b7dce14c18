"""What people ask of a node in maintenance. It all goes through the cluster, so it works without Redis."""

import time
from collections.abc import Iterator
from dataclasses import replace

from queueworker.agent.node_agents import NODE_AGENTS
from queueworker.contract import moment
from queueworker.controls.people import UNCONFIRMED, note, who
from queueworker.engine.process import in_force
from queueworker.engine.process.context import Context
from queueworker.errors import QueueworkerError, UsageError, did_you_mean
from queueworker.formats.times import format_duration, utcnow
from queueworker.kube.client import MERGE, Kube
from queueworker.kube.failures import Conflict, NotFound
from queueworker.kube.objects import MANAGER, NODES, Obj, condition_of, digest, name_of
from queueworker.reports.fleet import current_view
from .checks.requested import NO_CRD, REQUESTS, seconds_left
from .checks.skips import how_to_skip
from .gate import MOST_ORDERS, Deed, Inputs, holds_before
from .machine import moves, requests
from .machine.phases import Phase
from .record import Draft, NodeRecord, deeds
from .sync import MaintenanceSync
from .work import order_id

_NO_ANSWER = "No answer yet. Is queueworker running, with a maintenance file, and not paused?"


def retry(context: Context, name: str, reason: str) -> tuple[str | None, str]:
    """Give the failed trigger, if there is one, and what will happen. Asking twice has the effect of once."""
    node = find_node(kube := context.kube, name)
    record = NodeRecord.read(node)
    failed = [(profile, chain) for profile, chain in record.chains.items() if chain.failed_action]
    if failed:
        id, trigger = order_id(node, *failed[0]), failed[0][1].triggers[0]
    elif record.standing.refusal or record.standing.still_due or len(record.standing.orders) >= MOST_ORDERS:
        id, trigger = record.standing.retry_id, None
    elif any(chain.failed for chain in record.chains.values()):
        remedy = f"it goes on by itself once that is mended, or {how_to_skip(name)} gives it up"
        raise QueueworkerError(f"it is the verification of {name} that has failed, and no action; {remedy}")
    else:
        raise QueueworkerError(f"no action has failed on {name}; see `queueworker explain {name}`")
    if not kube.get(NODE_AGENTS, name):
        raise QueueworkerError(f"no agent has reported from {name}; start `queueworker agent` there first")
    again = "upgraded" if record.standing.refusal else "rebooted"
    outlook = _after_a_retry(context, node, failed[0][0]) if failed else f"may be {again} again, in its turn"
    kube.request("PATCH", NODE_AGENTS.path(name), {"spec": {"retry": id}}, MERGE)
    note(context, deeds.retried(name, id, by=who(kube), cause=reason[:1000]))
    return trigger, outlook


def _after_a_retry(context: Context, node: Obj, profile: str) -> str:
    sync = MaintenanceSync.of(context.catalog.all)
    draft = Draft.of(node)
    chain = replace(draft.record.chains[profile], failed=None)
    again = f"run {chain.triggers[0]} again"
    in_force.lend(context, always=context.is_outside)
    try:
        view = current_view(context, [sync])
        inputs = Inputs(sync.config(view, node), view, draft, {})
        now = inputs.of_profile(
            profile, draft.keeping(draft.record.with_chain(profile, chain)), in_maintenance=True
        )
        if winner := moves.choose(now, moves.interrupts(now, Phase.ORDERING, None), interrupting=True).winner:
            way = winner.transition
            return (
                f'will not {again}: "{way.check.text}" holds now, so it is handed back and becomes {way.next}'
            )
        hold = next(
            (hold for hold in holds_before(Deed.ORDER, now) if hold.name not in ("record", "stub")), None
        )
    except (QueueworkerError, KeyError) as error:
        return f"will {again}, unless an interrupt or a guard says otherwise (cannot tell from here: {error})"
    return f"will {again}, but for now {hold.cause}" if hold else f"will {again}"


def take(context: Context, node: str, reason: str, duration: float | None) -> tuple[str, str]:
    """Give the request's name, and what became of it."""
    if duration is not None and not 1 <= duration <= 99_999 * 3600:
        raise UsageError("--for must be at least 1s; leave it out to keep the node until you release it")
    find_node(kube := context.kube, node)
    name = _request_name(node, user := who(kube))
    if existing := kube.get(REQUESTS, name):
        if seconds_left(existing, utcnow()) > 0:
            return name, "unchanged"
        kube.request("DELETE", REQUESTS.path(name))
        note(context, deeds.ended(existing, by=user, cause="it had lapsed"))
    spec = {"nodeName": node, "reason": reason[:1000], "requestor": user[:253]}
    spec |= {"duration": format_duration(duration)} if duration else {}
    head = {"apiVersion": REQUESTS.api_version, "kind": "MaintenanceRequest", "metadata": {"name": name}}
    try:
        created = kube.create(REQUESTS, head | {"spec": spec})
    except NotFound as error:
        raise QueueworkerError(NO_CRD) from error
    except Conflict:
        return name, "unchanged"
    note(context, deeds.began(created, MANAGER) | {"time": moment(utcnow())})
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
    note(context, deeds.ended(found[own], by=user, cause=reason[:1000]))
    return {"released": own, "others": others}


def _request_name(node: str, user: str) -> str:
    return f"{node[:240].rstrip('.-')}-{digest([node, user.removesuffix(UNCONFIRMED)])[:8]}"


def find_node(kube: Kube, name: str) -> Obj:
    if name and "/" not in name and (node := kube.get(NODES, name)):
        return node
    suggestion = did_you_mean(name, map(name_of, kube.items(NODES)))
    raise QueueworkerError(f'there is no node "{name}"{suggestion}; `kubectl get nodes` lists them')
