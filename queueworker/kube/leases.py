"""Leases used as timed slots."""

from datetime import datetime

from queueworker.formats.times import timestamp
from queueworker.kube.objects import Obj, dig


def held_by(lease: Obj, holder: str, seconds: float, now: datetime) -> Obj:
    times = dict.fromkeys(("acquireTime", "renewTime"), timestamp(now, "microseconds"))
    return lease | {"spec": {"holderIdentity": holder, "leaseDurationSeconds": max(int(seconds), 1)} | times}


def seconds_left(lease: Obj | None, now: datetime) -> float:
    """Below zero once it has expired. One that is missing, or has no times, has."""
    renewed, duration = dig(lease, "spec", "renewTime"), dig(lease, "spec", "leaseDurationSeconds")
    if not (renewed and duration):
        return -1
    return float(duration - (now - datetime.fromisoformat(renewed)).total_seconds())
