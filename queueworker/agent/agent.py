"""The agent's loop: say whether a reboot is required, and run each order at most once."""

import random
import signal
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from queueworker import logs
from queueworker.agent import host
from queueworker.agent.node_agents import (
    NO_CRD,
    NODE_AGENTS,
    REBOOT,
    find_or_create,
    open_order,
    seconds_left,
    unfit_for,
)
from queueworker.backoff import Backoff
from queueworker.errors import QueueworkerError
from queueworker.kube.client import Kube
from queueworker.kube.failures import Conflict, NotFound
from queueworker.kube.objects import NODES, Obj, dig, pick, version_of
from queueworker.kube.patches import merged

_WATCH_FOR = 240  # A connection that died in silence is noticed after this long.
_SHUTDOWN = (signal.SIGHUP, signal.SIGKILL, signal.SIGTERM)


class Agent:
    def __init__(
        self, kube: Kube, node: str, machine: host.Host, actions: Mapping[str, str], period: float
    ) -> None:
        self._kube, self._node, self._host, self._actions, self._period = kube, node, machine, actions, period
        self._seen: Obj | None = None
        self._changed = threading.Event()
        self._facts: Obj = {}
        self._next_look = 0.0
        self._claiming: str | None = None  # We may have recorded this order's start, and have not run it.
        self._ran: Obj = {}  # This is the last order that this process ran, with its result.

    def run(self) -> None:
        self._host.boot_id()
        logs.info("started", role="agent", node=self._node, actions=sorted(self._actions))
        threading.Thread(target=_repeat, args=["watch", self._watch], daemon=True).start()
        _repeat("agent", self._step)

    def _watch(self) -> None:
        self._seen = None  # Without a watch, what we hold may be out of date.
        only_ours = {"fieldSelector": f"metadata.name={self._node}"}
        # Each watch follows a list of its own, so no version is trusted across a gap.
        try:
            page = next(self._kube.pages(NODE_AGENTS, "", **only_ours))
        except NotFound as error:
            raise QueueworkerError(NO_CRD) from error
        self._see(page["items"][0] if page["items"] else find_or_create(self._kube, self._node))
        began, seconds = time.monotonic(), _WATCH_FOR * random.uniform(0.75, 1)
        for events in self._kube.watch(NODE_AGENTS, version_of(page), seconds, **only_ours):
            for event in events:
                if event["type"] == "DELETED":
                    return
                if event["type"] != "BOOKMARK":
                    self._see(event["object"])
        # A server that ends every watch at once gets a rest.
        time.sleep(max(began + 1 - time.monotonic(), 0))

    def _see(self, agent: Obj) -> None:
        self._seen = agent
        self._changed.set()

    def _step(self) -> None:
        self._changed.clear()
        if agent := self._seen:
            with suppress(Conflict, NotFound):  # The watch brings the newer version.
                self._look_if_due(agent.get("status") or {})
                agent = self._report(agent, self._facts | self._ending(dig(agent, "status", "order")))
                self._obey(agent)
        is_rebooting = self._ran.get("state") == "Started" and self._ran["bootID"] == self._facts["bootID"]
        until_next_look = self._next_look - time.monotonic() if agent else self._period
        self._changed.wait(min(until_next_look, 1) if is_rebooting else until_next_look)

    def _look_if_due(self, reported: Obj) -> None:
        boot_id = self._host.boot_id()
        if boot_id != self._facts.get("bootID") or time.monotonic() >= self._next_look:
            required, problem = self._host.needs_reboot()
            if problem:  # A sentinel that cannot tell keeps its last answer, but not across a reboot.
                required = reported.get("bootID") == boot_id and bool(reported.get("rebootRequired"))
            self._facts = {"bootID": boot_id, "rebootRequired": required, "problem": problem}
            self._next_look = time.monotonic() + self._period * random.uniform(0.8, 1.2)

    def _ending(self, started: Obj | None) -> Obj:
        """Give what is to be said about the order that was last started."""
        if not started or started["state"] != "Started" or started["id"] == self._claiming:
            return {}
        if started["id"] == self._ran.get("id"):
            started = self._ran
        elif started.get("action") != REBOOT:
            unknown = "the agent was stopped meanwhile, so how it ended is unknown"
            started = started | {"state": "Failed", "message": unknown}
        if started.get("action") == REBOOT and started.get("bootID") != self._facts["bootID"]:
            started = started | {"state": "Succeeded", "message": None}
        return {"order": started}

    def _obey(self, agent: Obj) -> None:
        order = dig(agent, "spec", "order")
        if not order or seconds_left(order, self._kube.now()) <= 0:
            return
        if order["id"] == self._ran.get("id"):
            if open_order(agent):  # An etcd restore has lost our record of it.
                self._report(agent, {"order": self._ran})
            return
        started = pick(order, "id", "action") | {"state": "Started", "bootID": self._facts["bootID"]}
        if open_order(agent):
            if cause := unfit_for(order, self._kube.get(NODES, self._node), self._facts["bootID"]):
                raise QueueworkerError(f"the order {order['id']} is not started: {cause}")
            # The start is recorded at the version that held the order, so it cannot also be withdrawn.
            self._claiming = order["id"]
            try:
                self._report(agent, {"order": started | {"message": None, "output": None}})
            except (Conflict, NotFound):
                self._claiming = None
                raise
        if order["id"] == self._claiming:
            self._claiming, self._ran = None, started
            self._ran = started | self._carry_out(order)
            logs.info("action-ended", order=self._ran)
            self._next_look = 0
            self._changed.set()

    def _carry_out(self, order: Obj) -> Obj:
        if (command := self._actions.get(order["action"])) is None:
            known = ", ".join(sorted(self._actions)) or "none"
            return {"state": "Failed", "message": f"the agent has no such action; it has: {known}"[:2000]}
        logs.info("action-started", id=order["id"], name=order["action"])
        try:
            code, output = host.run(command, seconds_left(order, self._kube.now()))
        except OSError as error:
            return {"state": "Failed", "message": f"its command could not be started: {error}"}
        was_killed = any(code in (-number, 128 + number) for number in _SHUTDOWN)
        if code == 0 or (was_killed and order["action"] == REBOOT):
            return {"state": "Started" if order["action"] == REBOOT else "Succeeded", "output": output}
        ending = "was still running at the timeout" if code is None else f"exited with {code}"
        return {"state": "Failed", "message": f"its command {ending}", "output": output}

    def _report(self, agent: Obj, status: Obj) -> Obj:
        if merged(agent.get("status"), status) == agent.get("status"):
            return agent
        written = self._kube.patch(NODE_AGENTS, agent, {"status": status}, "status")
        logs.info("reported", version=version_of(written), **status)
        return written


def _repeat(what: str, step: Callable[[], None]) -> None:
    backoff = Backoff(what, threading.Event(), longest=30)
    while True:
        with backoff.survived():
            step()
