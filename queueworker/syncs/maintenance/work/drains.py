"""One look at a drain that is under way. It says what to evict now, and when to look again."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import ceil

from queueworker.contract import Change, Evict, Stall
from queueworker.formats.times import format_duration
from queueworker.kube import objects
from queueworker.kube.events import Event
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import PODS, Obj, id_of, is_deleting, name_of, uid_of
from queueworker.kube.scheduling import CORDON_TAINT, selects, tolerates
from .. import pods
from ..checks.skips import how_to_skip
from ..gate import Deed, Inputs, Situation, hold_before
from ..gate.windows import WINDOW
from ..holds import Awaited, Hold
from ..record import Chain, Draft, Notice, parse_time
from ..settings import NAME
from ..triggers import Eviction
from . import volumes
from .intents import Intent, Look, Note, Timer

_FIRST_LOOK_AFTER = 0.05  # Pods that go at once need not cost a second.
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
    awaited: Sequence[str] = ()  # Each pod that is not evicted but waited for, and why.
    stopped: str | None = None  # Why the gate allows no eviction.

    @property
    def remaining(self) -> str:
        left = f"pods left: {len(self.pods)}" if self.pods else "volumes are still attached"
        return self.stopped or "; ".join([left, *sorted(self.blocked.values())[:1], *self.awaited[:1]])

    def summary(self) -> str:
        return f"waiting on a drain: {self.remaining}"

    def as_json(self) -> Obj:
        return {"drain": {k: v for k, v in vars(self).items() if v is not None and k != "awaited"}}


class Drain:
    def __init__(self, now: Situation, chain: Chain, trigger: Eviction) -> None:
        self._now, self._chain, self._trigger = now, chain, trigger
        self._left = trigger.eviction_timeout - now.record.seconds_since(
            parse_time(chain.started), now.view.now
        )
        self._progress = DrainProgress(chain.started, overdue=self._left < 0)
        self._occasion = f"drain of {now.profile} at {chain.started}"
        self._earlier: Obj = now.notes.get(self._occasion, {})
        # The notes have these too, since the write that records them on the Node may be refused.
        self._evicted: dict[str, None] = dict.fromkeys(self._earlier.get("evicted", ()))

    def look(self) -> Look:
        hold = hold_before(Deed.EVICT, self._now)
        look = self._stop(hold) if hold else self._evict()
        look = look._replace(evicted=list(self._evicted))
        if not (look.hold and self._progress.overdue):
            return look
        name, limit = self._now.name, format_duration(self._trigger.eviction_timeout)
        stall = Stall("drain", f"the drain of {name} is overdue; see `queueworker explain {name}`")
        message = f"The drain for profile {self._now.profile} is past its {limit}, and keeps its place"
        return look._replace(intents=[*look.intents, stall, Notice("DrainTimedOut", message)])

    def _stop(self, hold: Hold) -> Look:
        intents: list[Intent] = [Note({self._occasion: self._earlier})]
        intents.append(Timer(None if self._progress.overdue else self._left))
        if hold.waits_for == Awaited.PERSON:
            message = f"Evictions for profile {self._now.profile} have stopped: {hold}"
            intents.append(Notice("DrainInterrupted", message))
        return Look(
            hold, replace(self._progress, stopped=str(hold)), intents, waits_for_pods=hold.name == WINDOW
        )

    def _evict(self) -> Look:
        now, view, trigger = self._now, self._now.view, self._trigger
        listed = view.pods_on(now.name)
        found = pods.sort(listed, trigger, view, now.config.namespace, self._is_new)
        due = [pod for pod in found.due if not is_deleting(pod) or self._may_be_forced(pod)]
        finished = [pod for pod in found.finished if not (is_deleting(pod) or found.awaited)]
        self._evicted |= dict.fromkeys(id_of(pod) for pod in found.leaving if is_deleting(pod))
        refusals, intents = self._ask_for(due + finished)
        old = [uid_of(pod) for pod in listed if tolerates(pod, CORDON_TAINT) and not self._is_new(pod)]
        intents.append(
            Note({self._occasion: {"old": old, "refusals": refusals, "evicted": list(self._evicted)}})
        )

        progress = replace(self._progress, pods=[id_of(pod) for pod in found.awaited + found.leaving])
        if trigger.wait_for_volumes and not progress.pods:
            progress = replace(progress, volumes=volumes.still_attached(view, now.name, found.staying))
        if not (progress.pods or progress.volumes):
            if now.chain and not now.chain.next and (hold := hold_before(Deed.GO_ON, now)):
                return Look(
                    hold, replace(progress, stopped=str(hold)), [*intents, Timer(_LOOK_EVERY_IF_HELD)]
                )
            return Look(None, intents=intents, cause=f"{now.profile} has drained the node")

        refused = {id_of(pod): refusals[uid_of(pod)] for pod in due if uid_of(pod) in refusals}
        blocked = {id: refusal["cause"] for id, refusal in refused.items() if refusal["blocked"]}
        failed = {id: refusal["cause"] for id, refusal in refused.items() if not refusal["blocked"]}
        reasons = found.reasons | {id: f"blocked: {why}" for id, why in blocked.items()}
        reasons |= {id: f"failed: {why}" for id, why in failed.items()}
        awaited = [f"{id_of(pod)} is {reasons[id_of(pod)]}" for pod in found.awaited]
        progress = replace(progress, blocked=blocked, failed=failed or None, reasons=reasons, awaited=awaited)
        intents += [
            Notice("DrainBlocked", f"Pod {id} cannot be evicted: {why}") for id, why in blocked.items()
        ]
        is_held = found.awaited or blocked or progress.overdue
        intents.append(Timer(_LOOK_EVERY_IF_HELD if is_held else _LOOK_EVERY))
        if any(uid_of(pod) not in refusals for pod in due):
            intents.append(Timer(_FIRST_LOOK_AFTER))
        remedy = f"loosen its budget, or give the node up with {how_to_skip(now.name)}" if blocked else ""
        error = "cannot evict pod {}: {}".format(*min(failed.items())) if failed else None
        hold, is_expected = (
            Hold("drain", progress.remaining, Awaited.NODE, remedy),
            len(found.awaited) > len(found.protected),
        )
        return Look(hold, progress, intents, error=error, waits_for_pods=is_expected)

    def _may_be_forced(self, pod: Obj) -> bool:
        """`forceEviction` deletes a pod that is still terminating a whole grace period late."""
        grace = pod["metadata"].get("deletionGracePeriodSeconds") or 0
        late = (self._now.view.now - parse_time(pod["metadata"]["deletionTimestamp"])).total_seconds()
        # With a grace of 0 it was already forced, and only its finalizers keep it.
        return self._trigger.force_eviction and 0 < grace < late

    def _is_new(self, pod: Obj) -> bool:
        """Say whether a pod that tolerates the cordon came after the drain began.

        Creation times are whole seconds on another clock, so only the first look goes by them.
        """
        if "old" in self._earlier:
            return uid_of(pod) not in self._earlier["old"]
        return parse_time(pod["metadata"]["creationTimestamp"]) > parse_time(self._chain.started)

    def _ask_for(self, due: list[Obj]) -> tuple[dict[str, Obj], list[Intent]]:
        """Evict each pod that was never tried, and a few refused ones in turn. Give the refusals by UID."""
        refusals = objects.pick(self._earlier.get("refusals"), *map(uid_of, due))
        refused = [pod for pod in due if uid_of(pod) in refusals]
        refused.sort(key=lambda pod: refusals[uid_of(pod)]["at"])
        intents: list[Intent] = []
        for pod in [pod for pod in due if uid_of(pod) not in refusals] + refused[:_RETRIES_PER_LOOK]:
            intents.append(self._eviction(pod))
            obstacle = self._now.obstacles.get(uid_of(pod))
            if not obstacle:
                self._evicted[id_of(pod)] = None
            if obstacle and not obstacle.untried:
                cause = obstacle.cause + (self._budgets_of(pod) if obstacle.is_ambiguous else "")
                at = self._now.view.now.timestamp()
                refusals[uid_of(pod)] = {"cause": cause, "blocked": obstacle.blocked, "at": at}
            elif obstacle or uid_of(pod) in refusals:
                # The run's time was up, or a pod that was refused has gone now and others may follow it.
                intents.append(Timer(0))
        return refusals, intents

    def _budgets_of(self, pod: Obj) -> str:
        """The API server does not name the budgets when several select a pod."""
        view, where, labels = self._now.view, pod["metadata"]["namespace"], objects.labels_of(pod)
        with suppress(KubeError):
            nearby = pods.budgets_in(view, where)
            return f" ({', '.join(name_of(b) for b in nearby if selects(b['spec'].get('selector'), labels))})"
        return ""

    def _eviction(self, pod: Obj) -> Evict:
        now, force, grace = self._now, is_deleting(pod), self._trigger.grace_period
        reason, verb = ("ForceDeleting", "Force deleting") if force else ("Evicting", "Evicting")
        losses = [text for trait, text in _LOSSES.items() if trait in pods.traits(pod, now.view.now)]
        message = ". ".join([f"{verb} the pod to drain node {now.name}", *losses])
        about, related = objects.reference_to(pod), objects.reference_to(now.node)
        # An Event for every pod doubles the writes of a drain. Profiles keep that, as sapcc's users know it.
        is_told = force or losses or not now.policy
        return Evict(
            pod,
            f"{now.profile} drains {now.name}",
            Event(about, "Normal", reason, message, NAME, "Drain", related) if is_told else None,
            only_if=lambda live: not hold_before(Deed.EVICT, now.on(Draft.of(live))),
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
