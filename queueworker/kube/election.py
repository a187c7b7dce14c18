"""Leader election on a Lease. Every step is a compare-and-swap, and no clocks are compared."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

import orjson

from queueworker.errors import QueueworkerError
from queueworker.formats.times import timestamp, utcnow
from queueworker.kube.client import Kube
from queueworker.kube.failures import Conflict, NotFound
from queueworker.kube.objects import LEASES, Obj, annotations_of, dig, is_newer, version_of
from queueworker.kube.patches import annotating, merged

DURATION = 15  # A standby takes over once the Lease has not changed for this long.
SAFE_FOR = 10  # The leader stops acting this long after its last renewal.
RENEW_EVERY = 2


class NotLeading(QueueworkerError):
    def __init__(self) -> None:
        super().__init__("this writer no longer holds the Lease")


class Election:
    def __init__(self, kube: Kube, namespace: str, name: str, identity: str) -> None:
        self._kube = kube.brief()  # A renewal that hangs must leave time for another within SAFE_FOR.
        self._metadata = {"namespace": namespace, "name": name}
        self._id = f"{namespace}/{name}"
        self._identity = identity
        self._lock = threading.RLock()
        self._lease: Obj | None = None
        self._unchanged_since = 0.0
        self._renewed = float("-inf")
        self._term = 0
        self.on_restore: Callable[[], None] = lambda: None
        self.may_lead: Callable[[], bool] = lambda: True  # This is asked before it takes or renews the Lease.

    @property
    def leading(self) -> bool:
        return time.monotonic() - self._renewed < SAFE_FOR

    @property
    def term(self) -> int:
        return self._term

    def campaign(self) -> None:
        """Renew the Lease, or take it if it is free. Call at least once a second."""
        with self._lock:
            if time.monotonic() - self._renewed < RENEW_EVERY:
                return
            # After any gap in what we know, another may have led, or etcd may have been restored.
            known, was_leading = self._lease, self.leading
            try:
                self._observe()
            except QueueworkerError:
                self._term += 1
                raise
            if not (was_leading and known and self._lease and version_of(known) == version_of(self._lease)):
                self._term += 1
            holder = dig(self._lease, "spec", "holderIdentity")
            if holder != self._identity:
                self._renewed = float("-inf")
                if holder and time.monotonic() - self._unchanged_since <= DURATION:
                    return
            if not self.may_lead():  # If this raises, the Lease is not renewed and so runs out.
                self._renewed = float("-inf")
                return
            with suppress(Conflict):  # Someone was quicker, and the next look says who.
                self._write({}) if holder == self._identity else self._acquire()

    @property
    def lease(self) -> Obj | None:
        """The Lease as it was last read or written."""
        return self._lease

    def resign(self) -> None:
        with self._lock:
            self._renewed = float("-inf")
            self._observe()
            if self._lease and dig(self._lease, "spec", "holderIdentity") == self._identity:
                self._kube.replace(LEASES, merged(self._lease, {"spec": {"holderIdentity": None}}))

    def read_note(self, key: str) -> tuple[int, str | None]:
        """The number of this term, and the JSON that the last leader left under a key."""
        with self._lock:
            self._check(self._term)
            return self._term, annotations_of(self._lease).get(key)

    def write_note(self, term: int, key: str, value: object) -> None:
        """Succeeds only if nobody else has led since that term began."""
        with self._lock:
            self._check(term)
            try:
                self._write(annotating({key: orjson.dumps(value).decode()}))
            except (Conflict, NotFound) as error:
                self._renewed = float("-inf")
                raise NotLeading from error

    def _check(self, term: int) -> None:
        holder = dig(self._lease, "spec", "holderIdentity")
        if not (self.leading and term == self._term and holder == self._identity):
            raise NotLeading

    def _observe(self) -> None:
        lease = self._kube.get(LEASES, self._id)
        # Other objects may soon look new again after an etcd restore, but only writers change this one.
        if lease and self._lease and is_newer(self._lease, lease):
            self.on_restore()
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
        self._lease = self._kube.save(LEASES, lease)
        self._renewed = started
