"""Orders to a node's agent. A pass says which order it wants open, and any other is withdrawn.

The agent records a start, and we withdraw, each at the version that held the order. So only one can happen.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta

from queueworker.agent.node_agents import (
    CHECK,
    CONFIRM,
    NODE_AGENTS,
    PREPARE,
    REBOOT,
    UNDO,
    open_order,
    seconds_left,
)
from queueworker.contract import Key, Patch, Pauses, Reader, Stall, View, scope_of
from queueworker.formats.times import format_duration, timestamp
from queueworker.formats.words import sentence
from queueworker.kube.failures import NotFound
from queueworker.kube.objects import NODES, Obj, dig, digest, is_ready, name_of, uid_of
from queueworker.kube.patches import merged
from ..checks.agent import FIND_THE_AGENT, agent_of
from ..gate import PAUSE, Deed, Situation, hold_before
from ..gate.windows import WINDOW
from ..holds import Awaited, Hold
from ..record import ActionResult, Chain, NodeRecord, Notice, parse_time, time_after
from ..settings import NAME, PAUSE_KIND
from ..triggers import RunOnNode
from . import upgrades
from .intents import Intent, Look, OpenOrder, Timer

_LOOK_EVERY = 1  # This is how soon a pause withdraws an order.
_SHOULD_START_WITHIN = 30  # The agent may be in the middle of a slow look at its sentinel.
_OUTPUT_OF_A_SUCCESS = 200  # Characters. After a failure, the history keeps all that the agent has.


def order_id(node: Obj, profile: str, chain: Chain) -> str:
    return digest([uid_of(node), profile, chain.started, chain.triggers])


def bound_to(agent: Obj | None, chain: Chain) -> Chain:
    return replace(chain, agent=uid_of(agent), boot=dig(agent, "status", "bootID")) if agent else chain


def withdrawals(pauses: Pauses, reader: Reader) -> Iterator[Patch]:
    """Give what withdraws every open order that a pause stops."""
    with suppress(NotFound):
        for agent in filter(open_order, reader.items(NODE_AGENTS)):
            record = NodeRecord.read(reader.get(NODES, name_of(agent)) or {})
            if pauses.stopping(
                Key(NAME, name_of(agent)), [scope_of(PAUSE_KIND, name) for name in record.chains]
            ):
                yield Patch(NODE_AGENTS, agent, {"spec": {"order": None}}, "withdraw the order")


def patches(view: View, node: str, wanted: Obj | None) -> tuple[Patch, ...]:
    """Give what makes `wanted` the node's only open order."""
    agent = view.get(NODE_AGENTS, node)
    if not agent or open_order(agent) == wanted:
        return ()
    cause = f"order the action {wanted['action']}" if wanted else "withdraw the order"
    # A merge patch would keep a field of the last order that this one lacks.
    body = wanted and dict.fromkeys(dig(agent, "spec", "order") or ()) | wanted
    if body and wanted and "upgrade" in wanted:
        body["upgrade"] = {"kubeletConfig": None} | wanted["upgrade"]
    return (Patch(NODE_AGENTS, agent, {"spec": {"order": body}}, cause, despite_pause=not wanted),)


@dataclass(frozen=True)
class OrderProgress:
    action: str
    state: str
    output: str

    def summary(self) -> str:
        return f"waiting on the action {self.action}: {self.state}"

    def as_json(self) -> Obj:
        return {"action": vars(self)}


