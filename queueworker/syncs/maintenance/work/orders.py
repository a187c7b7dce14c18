"""Orders to a node's agent. A pass says which order it wants open, and any other is withdrawn.

The agent records a start, and we withdraw, each at the version that held the order. So only one can happen.
"""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from queueworker.agent.node_agents import NODE_AGENTS, REBOOT, open_order, seconds_left
from queueworker.contract.actions import Patch
from queueworker.contract.key import Key
from queueworker.contract.pauses import CONFIG_MAP, Pauses, scope_of
from queueworker.contract.view import View
from queueworker.formats.times import format_duration, timestamp
from queueworker.kube.objects import CONFIG_MAPS, NODES, Obj, dig, digest, is_ready, name_of, uid_of
from queueworker.syncs.maintenance.checks.agent import RebootRequired, agent_of, trouble_with
from queueworker.syncs.maintenance.machine.progress import Progress
from queueworker.syncs.maintenance.record import cordons, state
from queueworker.syncs.maintenance.record.cordons import Chain
from queueworker.syncs.maintenance.triggers import RunOnNode

_LOOK_EVERY = 1  # This is how soon a pause withdraws an order.
_SHOULD_START_WITHIN = 10
_SHOULD_REPORT_WITHIN = 30
_FIND_THE_AGENT = "check that `queueworker agent` runs there, and read its log"


def order_id(node: Obj, profile: str, chain: Chain) -> str:
    return digest([uid_of(node), profile, chain.started, chain.triggers])


