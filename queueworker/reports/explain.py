"""Why a node is where it is: each sync's decision, made now, beside what the queue holds for it."""

from dataclasses import asdict, replace

from redis import RedisError

from queueworker.contract import Key, Sync, View
from queueworker.engine.process.context import Context
from queueworker.engine.queue.mailboxes import mailbox_key
from queueworker.engine.queue.state import QueueState, read_queue
from queueworker.engine.store.last_runs import LastRun, LastRuns
from queueworker.errors import QueueworkerError, did_you_mean
from queueworker.kube.objects import NODES, Obj, dig, is_ready
from queueworker.kube.scheduling import is_cordoned
from queueworker.logs import describe


class UnknownNode(QueueworkerError):
    pass


def explain(context: Context, name: str, view: View | None = None) -> Obj:
    view = view or context.view()
    if not (node := view.get(NODES, name)):
        fleet = context.snapshots.ids(NODES)
        unlisted = "no watcher has listed the Nodes; see `queueworker status`"
        remedy = "see `kubectl get nodes`" if fleet else unlisted
        raise UnknownNode(f'no node "{name}" is known{did_you_mean(name, fleet)}; {remedy}')
    queue = read_queue(context.sync_queue)
    runs = LastRuns(context.redis).get([sync.key(name) for sync in context.catalog.all])
    view.notes = {key: run.notes for key, run in runs.items()}
    syncs = []
    for sync, (key, run) in zip(context.catalog.all, runs.items(), strict=True):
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
        "writes": _queued(read_queue(context.write_queue), str(mailbox_key(name))),
        "syncs": syncs,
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


def _queued(queue: QueueState, key: str) -> Obj:
    states = (state for state in ("waiting", "running", "writing", "delayed") if key in getattr(queue, state))
    return {
        "queue": next(states, "idle"),
        "nextInSeconds": queue.delayed.get(key),
        "held": dig(queue.held, key, "reason"),
        "failure": queue.failing.get(key),
    }