class Order:
    def __init__(self, now: Situation, chain: Chain, trigger: RunOnNode) -> None:
        self._now, self.chain, self._action, self._timeout = now, chain, trigger.action, trigger.timeout
        self._settle = trigger.settle
        if trigger.action == UNDO:  # A node that is cut off first has to undo the upgrade by itself.
            self._timeout += upgrades.verify_within(now)
        self._id = order_id(now.node, now.profile, chain)
        self._go_by(agent_of(now.node, now.view))
        if self._is_late and not chain.failed:
            # The snapshots may be old. If the agent has got further, there is nothing to report yet.
            live = agent_of(now.node, now.view, live=True)
            if live and dig(live, "status", "order", "id") == self._id:
                self._go_by(live)

    def _go_by(self, agent: Obj | None) -> None:
        self._agent = agent
        self._given, self.started = self._ours_in("spec"), self._ours_in("status")

    @property
    def _is_late(self) -> bool:
        if self.started:
            return self._seconds_left < 0
        return bool(self._given) and self._timeout - self._seconds_left > min(
            _SHOULD_START_WITHIN, self._timeout
        )

    @property
    def is_done(self) -> bool:
        """A reboot is done once the agent and the kubelet both report a new boot, and the Node is Ready."""
        if self._action != REBOOT:
            return self.started.get("state") == "Succeeded"
        node, boot_id = self._now.node, dig(self._agent, "status", "bootID")
        is_back = is_ready(node) and dig(node, "status", "nodeInfo", "bootID") == boot_id
        # A node that has rebooted without our order needs no second reboot.
        before = self.started.get("bootID") if self.started else self.chain.boot or boot_id
        return before != boot_id and is_back

    @property
    def action(self) -> str:
        return self._action

    @property
    def needs_its_drain(self) -> bool:
        return self._action not in (PREPARE, CONFIRM, UNDO, CHECK)

    @property
    def settle(self) -> float | None:
        return None if self._action == REBOOT else self._settle

    @property
    def failure(self) -> str | None:
        if self.chain.failed:
            return self.chain.failed
        if self.started.get("state") == "Failed":
            return str(self.started.get("message") or "the agent says that it failed")[:300]
        if self.chain.agent and not (self._agent and uid_of(self._agent) == self.chain.agent):
            return "its NodeAgent object was deleted, so whether it ran is unknown"
        is_held_back = self._agent and not (self._given or self.started)  # As in a pause, which may be long.
        if self._seconds_left < 0 and not is_held_back:
            what = "the node did not come back" if self._action == REBOOT else "it did not end"
            limit = format_duration(self._timeout)
            why = f", since {self._holdup}" if self._holdup and not self.started else ""
            return f"{what if self.started else 'no agent started it'} within {limit}{why}"
        return None

    def give(self) -> Look:
        """Keep the order open for as long as the gate allows it. This is the only place that orders."""
        now, action = self._now, self._action
        intents: list[Intent] = [Timer(_LOOK_EVERY)]
        if self._is_late and self._holdup:
            message = f"agent on {now.name} holds the action {action} back, since {self._holdup}"
            intents += [Notice("ActionHeldBack", f"The {message}"), Stall("agent", f"the {message}")]
        elif not self._agent or self._is_late:
            message = f"agent on {now.name} has started the action {action}; {FIND_THE_AGENT}"
            intents += [Notice("AgentMissing", f"No {message}"), Stall("agent", f"no {message}")]
        hold, details = hold_before(Deed.ORDER if self.needs_its_drain else Deed.CONFER, now), {}
        try:
            details = upgrades.details(now, action)
        except upgrades.ConfigNotReady as refusal:
            if str(refusal) and self._timeout - self._seconds_left > _SHOULD_START_WITHIN:
                result = ActionResult(action=action, failure=f"its config is refused: {refusal}"[:300])
                return self._waiting(str(refusal))._replace(
                    chain=replace(self.chain, failed=result.failure), result=result
                )
            hold = hold or Hold("config", "its kubelet config is being checkpointed", Awaited.NODE)
        if hold:
            if hold.waits_for == Awaited.PERSON and hold.name != PAUSE:  # A pause is meant to hold it back.
                intents.append(Notice("ActionHeldBack", f"The action {action} waits: {hold}"))
            if hold.changes_in:  # That may take all day, and no order is open that a pause should withdraw.
                intents.remove(Timer(_LOOK_EVERY))
            return Look(
                hold, self._progress(str(hold)), intents, self._bound(), waits_for_pods=hold.name == WINDOW
            )
        expires = timestamp(now.view.now + timedelta(seconds=self._timeout), "milliseconds")
        binding = {
            "nodeUID": uid_of(now.node),
            "bootID": self.chain.boot,
            "cordoned": now.record.cordoned and self.needs_its_drain,
        }
        order = (
            self._given
            or {"id": self._id, "action": action, "expires": expires} | merged({}, binding) | details
        )
        what = (
            f"the agent waits, since {self._holdup}" if self._holdup else "waiting for the agent to start it"
        )
        return self._waiting(what, *intents, OpenOrder(order))

    def wait(self) -> Look:
        what = "waiting for the node to come back" if self._action == REBOOT else "it is running"
        return self._waiting(what, Timer(self._seconds_left))

    def finish(self) -> Look:
        result = ActionResult(
            action=self._action, output=self.started.get("output", "")[-_OUTPUT_OF_A_SUCCESS:]
        )
        return Look(None, cause=f"{self._now.profile} has finished the action {self._action}", result=result)

    def fail_or_retry(self) -> Look:
        """Record the failure, and keep the node's place until someone asks for another try."""
        now, chain, failure = self._now, self.chain, self.failure
        if chain.failed and self._agent and dig(self._agent, "spec", "retry") == self._id:
            started = time_after(now.view.now, chain.started)  # This gives the order a new id.
            fresh = bound_to(self._agent, replace(chain, started=started, failed=None))
            cause = f"{self._action} is tried again, as someone asked"
            return self._waiting("it is about to be ordered again")._replace(chain=fresh, cause=cause)
        cause = f"the action {self._action} failed on {now.name}: {failure}"
        remedy = f"the node keeps its place, and `queueworker retry {now.name}` orders it again"
        hold = Hold("action", cause, Awaited.PERSON, remedy, stall="action")
        intents: list[Intent] = [Notice("ActionFailed", sentence(str(hold)))]
        if not chain.failed and self._given and not self.started and self._seconds_left < 0:
            intents.append(OpenOrder(self._given))  # Until the Node records it, only this shows the failure.
        look = Look(hold, self._progress(f"failed: {failure}"), intents)
        if chain.failed:
            return look
        result = ActionResult(action=self._action, failure=failure, output=self.started.get("output", ""))
        return look._replace(chain=replace(chain, failed=failure), cause=cause, result=result)

    def _bound(self) -> Chain | None:
        """A reboot stays meant for the boot that it was. Any other action is for the present one."""
        if not self._agent or (self.chain.boot and self._action == REBOOT):
            return None
        return bound_to(self._agent, self.chain)

    def _ours_in(self, part: str) -> Obj:
        found: Obj = dig(self._agent, part, "order") or {}
        return found if found.get("id") == self._id else {}

    @property
    def _holdup(self) -> str:
        return str(dig(self._agent, "status", "holdup") or "")[:200]

    @property
    def _seconds_left(self) -> float:
        if self._given:
            return seconds_left(self._given, self._now.view.now)
        return self._timeout - (self._now.view.now - parse_time(self.chain.started)).total_seconds()

    def _waiting(self, what: str, *intents: Intent) -> Look:
        return Look(Hold("action", what, Awaited.NODE), self._progress(what), intents)

    def _progress(self, state: str) -> OrderProgress:
        return OrderProgress(self._action, state, self.started.get("output", ""))
