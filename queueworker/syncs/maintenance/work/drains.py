"""One look at a drain that is under way. It never waits: it says what to evict, and when to look again."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from math import ceil

from queueworker.contract.actions import Change, Evict, Obstacle
from queueworker.contract.pauses import scope_of
from queueworker.errors import QueueworkerError
from queueworker.formats.times import format_duration
from queueworker.kube import objects
from queueworker.kube.events import Event
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import DISRUPTION_BUDGETS, PODS, Obj, id_of, is_deleting, name_of, uid_of
from queueworker.kube.scheduling import CORDON_TAINT, selects, tolerates
from queueworker.syncs.maintenance.machine.progress import EVENT_SOURCE, Progress
from queueworker.syncs.maintenance.record import cordons
from queueworker.syncs.maintenance.record.cordons import Chain
from queueworker.syncs.maintenance.record.state import PAUSE_KIND, parse_time
from queueworker.syncs.maintenance.triggers import Eviction
from queueworker.syncs.maintenance.work import pods, volumes

_LOOK_EVERY = 1
_LOOK_EVERY_IF_HELD = 5
_RETRIES_PER_LOOK = 3
_LOSSES = {
    "unmanaged": "It has no controller, so nothing replaces it",
    "emptyDir": "Its emptyDir data is lost",
}


class Look:
    def __init__(self, progress: Progress, profile: str, chain: Chain, trigger: Eviction) -> None:
        self._progress, self._profile, self._chain, self._trigger = progress, profile, chain, trigger
        self._node, self._view = name_of(progress.stored), progress.view
        self._left = trigger.eviction_timeout - (self._view.now - parse_time(chain.started)).total_seconds()
        self._occasion = f"drain of {profile} at {chain.started}"
        self._notes = progress.notes[self._occasion] = dict(progress.earlier_notes.get(self._occasion, {}))
        self.report: Obj = {"started": chain.started, "overdue": self._left < 0, "pods": [], "blocked": {}}

    def is_finished(self) -> bool:
        progress = self._progress
        if cordons.is_cordoned(progress.stored):
            if not (remaining := self._carry_on()):
                return True
        else:
            remaining = f"someone uncordoned the node; `kubectl cordon {self._node}` resumes the drain"
            self.report["stopped"] = remaining
            progress.warn(
                "DrainInterrupted", f"Evictions for profile {self._profile} have stopped: {remaining}"
            )
            progress.again_in(self._left if self._left >= 0 else None)
        progress.waits_for = f"waiting on a drain: {remaining}"
        if self._left < 0:
            progress.stall(
                "drain", f"the drain of {self._node} is overdue; see `queueworker explain {self._node}`"
            )
            limit = format_duration(self._trigger.eviction_timeout)
            progress.warn(
                "DrainTimedOut",
                f"The drain for profile {self._profile} is past its {limit}, and keeps its place",
            )
        if failures := self.report.get("failed"):
            raise QueueworkerError("cannot evict pod {}: {}".format(*min(failures.items())))
        return False

    def _carry_on(self) -> str | None:
        """Give what remains, if anything does."""
        listed = self._view.pods_on(self._node)
        found = pods.sort(listed, self._trigger, self._view, self._progress.config.namespace, self._is_new)
        self._notes["old"] = [uid_of(p) for p in listed if tolerates(p, CORDON_TAINT) and not self._is_new(p)]
        holding = [id_of(pod) for pod in found.awaited + found.leaving]
        self.report |= {"pods": holding, "reasons": found.reasons}
        forced = self._trigger.force_eviction
        due = [
            pod for pod in found.due if not is_deleting(pod) or (forced and _outstayed(pod, self._view.now))
        ]
        refusals = self._evict(
            due + [pod for pod in found.finished if not (is_deleting(pod) or found.awaited)]
        )
        for pod in due:
            if refusal := refusals.get(uid_of(pod)):
                self._report_refusal(id_of(pod), refusal)
        if self._trigger.wait_for_volumes and not holding:
            self.report["volumes"] = volumes.still_attached(self._view, self._node, found.staying)
        if not (holding or self.report.get("volumes")):
            return None
        is_held = found.awaited or self.report["blocked"] or self._left < 0
        self._progress.again_in(_LOOK_EVERY_IF_HELD if is_held else _LOOK_EVERY)
        return f"pods left: {len(holding)}" if holding else "volumes are still attached"

    def _is_new(self, pod: Obj) -> bool:
        """Creation times are whole seconds on another clock, so they only serve for the first look."""
        if "old" in self._notes:
            return uid_of(pod) not in self._notes["old"]
        return parse_time(pod["metadata"]["creationTimestamp"]) > parse_time(self._chain.started)

    def _evict(self, due: list[Obj]) -> dict[str, Obj]:
        """Ask for each pod that was never tried, and in turn for a few refused ones. Give the refusals."""
        refusals = self._notes["refusals"] = objects.pick(self._notes.get("refusals"), *map(uid_of, due))
        refused = sorted(
            (pod for pod in due if uid_of(pod) in refusals), key=lambda p: refusals[uid_of(p)]["at"]
        )
        for pod in [pod for pod in due if uid_of(pod) not in refusals] + refused[:_RETRIES_PER_LOOK]:
            self._progress.actions.append(eviction := self._eviction(pod))
            obstacle = self._progress.obstacles.get(eviction.id)
            if obstacle and not obstacle.untried:
                cause = self._with_budgets(pod, obstacle)
                refusals[eviction.id] = {
                    "cause": cause,
                    "blocked": obstacle.blocked,
                    "at": self._view.now.timestamp(),
                }
            elif obstacle or eviction.id in refusals:
                self._progress.again_in(0)  # Time ran out, or whatever refused this pod has relented.
        return refusals

    def _with_budgets(self, pod: Obj, obstacle: Obstacle) -> str:
        """The API server does not name the budgets when there are several."""
        cause = obstacle.cause
        if obstacle.is_ambiguous:
            view, namespace = self._view, pod["metadata"]["namespace"]
            with suppress(KubeError):
                budgets = view.once(
                    ("budgets", namespace), lambda: list(view.reader.items(DISRUPTION_BUDGETS, namespace))
                )
                names = [
                    name_of(each)
                    for each in budgets
                    if selects(each["spec"].get("selector"), objects.labels_of(pod))
                ]
                return f"{cause} ({', '.join(names)})"
        return cause

    def _report_refusal(self, id: str, refusal: Obj) -> None:
        kind = "blocked" if refusal["blocked"] else "failed"
        self.report.setdefault(kind, {})[id] = refusal["cause"]
        self.report["reasons"][id] = f"{kind}: {refusal['cause']}"
        if refusal["blocked"]:
            self._progress.warn("DrainBlocked", f"Pod {id} cannot be evicted: {refusal['cause']}")

    def _eviction(self, pod: Obj) -> Evict:
        node, force, grace = self._progress.stored, is_deleting(pod), self._trigger.grace_period
        reason, verb = ("ForceDeleting", "Force deleting") if force else ("Evicting", "Evicting")
        losses = [text for trait, text in _LOSSES.items() if trait in pods.traits(pod)]
        message = ". ".join([f"{verb} the pod to drain node {self._node}", *losses])
        about, related = objects.reference_to(pod), objects.reference_to(node)
        return Evict(
            pod,
            f"{self._profile} drains {self._node}",
            Event(about, "Normal", reason, message, EVENT_SOURCE, "Drain", related),
            only_if=lambda live: (
                cordons.is_cordoned(live) and self._progress.still_stands(self._profile, live)
            ),
            force=force,
            grace=None if grace is None else ceil(grace),
            pause_scopes=(scope_of(PAUSE_KIND, self._profile),),
        )


def preview(progress: Progress, profile: str, trigger: Eviction) -> Iterator[Change]:
    """Give the evictions that a drain would make if it began now."""
    node, view = name_of(progress.stored), progress.view
    found = pods.sort(view.pods_on(node), trigger, view, progress.config.namespace, is_new=lambda _: False)
    for action, group in (("wait for", found.awaited), ("evict", found.leaving + found.finished)):
        yield from (Change(action, f"{PODS}/{id_of(pod)}", f"{profile} drains {node}") for pod in group)


def _outstayed(pod: Obj, now: datetime) -> bool:
    grace = pod["metadata"].get("deletionGracePeriodSeconds") or 0
    # With a grace of 0 it was already forced, and only its finalizers keep it.
    return 0 < grace < (now - parse_time(pod["metadata"]["deletionTimestamp"])).total_seconds()
