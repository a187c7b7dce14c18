"""One run of one key: decide, then carry out the plan."""

from dataclasses import asdict, replace

from queueworker.errors import QueueworkerError
from queueworker.formats.times import utcnow
from queueworker.kube.failures import Conflict, KubeError, NotFound, retrying_conflicts
from queueworker.kube.objects import Obj, digest, id_of, name_of, uid_of, version_of
from queueworker.kube.patches import replaced
from queueworker.queue.mailboxes import Write
from queueworker.queue.outcomes import Outcome, Result
from queueworker.role.context import Context
from queueworker.role.recorder import Recorder
from queueworker.store.journal import Entry
from queueworker.store.memos import remember
from queueworker.syncs.base import Sync
from queueworker.syncs.intents import NodePatch, Patch, Plan
from queueworker.syncs.view import View


class _OutOfDate(Exception):
    """The plan rests on something that is gone."""


class Run:
    def __init__(self, context: Context, key: str, epochs: dict[str, Obj], memo: Obj) -> None:
        self._context = context
        self._recorder = Recorder(context)
        self._key = key
        self._epochs = epochs
        self._memo = memo

    def sync(self, sync: Sync, node_name: str, view: View) -> Result:
        try:
            for attempt in retrying_conflicts():
                with attempt:
                    if attempt.retry_state.attempt_number > 1:
                        view = View(self._context.snapshots, self._context.kube, utcnow())
                    plan = sync.decide(node_name, view)
                    self._carry_out(plan)
        except _OutOfDate:
            return Result(self._key, Outcome("retry"))
        outcome = (
            Outcome.of(QueueworkerError(plan.error), plan.again) if plan.error else Outcome(after=plan.again)
        )
        memo = self._warn_once(plan)
        commands = () if memo == self._memo else (remember(self._key, memo),)
        proposal = self._proposal(sync, plan.node_patch, outcome) if plan.node_patch else None
        return Result(self._key, outcome, commands, proposal)

    def _carry_out(self, plan: Plan) -> None:
        acts = plan.patches or plan.node_patch or plan.warnings
        if acts and self._context.snapshots.epochs() != self._epochs:
            raise _OutOfDate  # the cache was dropped while the sync read it
        latest: dict[str, Obj] = {}
        for patch in plan.patches:
            latest[uid_of(patch.target)] = self._apply(patch, latest.get(uid_of(patch.target), patch.target))

    def _apply(self, patch: Patch, target: Obj) -> Obj:
        kube, resource = self._context.kube, patch.resource
        entry = Entry(
            action="patch",
            key=self._key,
            object=f"{resource}/{id_of(target)}",
            cause=patch.cause,
            before=replaced(target, patch.body),
            after=patch.body,
        )
        try:
            updated = kube.patch(resource, target, patch.body, patch.subresource)
        except (Conflict, NotFound) as error:
            if not (current := kube.get(resource, id_of(target))):
                raise _OutOfDate from error
            self._remember(patch, current)
            raise
        except KubeError as error:
            self._recorder.record(replace(entry, result=f"failed: {error}"))
            raise
        for event in patch.events:
            self._recorder.emit(event)
        self._remember(patch, updated)
        self._recorder.record(entry)
        return updated

    def _remember(self, patch: Patch, obj: Obj) -> None:
        trimmed = self._context.catalog.sources[patch.resource].trim(obj)
        self._context.snapshots.note_written(patch.resource, trimmed)

    def _warn_once(self, plan: Plan) -> Obj:
        given = self._memo.get("warned", ())
        warned = [digest(w) for w in plan.warnings if digest(w) in given or self._recorder.emit(w)]
        return {"warned": warned} if warned else {}

    def _proposal(self, sync: Sync, patch: NodePatch, outcome: Outcome) -> dict[str, str]:
        detail = {
            "version": version_of(patch.node),
            "read": digest(sync.reads(patch.node)),
            "before": replaced(patch.node, patch.body),
            "events": [asdict(event) for event in patch.events],
            "outcome": asdict(outcome),
        }
        name, uid = name_of(patch.node), uid_of(patch.node)
        write = Write(node=name, uid=uid, patch=patch.body, cause=patch.cause, key=self._key, detail=detail)
        return write.as_proposal()
