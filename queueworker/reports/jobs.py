"""Every key that the queues hold."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from queueworker.contract import Key
from queueworker.engine.process.context import Context
from queueworker.engine.queue.state import QueueState, read_queue
from queueworker.engine.store.last_runs import LastRuns
from queueworker.formats.times import timestamp, utcnow
from queueworker.kube.objects import Obj, pick


def jobs(context: Context) -> list[Obj]:
    rows = [{"queue": queue.name} | row for queue in context.queues for row in _rows(read_queue(queue))]
    last_runs = LastRuns(context.redis).get([Key.parse(row["key"]) for row in rows])
    for row in rows:
        if waits_for := last_runs[Key.parse(row["key"])].waits_for:
            row.setdefault("reason", waits_for)
    return rows


def _rows(state: QueueState) -> Iterator[Obj]:
    rows: dict[str, Obj] = {key: {"state": "failed"} for key in state.failing}
    rows |= {key: {"state": "running", "job": job} for key, job in state.running.items()}
    rows |= {key: {"state": "writing"} for key in sorted(state.writing)}
    rows |= {key: {"state": "waiting", "waitedSeconds": waited} for key, waited in state.waiting.items()}
    for key, due in state.delayed.items():
        rows.setdefault(key, {"state": "delayed"})["dueInSeconds"] = due
    for key, row in rows.items():
        if key in state.held:
            row["reason"] = state.held[key]["reason"]
        if key in state.lost:
            row |= {"state": "lost", "reason": "the process that ran it has died; the next one runs it again"}
        failure = state.failing.get(key, {})
        yield {"key": key} | {name: failure[name] for name in ("job", "error", "attempts") if failure} | row


def one_key(context: Context, state: QueueState, key: str) -> Obj:
    """Give one key's row, with the time since which it has been failing, held or waiting."""
    only: Obj = {
        part: pick(getattr(state, part), key) for part in ("waiting", "running", "delayed", "failing")
    }
    row = next(_rows(replace(state, writing=state.writing & {key}, **only)), {"key": key, "state": "idle"})
    if waits_for := LastRuns(context.redis).get([Key.parse(key)])[Key.parse(key)].waits_for:
        row.setdefault("reason", waits_for)
    records = (state.failing.get(key), state.held.get(key))
    waited = state.waiting.get(key, state.overdue.get(key))
    age = next((record["seconds"] for record in records if record), waited)
    known = age is not None and age >= 0
    return row | {
        "seconds": age if known else None,
        "since": timestamp(utcnow() - timedelta(seconds=age or 0)) if known else None,
    }
