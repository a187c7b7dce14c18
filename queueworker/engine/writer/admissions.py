"""Writes that use up a budget. They are judged again here, one at a time, and fenced through the Lease."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from pydantic import BaseModel, TypeAdapter, ValidationError

from queueworker.contract import Change, Refused, Sync
from queueworker.contract.writes import Proposal
from queueworker.engine.process.recorder import Recorder
from queueworker.engine.queue.mailboxes import mailbox_key
from queueworker.engine.writer.ledger import Ledger
from queueworker.engine.writer.nodes import Nodes, fence
from queueworker.kube.client import Kube
from queueworker.kube.election import Election
from queueworker.kube.failures import Conflict, KubeError
from queueworker.kube.objects import LEASES, NODES, Obj, id_of, uid_of, version_of
from queueworker.kube.patches import merged

PENDING = "queueworker.dev/admissions.v1"  # The Lease lists here the requests that were or are being sent.


class _Request(BaseModel):
    node: str
    uid: str
    version: str
    patch: Obj

    def may_land_on(self, node: Obj | None) -> bool:
        return bool(node and (uid_of(node), version_of(node)) == (self.uid, self.version))


@dataclass
class Admissions:
    _kube: Kube
    _election: Election
    _nodes: Nodes
    _ledger: Ledger
    _recorder: Recorder
    _inherited: Callable[[], str | None]  # This gives the list of the install that had the cluster before.
    _term: int = 0
    _pending: list[_Request] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def admitting(self, sync: Sync, write: Proposal, node: Obj) -> Iterator[Callable[[Obj], Obj]]:
        """Raise Refused, or give the function that patches the Node. No other admission runs meanwhile."""
        with self._lock:
            term, recorded = self._election.read_note(PENDING)
            if term != self._term:
                for text in filter(None, (recorded, self._inherited())):
                    with suppress(ValidationError):  # A hand edit must not stop admissions for good.
                        listed = TypeAdapter(list[_Request]).validate_json(text)
                        self._pending += [request for request in listed if request not in self._pending]
                self._term = term
                self._ledger.reset()
            with self._ledger.view(self._kube, list(self._resolve_pending())) as view:
                leases = sync.admit(node, write.admission or {}, view)
            for lease in leases:
                self._claim(write, lease)
            yield lambda version: self._patch(write, version)

    def _patch(self, write: Proposal, node: Obj) -> Obj:
        # The record goes first, by compare-and-swap: a successor either sees it, or has made this fail.
        new = _Request(node=write.node, uid=write.uid, version=version_of(node), patch=write.patch)
        pending = [*self._pending, new]
        self._election.write_note(self._term, PENDING, [request.model_dump() for request in pending])
        try:
            return self._nodes.patch(node, write.patch)
        except Exception as error:
            if getattr(error, "may_have_landed", False):
                self._pending = pending
            raise

    def _resolve_pending(self) -> Iterator[Obj]:
        """Void every earlier request. Where that fails, give the Node as it will be if the request lands."""
        for request in list(self._pending):
            node = self._nodes.get(request.node)
            if node and request.may_land_on(node) and not self._nodes.resting(request.node):
                with suppress(KubeError):
                    cause = "void an admission whose outcome is unknown"
                    change = Change("patch", f"{NODES}/{request.node}", cause, after=fence(node))
                    node = self._nodes.patch(node, change.after)
                    self._recorder.record(mailbox_key(request.node), change)
            if request.may_land_on(node):
                yield merged(node, request.patch)
                continue
            if node:
                self._ledger.note(node)
            self._pending.remove(request)

    def _claim(self, write: Proposal, lease: Obj) -> None:
        self._nodes.check_leading()
        try:
            self._kube.save(LEASES, lease)
        except Conflict as error:
            raise Refused("budget", f"another took the Lease {id_of(lease)} first") from error
        change = Change("claim", f"{LEASES}/{id_of(lease)}", write.cause, after=lease["spec"])
        self._recorder.record(write.key, change)
