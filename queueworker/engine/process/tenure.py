"""Which install the cluster belongs to. A Lease in kube-system names it, and is never renewed."""

import time
from typing import NamedTuple

from queueworker.contract import Reader
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import LEASES, Obj, dig

CLAIM = {"namespace": "kube-system", "name": "queueworker-install"}
WRITER_LEASE = "queueworker-writer"
# The chart puts this on the viewer role: whether it is a dry run, and how to reach its Redis.
ABOUT_THE_INSTALL = "queueworker.dev/install.v1"
_FRESH_FOR = 5  # A takeover needs three times as long.


class Install(NamedTuple):
    namespace: str
    name: str = ""  # Only an install by the chart has one.

    @classmethod
    def parse(cls, text: str) -> "Install":
        return cls(*text.split("/", 1))

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}".removesuffix("/")

    def is_same(self, other: "Install") -> bool:
        """A role that someone runs by hand, with an install's settings, belongs to that install."""
        return self.namespace == other.namespace and len({self.name, other.name} - {""}) < 2

    def role(self, kind: str) -> str:
        return f"{self.namespace}:{self.name}-{kind}"

    @property
    def writer_lease(self) -> str:
        return f"{self.namespace}/{WRITER_LEASE}"


def read_claim(reader: Reader) -> tuple[Obj | None, Install | None]:
    claim = reader.get(LEASES, "/".join(CLAIM.values()))
    holder = dig(claim, "spec", "holderIdentity")
    return claim, Install.parse(holder) if holder else None


def belongs_to(rival: Install) -> str:
    return f"this cluster belongs to the install {rival}, so this one waits until that is gone"


class Tenure:
    def __init__(self, reader: Reader, own: Install) -> None:
        self._reader, self._own = reader, own
        self._known: tuple[float, Install | None] | None = None

    def rival(self) -> Install | None:
        """Give the other install that has the cluster. In an outage, the last answer holds."""
        if not self._known or time.monotonic() - self._known[0] > _FRESH_FOR:
            try:
                _, holder = read_claim(self._reader)
            except KubeError:
                if not self._known:
                    raise
                holder = self._known[1]
            self._known = (time.monotonic(), None if not holder or holder.is_same(self._own) else holder)
        return self._known[1]
