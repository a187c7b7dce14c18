"""Writes that a sync proposed. Whatever happens to one, its key hears of it and decides anew."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from queueworker import logs
from queueworker.contract import Key, Refused, Sync
from queueworker.contract.writes import Outcome, Proposal
from queueworker.engine import undone
from queueworker.engine.catalog import Catalog
from queueworker.engine.process.pause_switch import PauseSwitch
from queueworker.engine.process.recorder import Recorder
from queueworker.engine.queue.outcomes import Settlement, failure
from queueworker.engine.writer.admissions import Admissions
from queueworker.engine.writer.nodes import Nodes
from queueworker.errors import QueueworkerError
from queueworker.kube.election import NotLeading
from queueworker.kube.failures import NotFound, retrying_conflicts
from queueworker.kube.objects import NODES, Obj, digest, uid_of
from queueworker.kube.patches import merged

_FOR_THE_CACHE = 0.1  # After a refusal, the worker's view gets this long to catch up with ours.


class _NodeChanged(Refused):
    def __init__(self, node: Obj | None) -> None:
        super().__init__("changed", "the Node changed meanwhile" if node else "the Node was deleted")
        self.node = node


def sync_of(write: Proposal, catalog: Catalog) -> Sync:
    """Raise Refused unless we would have decided as the worker did."""
    sync = catalog.syncs.get(Key.parse(write.key).sync)
    if sync is None or write.layout != catalog.layout:
        raise Refused("settings", "it has other settings or another version than the worker")
    if sync.files.in_force().rules != write.rules:
        raise Refused("rules", f"it holds another {sync.name} file than the worker")
    return sync


@dataclass
class Proposals:
    _catalog: Catalog
    _pauses: PauseSwitch
    _nodes: Nodes
    _admissions: Admissions
    _recorder: Recorder

    def apply(self, write: Proposal) -> Settlement:
        try:
            node = self._catalog.snapshot(NODES, self._send(write))
        except NotLeading:
            raise
        except Refused as refused:
            logs.info("write-refused", key=write.key, reason=refused.reason, cause=str(refused))
            self._recorder.metrics.refusals.labels(refused.reason).inc()
            seen, rest = (refused.node, 0) if isinstance(refused, _NodeChanged) else (None, _FOR_THE_CACHE)
            outcome = Outcome(kind="retry", at_least=rest, reason=f"the writer refused its write: {refused}")
            return Settlement(write, outcome, node=seen)
        except QueueworkerError as error:
            calls = [self._recorder.note(write.key, write.change(write.before), f"failed: {error}")]
            return Settlement(write, failure(error, at_least=self._nodes.resting(write.node)), calls)
        for event in write.events:
            self._recorder.emit(event)
        calls = [self._recorder.note(write.key, write.change(write.before))]
        records = self._catalog.records(NODES, merged(node, write.before), node)
        calls += map(self._recorder.keeper.hold, records)  # The watcher does so too, unless it is away.
        if write.repeats:
            calls.append(undone.remember(write.key, write.repeats))
        return Settlement(write, write.outcome, calls, node)

    def _send(self, write: Proposal) -> Obj:
        sync = sync_of(write, self._catalog)
        if not write.admission:
            as_seen = {"metadata": {"name": write.node, "resourceVersion": write.version}}
            send = partial(self._nodes.patch, body=write.patch, status=write.status)
            return self._patch(sync, write, as_seen, send)
        self._pauses.check(Key.parse(write.key), write.pause_scopes)
        node = self._still_as_read(sync, write)
        with self._admissions.admitting(sync, write, node) as patch:
            return self._patch(sync, write, node, patch)

    def _patch(self, sync: Sync, write: Proposal, node: Obj, patch: Callable[[Obj], Obj]) -> Obj:
        def attempt(version: Obj | None = None) -> Obj:
            version = version or self._still_as_read(sync, write)
            self._pauses.check(Key.parse(write.key), write.pause_scopes)
            return patch(version)

        try:
            return retrying_conflicts(lambda: attempt(node), attempt)
        except NotFound as error:
            if error.details.get("kind") == NODES.plural:
                raise _NodeChanged(None) from error
            raise

    def _still_as_read(self, sync: Sync, write: Proposal) -> Obj:
        """Give the Node as it is now, if only fields that its sync does not read have changed."""
        node = self._nodes.get(write.node)
        node = node and self._catalog.snapshot(NODES, node)
        if not (node and uid_of(node) == write.uid and digest(sync.reads(node)) == write.read):
            raise _NodeChanged(node)
        return node
