"""Leader election on a Lease. Every step is a compare-and-swap, and no clocks are compared."""

import threading
import time

from queueworker.errors import QueueworkerError
from queueworker.formats.times import timestamp, utcnow
from queueworker.kube.client import Kube
from queueworker.kube.failures import Conflict, NotFound
from queueworker.kube.objects import LEASES, Obj, dig, version_of
from queueworker.kube.patches import merged

DURATION = 15  # a standby takes over once the Lease has not changed for this long
SAFE_FOR = 10  # the leader stops acting this long after its last renewal
RENEW_EVERY = 2


class NotLeading(QueueworkerError):
    def __init__(self) -> None:
        super().__init__("this writer no longer holds the Lease")


class Election:
    def __init__(self, kube: Kube, namespace: str, name: str, identity: str) -> None:
        self._kube = kube
        self._metadata = {"namespace": namespace, "name": name}
        self._id = f"{namespace}/{name}"
        self._identity = identity
        self._lock = threading.RLock()
        self._lease: Obj | None = None
        self._unchanged_since = 0.0
        self._renewed = float("-inf")

    @property
    def leading(self) -> bool:
        return time.monotonic() - self._renewed < SAFE_FOR

    def campaign(self) -> None:
        """Renew the Lease, or take it if it is free. Call at least once a second."""
        with self._lock:
            if time.monotonic() - self._renewed < RENEW_EVERY:
                return
            self._observe()
            holder = dig(self._lease, "spec", "holderIdentity")
            try:
                if holder == self._identity:
                    self._write({})
                    return
                self._renewed = float("-inf")
                if not holder or time.monotonic() - self._unchanged_since > DURATION:
                    self._acquire()
            except Conflict:
                return  # someone was quicker; the next look says who

    def resign(self) -> None:
        with self._lock:
            self._renewed = float("-inf")
            self._observe()
            if self._lease and dig(self._lease, "spec", "holderIdentity") == self._identity:
                self._kube.replace(LEASES, merged(self._lease, {"spec": {"holderIdentity": None}}))

    def _observe(self) -> None:
        lease = self._kube.get(LEASES, self._id)
        if not (lease and self._lease and version_of(lease) == version_of(self._lease)):
            self._unchanged_since = time.monotonic()
        self._lease = lease

    def _acquire(self) -> None:
        spec = {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": DURATION,
            "acquireTime": timestamp(utcnow(), "microseconds"),
            "leaseTransitions": (dig(self._lease, "spec", "leaseTransitions") or 0) + 1,
        }
        try:
            self._write({"metadata": self._metadata, "spec": spec})
        except NotFound as error:
            raise QueueworkerError(f"{error.message}; run `queueworker install`") from error

    def _write(self, change: Obj) -> None:
        started = time.monotonic()
        renewal = {"spec": {"renewTime": timestamp(utcnow(), "microseconds")}}
        lease = merged(merged(self._lease, change), renewal)
        self._lease = self._kube.replace(LEASES, lease) if self._lease else self._kube.create(LEASES, lease)
        self._renewed = started
