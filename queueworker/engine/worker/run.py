"""One run of one key: decide, carry out, and report to the queue."""

from functools import partial

from queueworker import logs
from queueworker.contract import Key, NodePatch, Obstacle, Patch, Plan, Sync, View, Waiter
from queueworker.contract.writes import Outcome, Proposal, Repeats
from queueworker.engine import undone
from queueworker.engine.process.pause_switch import Paused
from queueworker.engine.queue.outcomes import Posted, Result, failure, posted
from queueworker.engine.settings import Settings
from queueworker.engine.store.last_runs import LastRun, remember
from queueworker.engine.store.snapshots import RedisCall
from queueworker.engine.worker.batch import Batch
from queueworker.engine.worker.deadline import deadline
from queueworker.engine.worker.effects import Effects, OutOfDate, Tools
from queueworker.errors import QueueworkerError
from queueworker.formats.times import timestamp
from queueworker.kube.failures import retrying_conflicts
from queueworker.kube.objects import digest, name_of, uid_of, version_of

_CARRIED_OVER = ("cause", "events", "status", "rules", "pause_scopes", "admission")


class Run:
    def __init__(self, settings: Settings, tools: Tools, sync: Sync, key: Key, batch: Batch) -> None:
        self._settings, self._sync, self._key, self._batch = settings, sync, key, batch
        self._layout = tools.catalog.layout
        self._last = batch.last_runs[key]
        self._effects = Effects(tools, key, self._last.done)
        self._obstacles: dict[str, Obstacle] = {}
        self._repeats: Repeats | None = None

    def result(self) -> Result:
        view, fresh_view = self._batch.view, self._batch.fresh_view
        try:
            with deadline(self._settings.worker.timeout):
                if pause := view.pauses.stopping(self._key):
                    retrying_conflicts(partial(self._take_back, view), lambda: self._take_back(fresh_view()))
                    raise Paused(pause)
                plan = retrying_conflicts(partial(self._act, view), lambda: self._act(fresh_view()))
                return self._conclude(plan)
        except OutOfDate:
            return self._cut_short(Outcome(kind="retry", reason="the cluster differs from its snapshots"))
        except Paused as paused:
            # Resuming adds the keys again, but only if the watcher has seen the pause.
            after = 300 if paused.scope in view.pauses.all else 1
            return self._cut_short(Outcome(kind="postponed", after=after), waiters=())
        except Exception as error:
            if isinstance(error, undone.KeepsBeingUndone):
                self._effects.announce(Plan(warnings=error.warnings))
            return self._cut_short(failure(error))

    def _take_back(self, view: View) -> None:
        if not self._settings.dry_run:
            self._effects.carry_out(self._sync.take_back(self._key, view))

    def _act(self, view: View) -> Plan:
        plan = self._sync.decide(self._key, view)
        if plan.actions or plan.node_patch or plan.warnings:
            self._batch.check_cache()
        if self._settings.dry_run:
            return self._effects.rehearse(plan)
        self._repeats = undone.check(self._key, plan, view, self._batch.repeats[self._key])
        self._obstacles = self._effects.carry_out(plan.actions)
        if self._repeats and any(isinstance(action, Patch) for action in plan.actions):
            self._effects.calls.append(undone.remember(self._key, self._repeats))
        if self._obstacles and plan.revise:
            plan = plan.revise(self._obstacles)
        elif self._obstacles:
            raise QueueworkerError("; ".join(obstacle.cause for obstacle in self._obstacles.values()))
        self._effects.announce(plan)
        return plan

    def _conclude(self, plan: Plan) -> Result:
        report = plan.report
        if report.log_details:
            logs.info("details", key=str(self._key), details=report.details)
        error = QueueworkerError(plan.error) if plan.error else None
        outcome = failure(error, plan.again) if error else Outcome(after=plan.again)
        view = self._batch.view
        updated = view.once("updated", lambda: timestamp(view.now))
        run = LastRun(
            done=tuple(self._effects.done),
            obstacles=self._obstacles,
            stalls=report.stalls,
            notes=plan.notes,
            waits_for=report.waits_for,
            details=report.details and report.details | {"updated": updated},
        )
        proposal = self._proposal(plan.node_patch, outcome) if plan.node_patch else None
        return Result(str(self._key), outcome, self._calls(run), proposal, plan.waiters)

    def _cut_short(self, outcome: Outcome, waiters: tuple[Waiter, ...] | None = None) -> Result:
        done = tuple(dict.fromkeys(self._last.done) | self._effects.done)[-1000:]
        run = self._last.model_copy(update={"done": done})
        return Result(str(self._key), outcome, self._calls(run), waiters=waiters)

    def _calls(self, run: LastRun) -> list[RedisCall]:
        return self._effects.calls + ([] if run == self._last else remember(str(self._key), run))

    def _proposal(self, patch: NodePatch, outcome: Outcome) -> Posted:
        node = patch.target
        proposal = Proposal(
            **{name: getattr(patch, name) for name in _CARRIED_OVER},
            key=str(self._key),
            node=name_of(node),
            uid=uid_of(node),
            version=version_of(node),
            patch=patch.body,
            before=patch.before,
            read=digest(self._sync.reads(node)),
            layout=self._layout,
            outcome=outcome,
            repeats=self._repeats,
        )
        return posted(proposal)  # What cannot be encoded must fail here, where it fails only its own key.
