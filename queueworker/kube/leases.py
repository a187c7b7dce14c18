"""Leases used as timed slots."""

from datetime import datetime

from queueworker.kube.objects import Obj, dig


def seconds_left(lease: Obj | None, now: datetime) -> float:
    """Below zero once it has expired. One that is missing, or has no times, has."""
    renewed, duration = dig(lease, "spec", "renewTime"), dig(lease, "spec", "leaseDurationSeconds")
    if not (renewed and duration):
        return -1
    return float(duration - (now - datetime.fromisoformat(renewed)).total_seconds())
