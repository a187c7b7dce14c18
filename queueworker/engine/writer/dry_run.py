"""The writer of a dry run. It journals what it would do, and counts the admissions it would have made."""

import threading
from dataclasses import dataclass, field

from queueworker.contract import Refused
from queueworker.contract.writes import Outcome, Proposal, Write
from queueworker.engine.catalog import Catalog
from queueworker.engine.process.recorder import DRY_RUN, Recorder
from queueworker.engine.queue.mailboxes import Mailboxes, mailbox_key
from queueworker.engine.queue.outcomes import Settlement
from queueworker.engine.rehearsal import RehearsalReader
from queueworker.engine.writer.ledger import Ledger
from queueworker.engine.writer.proposals import sync_of
from queueworker.kube.election import Election
from queueworker.kube.objects import NODES, Obj
from queueworker.kube.patches import merged


class Unopposed(Election):
    """It leads without a Lease, since a dry run may write nothing."""

    @property
    def leading(self) -> bool:
        return True

    def campaign(self) -> None: ...

    def resign(self) -> None: ...


@dataclass
class DryRun:
    _catalog: Catalog
    _mailboxes: Mailboxes
    _ledger: Ledger
    _reader: RehearsalReader
    _recorder: Recorder
    _admitted: dict[str, Obj] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def apply(self, write: Write) -> None:
        if not isinstance(write, Proposal):
            self._mailboxes.note_failure(write, "this is a dry run (dryRun: true), so it was only journalled")
            journal = self._recorder.note(mailbox_key(write.node), write.change(), DRY_RUN)
            self._mailboxes.answer(write, "refused", [journal])
            return
        try:
            self._admit(write)
        except Refused as refused:
            retry = Outcome(kind="retry", reason=str(refused))  # A live worker's write must not be lost.
            outcome = retry if refused.reason == "settings" else write.outcome
            self._mailboxes.settle(Settlement(write, outcome))
        else:
            journal = self._recorder.note(write.key, write.change(write.before), DRY_RUN)
            self._mailboxes.settle(Settlement(write, write.outcome, [journal]))

    def _admit(self, write: Proposal) -> None:
        sync = sync_of(write, self._catalog)
        if not write.admission:
            return
        with self._lock:
            others = [node for name, node in self._admitted.items() if name != write.node]
            with self._ledger.view(self._reader, others) as view:
                if node := view.get(NODES, write.node):
                    self._reader.claim(sync.admit(node, write.admission, view))
                    self._admitted[write.node] = merged(node, write.patch)
