"""The one place where a request that changes a Node is sent."""

import time

from queueworker.engine.writer.ledger import Ledger
from queueworker.kube.client import MERGE, STRATEGIC, Kube
from queueworker.kube.election import Election, NotLeading
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import NODES, Obj, name_of, version_of
from queueworker.kube.patches import annotating, only_sets_text

FENCE = "queueworker.dev/fence"
REST = 30  # A stalled request holds up every node, so the node that caused it sits out this long.
_STALLED = 1


class Nodes:
    def __init__(self, kube: Kube, election: Election, ledger: Ledger) -> None:
        self._kube, self._election, self._ledger = kube, election, ledger
        self._rest_until: dict[str, float] = {}

    def get(self, name: str) -> Obj | None:
        return self._kube.get(NODES, name)

    def check_leading(self) -> None:
        if not self._election.leading:
            raise NotLeading

    def patch(self, node: Obj, body: Obj, *, status: bool = False) -> Obj:
        """The patch is valid at this version of the Node only, so it cannot land after any later write."""
        self.check_leading()
        # The API server spends a fifth less on a strategic patch.
        kind, started = STRATEGIC if status or only_sets_text(body) else MERGE, time.monotonic()
        try:
            patched = self._kube.patch(NODES, node, body, "status" if status else "", kind)
        except KubeError as error:
            if time.monotonic() - started >= _STALLED and not 400 <= error.status < 500:
                self._rest_until[name_of(node)] = time.monotonic() + REST
            raise
        self._ledger.note(patched)
        return patched

    def resting(self, name: str) -> float:
        """Say for how many more seconds a node sits out."""
        remaining = self._rest_until.get(name, 0) - time.monotonic()
        if remaining <= 0:
            self._rest_until.pop(name, None)
        return max(remaining, 0)


def fence(node: Obj) -> Obj:
    """Give a patch that moves the Node's version, so that a request on its way can no longer land."""
    return annotating({FENCE: version_of(node)})
