"""Writes that a caller is waiting for."""

from dataclasses import replace

from queueworker.errors import QueueworkerError
from queueworker.kube.election import NotLeading
from queueworker.kube.failures import KubeError, retrying_conflicts
from queueworker.kube.objects import Obj, uid_of, version_of
from queueworker.kube.patches import merged, replaced
from queueworker.queue.mailboxes import Write
from queueworker.role.context import Context
from queueworker.role.recorder import Recorder
from queueworker.writer.nodes import Nodes, entry_of, fence


class Commands:
    def __init__(self, context: Context, nodes: Nodes) -> None:
        self._mailboxes = context.mailboxes
        self._recorder = Recorder(context)
        self._nodes = nodes

    def apply(self, write: Write) -> None:
        """Answer the caller, or raise if the write should be tried again later."""
        try:
            retrying_conflicts(lambda: self._attempt(write))
        except NotLeading:
            raise
        except QueueworkerError as error:
            self._mailboxes.setback(write, str(error), refused=False)
            self._recorder.record(replace(entry_of(write, None), result=f"failed: {error}"))
            if isinstance(error, KubeError) and error.transient:
                raise
            self._mailboxes.answer(write, "refused")

    def _attempt(self, write: Write) -> None:
        node = self._nodes.get(write.node)
        if node is None or uid_of(node) != write.uid:
            raise QueueworkerError(
                "the node was deleted" + (", and another has taken its name" if node else "")
            )
        self._nodes.check_leading()
        doubts = self._mailboxes.begin(write, version_of(node))
        if doubts is None:
            self._mailboxes.answer(write, None)
        elif merged(node, write.patch) != node:
            self._send(write, node, write.patch)
        elif version_of(node) in doubts:  # an earlier write could still land, and undo this one
            self._send(write, node, fence(node))
        else:
            self._mailboxes.answer(write, "landed")

    def _send(self, write: Write, node: Obj, patch: Obj) -> None:
        try:
            self._nodes.patch(node, patch)
        except QueueworkerError as error:
            self._mailboxes.setback(write, str(error), refused=not getattr(error, "may_have_landed", False))
            raise
        entry = entry_of(replace(write, patch=patch), replaced(node, patch))
        self._mailboxes.answer(write, "landed", [self._recorder.note(entry)])
