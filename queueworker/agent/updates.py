"""Update state from a node that has no Redis: the caller's half. The sync `agent` is the other."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import timedelta
from secrets import token_hex

from queueworker.agent.node_agents import NODE_AGENTS, find_or_create, seconds_left
from queueworker.errors import QueueworkerError, WriteFailed, WriteOutcomeUnknown, WriteWithdrawn
from queueworker.formats.times import format_duration, timestamp
from queueworker.kube.client import Kube
from queueworker.kube.failures import Conflict, KubeError, retrying_conflicts
from queueworker.kube.objects import Obj, dig, name_of, version_of

_MAY_LAND = "the write may have landed, or may still land"


def send(kube: Kube, node: str, annotations: Mapping[str, str | None], timeout: float) -> None:
    """Return once the writer has written them. A node has one update at a time, so they land in order."""
    deadline, timed_out = time.monotonic() + timeout, f"timed out after {format_duration(timeout)}"
    try:
        found = find_or_create(kube, node)  # From its answer on, the API server's clock is known.
        expires = timestamp(kube.now() + timedelta(seconds=deadline - time.monotonic()), "milliseconds")
        update = {"id": token_hex(12), "annotations": annotations, "expires": expires}
        agent = _offer(kube, found, update, deadline)
    except QueueworkerError as error:
        if getattr(error, "may_have_landed", False):
            raise WriteOutcomeUnknown(node, f"{error}; {_MAY_LAND}") from error
        raise WriteFailed(node, str(error)) from error
    if agent is None:
        why = "another update of this node is waiting"
        raise WriteWithdrawn(node, f"{timed_out}: {why}; the write was withdrawn")
    try:
        for each in _versions(kube, node, agent, deadline):
            if (taken := dig(each, "spec", "update") or {}).get("id") == update["id"] and "result" in taken:
                break
        else:
            if retrying_conflicts(lambda: _withdraw(kube, node, update)):
                why = "no worker took it up (see `queueworker status`)"
                raise WriteWithdrawn(node, f"{timed_out}: {why}; the write was withdrawn")
            raise WriteOutcomeUnknown(node, f"{timed_out}: the writer has not confirmed it; {_MAY_LAND}")
    except KubeError as error:
        raise WriteOutcomeUnknown(node, f"{error}; {_MAY_LAND}") from error
    if taken["result"] != "Landed":
        raise (WriteFailed if taken["result"] == "Refused" else WriteOutcomeUnknown)(node, taken["error"])


def _offer(kube: Kube, found: Obj, update: Obj, deadline: float) -> Obj | None:
    for agent in _versions(kube, name_of(found), found, deadline):
        other, taken = dig(agent, "status", "update"), dig(agent, "spec", "update", "id")
        if not other or other["id"] == taken or seconds_left(other, kube.now()) < 0:
            gone = dict.fromkeys(dig(other, "annotations") or ())  # A merge patch would keep these.
            with suppress(Conflict):
                body = {"status": {"update": update | {"annotations": gone | update["annotations"]}}}
                return kube.patch(NODE_AGENTS, agent, body, "status")
    return None


def _withdraw(kube: Kube, node: str, update: Obj) -> bool:
    """A worker takes an update on by compare-and-swap too, so only one of the two can happen."""
    agent = kube.get(NODE_AGENTS, node) or {}
    offered, taken = (dig(agent, part, "update", "id") for part in ("status", "spec"))
    if offered != update["id"] or taken == update["id"]:
        return False
    kube.patch(NODE_AGENTS, agent, {"status": {"update": None}}, "status")
    return True


def _versions(kube: Kube, node: str, agent: Obj, deadline: float) -> Iterator[Obj]:
    yield agent
    while (left := deadline - time.monotonic()) > 0:
        only_ours = f"metadata.name={node}"
        for events in kube.watch(NODE_AGENTS, version_of(agent), max(left, 1), fieldSelector=only_ours):
            yield from (agent := event["object"] for event in events if event["type"] != "BOOKMARK")
