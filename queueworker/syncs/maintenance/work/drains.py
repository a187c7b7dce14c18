"""One look at a drain that is under way. It says what to evict now, and when to look again."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from math import ceil

from queueworker.contract.actions import Change, Evict, Obstacle
from queueworker.contract.plan import Stall
from queueworker.formats.times import format_duration
from queueworker.kube import objects
from queueworker.kube.events import Event
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import DISRUPTION_BUDGETS, PODS, Obj, id_of, is_deleting, name_of, uid_of
from queueworker.kube.scheduling import CORDON_TAINT, selects, tolerates
from queueworker.syncs.maintenance.gate.guards import Deed, hold_before
from queueworker.syncs.maintenance.gate.situation import Inputs, Situation
from queueworker.syncs.maintenance.holds import Awaited, Hold
from queueworker.syncs.maintenance.record.draft import Draft, Notice
from queueworker.syncs.maintenance.record.parts import Chain
from queueworker.syncs.maintenance.record.state import parse_time
from queueworker.syncs.maintenance.settings import NAME
from queueworker.syncs.maintenance.triggers import Eviction
from queueworker.syncs.maintenance.work import pods, volumes
from queueworker.syncs.maintenance.work.intents import Intents
from queueworker.syncs.maintenance.work.looks import Look

_LOOK_EVERY = 1
_LOOK_EVERY_IF_HELD = 5
_RETRIES_PER_LOOK = 3
_LOSSES = {
    "unmanaged": "It has no controller, so nothing replaces it",
    "emptyDir": "Its emptyDir data is lost",
}


@dataclass(frozen=True)
class DrainProgress:
    started: str
    overdue: bool
    pods: Sequence[str] = ()  # The drain waits for these to go.
    blocked: Mapping[str, str] = field(default_factory=dict)  # What declines the eviction of each of these.
    failed: Mapping[str, str] | None = None  # The error that the eviction of each of these met.
    reasons: Mapping[str, str] | None = None  # Why each pod is still on the node.
    volumes: Sequence[str] | None = None
    stopped: str | None = None  # Why the gate allows no eviction.

    @property
    def remaining(self) -> str:
        left = f"pods left: {len(self.pods)}" if self.pods else "volumes are still attached"
        return self.stopped or "; ".join([left, *sorted(self.blocked.values())[:1]])

    @property
    def summary(self) -> str:
        return f"waiting on a drain: {self.remaining}"

    def as_json(self) -> Obj:
        return {"drain": {name: value for name, value in vars(self).items() if value is not None}}


class Drain:
    def __init__(self, now: Situation, chain: Chain, trigger: Eviction) -> None:
        self._now, self._view, self._chain, self._trigger = now, now.view, chain, trigger
        self._left = trigger.eviction_timeout - (now.view.now - parse_time(chain.started)).total_seconds()
        self._occasion = f"drain of {now.profile} at {chain.started}"
        self._earlier: Obj = now.notes.get(self._occasion, {})

    def look(self) -> Look:
        hold = hold_before(Deed.EVICT, self._now)
        look = self._stop(hold) if hold else self._evict()
        if not look.hold or self._left >= 0:
            return look
        name, limit = self._now.name, format_duration(self._trigger.eviction_timeout)
        stall = Stall("drain", f"the drain of {name} is overdue; see `queueworker explain {name}`")
        message = f"The drain for profile {self._now.profile} is past its {limit}, and keeps its place"
        overdue = Intents(stalls=(stall,), warnings=(Notice("DrainTimedOut", message),))
        return replace(look, intents=look.intents + overdue)

    def _stop(self, hold: Hold) -> Look:
        warning = Notice(
            "DrainInterrupted", f"Evictions for profile {self._now.profile} have stopped: {hold}"
        )
        intents = Intents(
            warnings=(warning,) if hold.waits_for == Awaited.PERSON else (),
            timers=(self._left if self._left >= 0 else None,),
            notes=({self._occasion: self._earlier},),
        )
        return Look(hold, DrainProgress(self._chain.started, self._left < 0, stopped=str(hold)), intents)

    def _evict(self) -> Look:
        now, trigger = self._now, self._trigger
        listed = self._view.pods_on(now.name)
        found = pods.sort(listed, trigger, self._view, now.config.namespace, self._is_new)
        due = [
            p
            for p in found.due
            if not is_deleting(p) or (trigger.force_eviction and _outstayed(p, self._view.now))
        ]
        finished = [pod for pod in found.finished if not (is_deleting(pod) or found.awaited)]
        refusals, intents = self._ask_for(due + finished)
        old = [uid_of(pod) for pod in listed if tolerates(pod, CORDON_TAINT) and not self._is_new(pod)]
        intents += Intents(notes=({self._occasion: {"old": old, "refusals": refusals}},))

        holding = [id_of(pod) for pod in found.awaited + found.leaving]
        waits_for_volumes = trigger.wait_for_volumes and not holding
        attached = volumes.still_attached(self._view, now.name, found.staying) if waits_for_volumes else None
        if not (holding or attached):
            return Look(None, intents=intents, cause=f"{now.profile} has drained the node")

        refused = {id_of(pod): refusals[uid_of(pod)] for pod in due if uid_of(pod) in refusals}
        blocked = {id: refusal["cause"] for id, refusal in refused.items() if refusal["blocked"]}
        failed = {id: refusal["cause"] for id, refusal in refused.items() if not refusal["blocked"]}
        reasons = {
            id: f"{'blocked' if id in blocked else 'failed'}: {each['cause']}" for id, each in refused.items()
        }
        progress = DrainProgress(
            self._chain.started,
            self._left < 0,
            holding,
            blocked,
            failed or None,
            found.reasons | reasons,
            attached,
        )
        intents += Intents(
            warnings=tuple(
                Notice("DrainBlocked", f"Pod {id} cannot be evicted: {why}") for id, why in blocked.items()
            ),
            timers=(_LOOK_EVERY_IF_HELD if found.awaited or blocked or self._left < 0 else _LOOK_EVERY,),
        )
        remedy = "let the workload do without that pod, or loosen its budget" if blocked else ""
        error = "cannot evict pod {}: {}".format(*min(failed.items())) if failed else None
        return Look(Hold("drain", progress.remaining, Awaited.NODE, remedy), progress, intents, error=error)

    def _is_new(self, pod: Obj) -> bool:
        """Say whether a pod that tolerates the cordon came after the drain began.

        Creation times are whole seconds on another clock, so only the first look goes by them.
        """
        if "old" in self._earlier:
            return uid_of(pod) not in self._earlier["old"]
        return parse_time(pod["metadata"]["creationTimestamp"]) > parse_time(self._chain.started)

    def _ask_for(self, due: list[Obj]) -> tuple[dict[str, Obj], Intents]:
        """Evict each pod that was never tried, and a few refused ones in turn. Give the refusals by UID."""
        refusals = objects.pick(self._earlier.get("refusals"), *map(uid_of, due))
        refused = sorted(
            (pod for pod in due if uid_of(pod) in refusals), key=lambda p: refusals[uid_of(p)]["at"]
        )
        tried = [pod for pod in due if uid_of(pod) not in refusals] + refused[:_RETRIES_PER_LOOK]
        look_again = None
        for pod in tried:
            obstacle = self._now.obstacles.get(uid_of(pod))
            if obstacle and not obstacle.untried:
                cause, at = self._with_budgets(pod, obstacle), self._view.now.timestamp()
                refusals[uid_of(pod)] = {"cause": cause, "blocked": obstacle.blocked, "at": at}
            elif obstacle or uid_of(pod) in refusals:
                look_again = 0  # The run's time was up, or a refused pod went, and the others may go too.
        return refusals, Intents(actions=tuple(map(self._eviction, tried)), timers=(look_again,))

    def _with_budgets(self, pod: Obj, obstacle: Obstacle) -> str:
        """The API server does not name the budgets when several select a pod."""
        if obstacle.is_ambiguous:
            view, namespace, labels = self._view, pod["metadata"]["namespace"], objects.labels_of(pod)
            with suppress(KubeError):
                budgets = view.once(
                    ("budgets", namespace), lambda: list(view.reader.items(DISRUPTION_BUDGETS, namespace))
                )
                names = [name_of(each) for each in budgets if selects(each["spec"].get("selector"), labels)]
                return f"{obstacle.cause} ({', '.join(names)})"
        return obstacle.cause

    def _eviction(self, pod: Obj) -> Evict:
        now, force, grace = self._now, is_deleting(pod), self._trigger.grace_period
        reason, verb = ("ForceDeleting", "Force deleting") if force else ("Evicting", "Evicting")
        losses = [text for trait, text in _LOSSES.items() if trait in pods.traits(pod)]
        message = ". ".join([f"{verb} the pod to drain node {now.name}", *losses])
        about, related = objects.reference_to(pod), objects.reference_to(now.node)
        return Evict(
            pod,
            f"{now.profile} drains {now.name}",
            Event(about, "Normal", reason, message, NAME, "Drain", related),
            only_if=lambda live: (
                uid_of(live) == uid_of(now.node) and not hold_before(Deed.EVICT, now.on(Draft.of(live)))
            ),
            force=force,
            grace=None if grace is None else ceil(grace),
            pause_scopes=(now.pause_scope,),
        )


def preview(inputs: Inputs, profile: str, trigger: Eviction) -> Iterator[Change]:
    """Give the evictions that a drain would make if it began now."""
    node, view = inputs.name, inputs.view
    found = pods.sort(view.pods_on(node), trigger, view, inputs.config.namespace, is_new=lambda _: False)
    for action, group in (("wait for", found.awaited), ("evict", found.leaving + found.finished)):
        yield from (Change(action, f"{PODS}/{id_of(pod)}", f"{profile} drains {node}") for pod in group)


def _outstayed(pod: Obj, now: datetime) -> bool:
    """Say whether a pod is still terminating a whole grace period late."""
    grace = pod["metadata"].get("deletionGracePeriodSeconds") or 0
    # With a grace of 0 it was already forced, and only its finalizers keep it.
    return 0 < grace < (now - parse_time(pod["metadata"]["deletionTimestamp"])).total_seconds()
