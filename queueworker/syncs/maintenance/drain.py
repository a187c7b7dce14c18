"""One look at a drain that is under way. It never waits: it says what to evict, and when to look again."""

from datetime import datetime

from queueworker.errors import QueueworkerError
from queueworker.formats.times import format_duration
from queueworker.kube.objects import Obj, annotations_of, dig, id_of, is_deleting, name_of
from queueworker.syncs.intents import Evict
from queueworker.syncs.maintenance.cordons import Drain, is_cordoned
from queueworker.syncs.maintenance.draft import Draft
from queueworker.syncs.maintenance.state import parse_time
from queueworker.syncs.maintenance.triggers import Eviction

_LOOK_EVERY = 1
_LOOK_EVERY_IF_BLOCKED = 5
_MIRROR = "kubernetes.io/config.mirror"


def continue_drain(draft: Draft, profile: str, drain: Drain, trigger: Eviction, report: Obj) -> bool:
    """Whether it has finished. `report` is filled in for people."""
    name, now = name_of(draft.stored), draft.view.now
    left = trigger.eviction_timeout - (now - parse_time(drain.started)).total_seconds()
    report |= {"started": drain.started, "overdue": left < 0, "pods": [], "blocked": {}}
    if not is_cordoned(draft.stored):
        report["stopped"] = f"someone uncordoned the node; `kubectl cordon {name}` resumes the drain"
        draft.warn("DrainInterrupted", f"Evictions for profile {profile} have stopped: {report['stopped']}")
        draft.again_in(left if left >= 0 else None)
        return False
    pods = [pod for pod in draft.view.pods_on(name) if _must_leave(pod)]
    if not pods:
        return True
    report["pods"] = [id_of(pod) for pod in pods]
    if left < 0:
        limit = format_duration(trigger.eviction_timeout)
        draft.warn(
            "DrainTimedOut", f"The drain for profile {profile} is past its {limit}, and keeps its place"
        )
    errors = []
    for pod in pods:
        if is_deleting(pod) and not (trigger.force_eviction and _outstayed(pod, now)):
            continue
        draft.evictions.append(eviction := Evict(pod, draft.stored, profile, force=is_deleting(pod)))
        if (setback := draft.setbacks.get(eviction.id)) and setback.blocked:
            report["blocked"][id_of(pod)] = setback.cause
            draft.warn("DrainBlocked", f"Pod {id_of(pod)} cannot be evicted: {setback.cause}")
        elif setback:
            errors.append(f"cannot evict pod {id_of(pod)}: {setback.cause}")
    draft.again_in(_LOOK_EVERY_IF_BLOCKED if report["blocked"] or left < 0 else _LOOK_EVERY)
    if errors:
        raise QueueworkerError(errors[0])
    return False


def _must_leave(pod: Obj) -> bool:
    owners = dig(pod, "metadata", "ownerReferences") or ()
    return _MIRROR not in annotations_of(pod) and all(owner["kind"] != "DaemonSet" for owner in owners)


def _outstayed(pod: Obj, now: datetime) -> bool:
    grace = pod["metadata"].get("deletionGracePeriodSeconds") or 0
    # With a grace of 0 it was already forced, and only its finalizers keep it.
    return 0 < grace < (now - parse_time(pod["metadata"]["deletionTimestamp"])).total_seconds()
