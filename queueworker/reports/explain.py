"""Why a node is where it is: each sync's decision, made now, beside what the queue holds for it."""

from contextlib import suppress
from dataclasses import asdict, replace

from redis import RedisError

from queueworker.contract import Key, Sync, View
from queueworker.engine.process import in_force
from queueworker.engine.process.context import Context
from queueworker.engine.queue.mailboxes import mailbox_key
from queueworker.engine.queue.state import QueueState, read_queue
from queueworker.engine.store.last_runs import LastRun, LastRuns
from queueworker.engine.store.memory import MemoryCache
from queueworker.errors import QueueworkerError, UsageError, did_you_mean
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import NODES, Obj, dig, is_ready
from queueworker.kube.scheduling import is_cordoned
from queueworker.logs import describe
from queueworker.reports.fleet import current_view


class UnknownNode(QueueworkerError):
    pass


def explain_anyhow(context: Context, name: str) -> Obj:
    """For the command: it does without Redis, a watcher or a file that loads, and says so."""
    in_force.lend(context, always=context.is_outside)
    notes = [f"the queues and the last runs are not shown: {context.without_redis}"] * bool(
        context.without_redis
    )
    try:
        view = current_view(context, context.catalog.syncs.values())
    except KubeError as error:
        if context.without_redis:
            raise
        view = context.view()
        notes.append(f"this is as a watcher last saw it: {error}")
    report = explain(context, name, view, with_redis=not context.without_redis)
    for sync in context.catalog.syncs.values():
        with suppress(UsageError):  # Its part of the report tells of that.
            notes += filter(None, [sync.files.in_force().rejected])
    return report | {"notes": notes}


def explain(context: Context, name: str, view: View, *, with_redis: bool = True) -> Obj:
    if not (node := view.get(NODES, name)):
        fleet = view.cache.ids(NODES)
        unlisted = "no watcher has listed the Nodes; see `queueworker status`"
        remedy = "see `kubectl get nodes`" if view.installed(NODES) else unlisted
        raise UnknownNode(f'no node "{name}" is known{did_you_mean(name, fleet)}; {remedy}')
    keys = [sync.key(name) for sync in context.catalog.all]
    queue, writes = map(read_queue, context.queues) if with_redis else (None, None)
    runs = LastRuns(context.redis).get(keys) if with_redis else dict.fromkeys(keys, LastRun())
    view.notes = {key: run.notes for key, run in runs.items()}
    syncs = []
    for sync, (key, run) in zip(context.catalog.all, runs.items(), strict=True):
        if any(source.cluster for source in sync.sources) and isinstance(view.cache, MemoryCache):
            continue  # Only a watcher reads other clusters.
        if sync.enabled and (key.node or sync.reads(node)):
            decided = _decided(sync, key, view, run)
        else:  # It may be on for the workers, if not in the settings that we were given.
            decided = _as_last_run(run, "this sync is off in these settings") if run.details else None
        if not decided:
            continue
        pause = view.pauses.stopping(key)
        head: Obj = {"sync": sync.name, "key": str(key), "paused": pause and str(pause), "profiles": []}
        syncs.append(head | decided | _queued(queue, str(key)))
    return {
        "node": name,
        "ready": is_ready(node),
        "cordoned": is_cordoned(node),
        **{
            field: fact for part in context.catalog.node_reporters for field, fact in part.facts(node).items()
        },
        "writes": _queued(writes, str(mailbox_key(name))),
        "syncs": syncs,
        "notes": [],
    }


def _decided(sync: Sync, key: Key, view: View, last: LastRun) -> Obj | None:
    declined = getattr(view.reader, "declined", 0)
    try:
        # The pause is shown beside this, so the question is what will happen after it.
        plan = sync.decide(key, replace(view, pauses=view.pauses.without_those_stopping(key)))
        if last.obstacles and plan.revise:  # Only trying could tell of these, such as a blocking budget.
            plan = plan.revise(last.obstacles)
        error = None
    except RedisError:
        raise
    except Exception as caught:
        error = describe(caught)
    if getattr(view.reader, "declined", 0) > declined:  # An offline view cannot tell, but the workers could.
        return _as_last_run(last, None)
    if error is not None:
        return _as_last_run(last, error)
    if not plan.report.applies:
        return None
    warnings = [*(event.message for event in plan.warnings), *(stall.text for stall in plan.report.stalls)]
    return (plan.report.details or {}) | {
        "state": plan.report.summary,
        "since": plan.report.since,
        "warnings": list(dict.fromkeys(warnings)),
        "pending": [{"key": str(key)} | asdict(change) | {"result": "ok"} for change in plan.changes()],
    }


def _as_last_run(last: LastRun, why: str | None) -> Obj:
    state = f"as of {last.details['updated']}" if last.details else "unknown; `queueworker explain` can tell"
    warnings = [f"cannot decide from here: {why}"] if why else [stall.text for stall in last.stalls]
    return (last.details or {}) | {"state": state, "since": None, "warnings": warnings, "pending": []}


def _queued(queue: QueueState | None, key: str) -> Obj:
    if not queue:
        return dict.fromkeys(("queue", "nextInSeconds", "held", "failure"))
    states = (state for state in ("waiting", "running", "writing", "delayed") if key in getattr(queue, state))
    return {
        "queue": next(states, "idle"),
        "nextInSeconds": queue.delayed.get(key),
        "held": dig(queue.held, key, "reason"),
        "failure": queue.failing.get(key),
    }
