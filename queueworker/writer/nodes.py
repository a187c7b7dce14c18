"""The one place where a request that changes a Node is sent."""

import time

from queueworker.kube.client import STRATEGIC
from queueworker.kube.election import Election, NotLeading
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import NODES, Obj, name_of, version_of
from queueworker.kube.patches import annotating
from queueworker.queue.mailboxes import KEY_PREFIX, Write
from queueworker.role.context import Context
from queueworker.store.entry import Entry
from queueworker.writer.ledger import Ledger

FENCE = "queueworker.dev/fence"
REST = 30  # a stalled request holds up every node, so the one that caused it sits out
_STALLED = 1


class Nodes:
    def __init__(self, context: Context, election: Election) -> None:
        self.ledger = Ledger(context)
        self._kube = context.kube
        self._election = election
        self._rest_until: dict[str, float] = {}

    def get(self, name: str) -> Obj | None:
        return self._kube.get(NODES, name)

    def check_leading(self) -> None:
        if not self._election.leading:
            raise NotLeading

    def patch(self, node: Obj, body: Obj, *, status: bool = False) -> Obj:
        """Valid at this version of the Node only, so it cannot land after any later write."""
        self.check_leading()
        started = time.monotonic()
        try:
            patched = self._kube.patch(NODES, node, body, *(("status", STRATEGIC) if status else ()))
        except KubeError as error:
            if time.monotonic() - started >= _STALLED and not 400 <= error.status < 500:
                self._rest_until[name_of(node)] = time.monotonic() + REST
            raise
        self.ledger.note(patched)
        return patched

    def resting(self, name: str) -> float:
        """For how many more seconds."""
        remaining = self._rest_until.get(name, 0) - time.monotonic()
        if remaining <= 0:
            self._rest_until.pop(name, None)
        return max(remaining, 0)


def fence(node: Obj) -> Obj:
    """A patch that moves the Node's version, so that a request still on its way can no longer land."""
    return annotating({FENCE: version_of(node)})


def entry_of(write: Write, before: object) -> Entry:
    key = write.key or KEY_PREFIX + write.node
    return Entry("patch", key, f"{NODES}/{write.node}", write.cause, before, write.patch)