class Order:
    def __init__(self, progress: Progress, profile: str, chain: Chain, trigger: RunOnNode) -> None:
        self._progress, self._profile, self._chain, self._trigger = progress, profile, chain, trigger
        self._node, self._view = progress.stored, progress.view
        self._id = order_id(self._node, profile, chain)
        self._agent = agent_of(self._node, self._view)
        self._given, self.started = self._ours_in("spec"), self._ours_in("status")
        self.report: Obj = {"action": trigger.action, "output": self.started.get("output", "")}

    @property
    def is_done(self) -> bool:
        if self._trigger.action != REBOOT:
            return self.started.get("state") == "Succeeded"
        boot_id = dig(self._agent, "status", "bootID")
        is_back = is_ready(self._node) and dig(self._node, "status", "nodeInfo", "bootID") == boot_id
        return bool(self.started) and self.started.get("bootID") != boot_id and is_back

    @property
    def may_be_dropped(self) -> bool:
        """What may have started cannot be taken back, and what has failed keeps its place."""
        if self.is_done:
            return len(self._chain.triggers) > 1  # Only what follows it is left to drop.
        return not (self.started or self._chain.failed or self._failure())

    def follow(self) -> None:
        """Give the order, wait for it, or record that it has failed."""
        progress, chain = self._progress, self._chain
        if chain.failed and dig(self._agent, "spec", "retry") == self._id:
            self._record(
                started=progress.now_after(chain.started), failed=None, agent=uid_of(self._agent or {})
            )
            progress.causes.append(f"{self._trigger.action} is tried again, as someone asked")
            self._waits("it is about to be ordered again")
        elif cause := chain.failed or self._failure():
            self._fail(cause)
        elif self.started:
            progress.again_in(self._seconds_left)
            self._waits(
                "waiting for the node to come back" if self._trigger.action == REBOOT else "it is running"
            )
        else:
            self._give()

    def _ours_in(self, part: str) -> Obj:
        found: Obj = dig(self._agent, part, "order") or {}
        return found if found.get("id") == self._id else {}

    def _failure(self) -> str | None:
        if self.started.get("state") == "Failed":
            return str(self.started.get("message") or "the agent says that it failed")[:300]
        if self._chain.agent and not (self._agent and uid_of(self._agent) == self._chain.agent):
            return "its NodeAgent object was deleted, so whether it ran is unknown"
        # While we hold an order back, as in a pause, its time does not run.
        if (self._given or self.started or not self._agent) and self._seconds_left < 0:
            what = "the node did not come back" if self._trigger.action == REBOOT else "it did not end"
            limit = format_duration(self._trigger.timeout)
            return f"{what if self.started else 'no agent started it'} within {limit}"
        return None

    @property
    def _seconds_left(self) -> float:
        if self._given:
            return seconds_left(self._given, self._view.now)
        return (
            self._trigger.timeout - (self._view.now - state.parse_time(self._chain.started)).total_seconds()
        )

    def _fail(self, cause: str) -> None:
        name = name_of(self._node)
        message = f"the action {self._trigger.action} failed on {name}: {cause}"
        if not self._chain.failed:
            self._record(failed=cause)
            self._progress.causes.append(message)
            if self._given and not self.started and self._seconds_left < 0:
                # Until the Node records the failure, the expired order is the only sign of it.
                self._progress.order = self._given
        message += f"; the node keeps its place, and `queueworker retry {name}` orders it again"
        self._progress.warn("ActionFailed", message[0].upper() + message[1:])
        self._progress.stall("action", message)
        self._waits(f"failed: {cause}")

    def _give(self) -> None:
        progress, name = self._progress, name_of(self._node)
        progress.again_in(_LOOK_EVERY)
        if not self._agent or (
            self._given and self._trigger.timeout - self._seconds_left > _SHOULD_START_WITHIN
        ):
            message = f"no agent on {name} has started the action {self._trigger.action}; {_FIND_THE_AGENT}"
            progress.warn("AgentMissing", message[0].upper() + message[1:])
            progress.stall("agent", message)
        if self._agent and not self._chain.agent:
            self._record(agent=uid_of(self._agent))
        if why_not := self._why_not_now():
            self._waits(why_not)
            return
        expires = timestamp(self._view.now + timedelta(seconds=self._trigger.timeout), "milliseconds")
        progress.order = self._given or {"id": self._id, "action": self._trigger.action, "expires": expires}
        self._waits("waiting for the agent to start it")

    def _why_not_now(self) -> str | None:
        """An order cannot be conditional on the Node or the pauses, so those are read live."""
        progress, name = self._progress, name_of(self._node)
        if not (self._agent and self._chain.agent):
            return "no agent has reported"
        pauses = Pauses(self._view.live(CONFIG_MAPS, f"{progress.config.namespace}/{CONFIG_MAP}"))
        if pause := pauses.stopping(Key("maintenance", name), [scope_of(state.PAUSE_KIND, self._profile)]):
            return str(pause)
        live = self._view.live(NODES, name)
        if not (
            live
            and progress.still_stands(self._profile, live)
            and progress.place
            and self._profile in progress.place.profiles
        ):
            return "the node does not hold its place yet"
        if (
            progress.place.cordoned or cordons.DRAINED in live["metadata"]["annotations"]
        ) and not cordons.is_cordoned(live):
            message = f"someone uncordoned the node; `kubectl cordon {name}` lets it go on"
            progress.warn("ActionHeldBack", f"The action {self._trigger.action} waits: {message}")
            return message
        return None

    def _record(self, **fields: Any) -> None:
        cordons.set_chain(self._progress.node, self._profile, replace(self._chain, **fields))

    def _waits(self, what: str) -> None:
        self.report["state"] = what
        self._progress.waits_for = f"waiting on the action {self._trigger.action}: {what}"


def patches(view: View, node: str, wanted: Obj | None) -> tuple[Patch, ...]:
    """Give what makes `wanted` the node's only open order."""
    agent = view.get(NODE_AGENTS, node)
    if not agent or open_order(agent) == wanted:
        return ()
    cause = f"order the action {wanted['action']}" if wanted else "withdraw the order"
    return (Patch(NODE_AGENTS, agent, {"spec": {"order": wanted}}, cause, despite_pause=not wanted),)


def report_missing_agent(progress: Progress) -> None:
    """Without its agent a node would never be due, and nobody would notice."""
    if not any(progress.config.checks_in(name, RebootRequired) for name in progress.active):
        return
    if progress.view.installed(NODE_AGENTS) and (
        trouble := trouble_with(agent_of(progress.stored, progress.view))
    ):
        now = progress.view.now.timestamp()
        since = progress.notes["no agent since"] = progress.earlier_notes.get("no agent since", now)
        if now < since + _SHOULD_REPORT_WITHIN:
            progress.again_in(since + _SHOULD_REPORT_WITHIN - now)
            return
        message = f"{name_of(progress.stored)} may need a reboot, but {trouble[:300]}; {_FIND_THE_AGENT}"
        progress.warn("AgentMissing", message)
        progress.stall("agent", message)
