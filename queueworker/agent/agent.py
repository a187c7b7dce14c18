"""The agent's loop: say how the machine stands, and run each order at most once."""

import random
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from queueworker import logs
from queueworker.agent.components import LOOK_TIMEOUT
from queueworker.agent.host import Host
from queueworker.agent.node_agents import (
    NODE_AGENTS,
    REBOOT,
    UPGRADE_STEPS,
    open_order,
    seconds_left,
    unfit_for,
)
from queueworker.agent.shell import Ending, HostError
from queueworker.agent.upgrades import Upgrades
from queueworker.agent.watch import Watch
from queueworker.backoff import Backoff
from queueworker.kube.client import Kube
from queueworker.kube.failures import Conflict, NotFound
from queueworker.kube.objects import NODES, Obj, dig, pick, version_of
from queueworker.kube.patches import merged

_SHUTDOWN = (signal.SIGHUP, signal.SIGKILL, signal.SIGTERM)
_A_ROUND_TAKES = 300  # At most, besides the period and any action.
_ASKS_AGAIN_AFTER = 2


class Agent:
    def __init__(self, kube: Kube, node: str, host: Host, upgrades: Upgrades, period: float) -> None:
        self._kube, self._node, self._host, self._period = kube, node, host, period
        self._watch, self._upgrades = Watch(kube, node), upgrades
        self._facts: Obj = {}
        self._next_look = 0.0
        self._claiming: str | None = None  # We may have recorded this order's start, and have not run it.
        self._ran: Obj = {}  # This is the last order that this process ran or waited for, with its result.
        self._due_back: dict[str, float] = {}  # When each loop must have begun its next round.

    def run(self) -> None:
        self._host.boot_id()
        self._upgrades.resume()
        logs.info("started", role="agent", node=self._node, actions=self._host.actions)
        threading.Thread(target=self._repeat, args=["watch", self._listen, 0], daemon=True).start()
        self._repeat("agent", self._step, 1.2 * self._period + 3 * LOOK_TIMEOUT * len(self._host.components))

    def stuck(self) -> str | None:
        """Only a loop that stands still counts. A restart would not bring the API server back."""
        late = [name for name, due in self._due_back.copy().items() if time.monotonic() > due]
        return f"the {late[0]} loop does not advance" if late else None

    def _repeat(self, what: str, step: Callable[[], None], rest: float) -> None:
        backoff = Backoff(what, threading.Event(), longest=30)
        while True:
            self._due_back[what] = time.monotonic() + rest + _A_ROUND_TAKES
            with backoff.survived():
                step()

    def _listen(self) -> None:
        self._watch.once()
        self._upgrades.note_contact()

    def _step(self) -> None:
        self._watch.changed.clear()
        holdup = None
        if agent := self._watch.seen:
            with suppress(Conflict, NotFound):  # The watch brings the newer version.
                self._look_if_due(agent)
                holdup = self._holdup(open_order(agent))
                ending = self._ending(dig(agent, "status", "order"))
                agent = self._report(agent, self._facts | ending | {"holdup": holdup})
                self._rejoin(agent)
                if not holdup:
                    self._obey(agent)
        is_rebooting = self._ran.get("state") == "Started" and self._ran["bootID"] == self._facts["bootID"]
        wait = self._next_look - time.monotonic() if agent else self._period
        self._watch.changed.wait(min(wait, 1 if is_rebooting else _ASKS_AGAIN_AFTER if holdup else wait))

    def _look_if_due(self, agent: Obj) -> None:
        """A look may take a minute, so an order that has just come goes first."""
        boot_id, reported = self._host.boot_id(), agent.get("status") or {}
        order = open_order(agent)
        is_in_time = order and seconds_left(order, self._kube.now()) > 0 and not reported.get("holdup")
        can_start = is_in_time and self._next_look  # What the last action has changed is never left unsaid.
        if boot_id != self._facts.get("bootID") or (time.monotonic() >= self._next_look and not can_start):
            # A sentinel that cannot tell goes on asking for a reboot, until there has been one.
            still_asks = reported.get("bootID") == boot_id and reported.get("rebootRequired")
            self._facts = {"bootID": boot_id, "rebootRequired": still_asks or None} | self._host.look()
            self._next_look = time.monotonic() + self._period * random.uniform(0.8, 1.2)

    def _holdup(self, order: Obj | None) -> str | None:
        """Say why an open order is not started. Until it is, it can still be withdrawn."""
        if not order or order["id"] == self._ran.get("id") or seconds_left(order, self._kube.now()) <= 0:
            return None
        try:
            cause = self._facts["hostProblem"] or self._host.obstacle(order["action"])
        except HostError as error:
            cause = str(error)
        cause = cause or unfit_for(order, self._kube.get(NODES, self._node), self._facts["bootID"])
        return cause and cause[:2000]

    def _ending(self, started: Obj | None) -> Obj:
        """Give what is to be said about the order that was last started."""
        if not started or started["state"] != "Started" or started["id"] == self._claiming:
            return {}
        if started["id"] == self._ran.get("id"):
            started = self._ran
        if started.get("action") == REBOOT and started.get("bootID") != self._facts["bootID"]:
            started = started | {"state": "Succeeded", "message": None}
        return {"order": started}

    def _rejoin(self, agent: Obj) -> None:
        """An earlier agent may have been stopped while its order ran."""
        started, order = (dig(agent, part, "order") or {} for part in ("status", "spec"))
        if started.get("state") == "Started" and started["id"] not in (self._claiming, self._ran.get("id")):
            seconds = seconds_left(order, self._kube.now()) if order.get("id") == started["id"] else 0
            can_be_repeated = order.get("id") == started["id"] and order["action"] in UPGRADE_STEPS
            rejoin = partial(self._host.shell.rejoin, started["id"], seconds)
            self._see_through(
                started, seconds, partial(self._run, order, seconds) if can_be_repeated else rejoin
            )

    def _obey(self, agent: Obj) -> None:
        order = dig(agent, "spec", "order")
        if not order or (seconds := seconds_left(order, self._kube.now())) <= 0:
            return
        if order["id"] == self._ran.get("id"):
            if open_order(agent):  # An etcd restore has lost our record of it.
                self._report(agent, {"order": self._ran})
            return
        started = pick(order, "id", "action") | {"state": "Started", "bootID": self._facts["bootID"]}
        if open_order(agent):
            # The start is recorded at the version that held the order, so it cannot also be withdrawn.
            self._claiming = order["id"]
            try:
                self._report(agent, {"order": started | {"message": None, "output": None}})
            except (Conflict, NotFound):
                self._claiming = None
                raise
        if order["id"] == self._claiming:
            self._claiming = None
            logs.info("action-started", id=order["id"], name=order["action"])
            self._see_through(started, seconds, partial(self._run, order, seconds))

    def _run(self, order: Obj, seconds: float) -> Ending:
        if order["action"] in UPGRADE_STEPS:
            return self._upgrades.step(order, seconds)
        return self._host.run(order["action"], seconds, order["id"])

    def _see_through(self, started: Obj, seconds: float, work: Callable[[], Ending | None]) -> None:
        self._ran = started
        self._due_back["agent"] += max(seconds, 0)
        try:
            self._ran = started | _result(started.get("action"), work())
        except HostError as error:
            self._ran = started | {"state": "Failed", "message": str(error)[:2000]}
        logs.info("action-ended", order=self._ran)
        if self._ran["state"] != "Started":  # A machine that is going down has no answers.
            self._next_look = 0
        self._watch.changed.set()

    def _report(self, agent: Obj, status: Obj) -> Obj:
        if merged(agent.get("status"), status) == agent.get("status"):
            return agent
        written = self._kube.patch(NODE_AGENTS, agent, {"status": status}, "status")
        logs.info("reported", version=version_of(written), **status)
        return written


def _result(action: str | None, ending: Ending | None) -> Obj:
    """A reboot has succeeded only in the next boot, and its command may well be killed on the way there."""
    if ending is None:
        unknown = "the agent was stopped meanwhile, so how it ended is unknown"
        return {} if action == REBOOT else {"state": "Failed", "message": unknown}
    was_killed = any(ending.code in (-number, 128 + number) for number in _SHUTDOWN)
    if ending.code == 0 or (was_killed and action == REBOOT):
        return {"state": "Started" if action == REBOOT else "Succeeded", "output": ending.output}
    return {"state": "Failed", "message": f"its command {ending.how}", "output": ending.output}
