"""Writes that a sync proposed. Whatever happens to one, its key hears of it and decides anew."""

from dataclasses import replace

from queueworker.kube.election import NotLeading
from queueworker.kube.events import Event
from queueworker.kube.failures import KubeError, NotFound, retrying_conflicts
from queueworker.kube.objects import NODES, Obj, digest, uid_of
from queueworker.queue.mailboxes import Write
from queueworker.queue.outcomes import Outcome
from queueworker.role.context import Context
from queueworker.role.recorder import Recorder
from queueworker.store import snapshots
from queueworker.store.journal import Entry
from queueworker.syncs.base import trim_node
from queueworker.writer.nodes import Nodes


class _OutOfDate(Exception):
    def __init__(self, node: Obj | None) -> None:
        self.node = node


class Proposals:
    def __init__(self, context: Context, nodes: Nodes) -> None:
        self._context = context
        self._recorder = Recorder(context)
        self._nodes = nodes

    def apply(self, write: Write) -> None:
        settle = self._context.mailboxes.settle
        entry = Entry(
            action="patch",
            key=str(write.key),
            object=f"{NODES}/{write.node}",
            cause=write.cause,
            before=write.detail["before"],
            after=write.patch,
        )
        try:
            node = self._send(write)
        except NotLeading:
            raise
        except _OutOfDate as stale:
            settle(write, Outcome("retry"), [snapshots.written(NODES, stale.node)] if stale.node else [])
        except NotFound:
            settle(write, Outcome("retry"))
        except KubeError as error:
            failed = self._recorder.note(replace(entry, result=f"failed: {error}"))
            settle(write, Outcome.of(error, at_least=self._nodes.resting(write.node)), [failed])
        else:
            for event in write.detail["events"]:
                self._recorder.emit(Event(**event))
            commands = [snapshots.written(NODES, trim_node(node)), self._recorder.note(entry)]
            settle(write, Outcome(**write.detail["outcome"]), commands)

    def _send(self, write: Write) -> Obj:
        node: Obj = {"metadata": {"name": write.node, "resourceVersion": write.detail["version"]}}
        for attempt in retrying_conflicts():
            with attempt:
                if attempt.retry_state.attempt_number > 1:
                    node = self._still_as_read(write)
                node = self._nodes.patch(node, write.patch)
        return node

    def _still_as_read(self, write: Write) -> Obj:
        """The Node now, provided that only fields its sync does not read have changed: a heartbeat, say."""
        sync, _ = self._context.catalog.parse(str(write.key))
        node = self._nodes.get(write.node)
        node = node and trim_node(node)
        if not (
            sync and node and uid_of(node) == write.uid and digest(sync.reads(node)) == write.detail["read"]
        ):
            raise _OutOfDate(node)
        return node
