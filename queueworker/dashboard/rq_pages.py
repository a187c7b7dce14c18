"""The real rq-dashboard, with its routes and views. Its pages take our frame, and count keys instead of jobs.

Only one job at a time waits in rq, so rq's own counts would hide a backlog.
"""

from collections.abc import Sequence
from contextlib import suppress
from math import ceil
from typing import Any, cast

import rq_dashboard
from flask import Flask, abort, g, request
from rq import Queue, Worker
from rq.exceptions import DeserializationError, InvalidJobOperation, NoSuchJobError
from rq.job import Job
from rq.serializers import DefaultSerializer, JSONSerializer
from rq_dashboard import web

from queueworker.dashboard import frame
from queueworker.engine.process.context import Context
from queueworker.engine.queue.jobs import KeyJob
from queueworker.engine.queue.state import QueueState, read_queue
from queueworker.engine.store.processes import Processes
from queueworker.kube.objects import Obj
from queueworker.reports import jobs

# These of rq's registries stand for the keys in a state.
STATES = {"queued": "waiting", "started": "running", "scheduled": "delayed", "failed": "failing"}
_REGISTRIES = (*STATES, "finished", "deferred", "canceled")
_COUNTS = {"queued": "count"} | {
    name: f"{name}_job_registry_count" for name in ("started", "scheduled", "failed")
}
_MOST_PER_PAGE = 500
_serialize_queues = web.serialize_queues


def mount(app: Flask, context: Context, shown_as: str) -> None:
    # Its `--json` misses several readers, which then fall back to this serializer: pickle.
    DefaultSerializer.loads = JSONSerializer.loads
    DefaultSerializer.dumps = JSONSerializer.dumps
    listings = Listings(context)
    # Otherwise it opens a new pool for every request.
    web.from_url = lambda *_, **__: (None, context.rq_redis)
    web.Worker = _living_workers(context)
    web.serialize_queues = listings.serialize_queues
    web.get_queue_registry_jobs_count = listings.count_and_jobs
    app.config["RQ_DASHBOARD_REDIS_URL"] = shown_as
    web.setup_rq_connection(app)
    app.before_request(lambda: _check_arguments([queue.name for queue in context.queues]))
    app.register_blueprint(rq_dashboard.blueprint)
    app.jinja_env.globals |= {"listings": listings, "STATES": STATES, "REGISTRIES": _REGISTRIES}
    gone = "There is no such job. It may have succeeded or expired; the Jobs page finds its key."
    app.register_error_handler(NoSuchJobError, lambda _: frame.message(gone, 404))
    app.register_error_handler(
        InvalidJobOperation, lambda _: frame.message("Only a failed job can be requeued.", 409)
    )
    for kind in (DeserializationError, ValueError):
        app.register_error_handler(kind, lambda _: frame.message("That job cannot be read.", 422))


def _check_arguments(queues: list[str]) -> None:
    given = request.view_args or {}
    choices: dict[str, Sequence[object]] = {
        "instance_number": [0],
        "queue_name": queues,
        "registry_name": _REGISTRIES,
        "order": ("asc", "dsc"),
    }
    for name, known in choices.items():
        if given.get(name) not in (None, *known):
            what = name.partition("_")[0]
            abort(404, f'There is no {what} "{given[name]}". Use {", ".join(map(str, known))}.')
    for name, most in (("per_page", _MOST_PER_PAGE), ("page", 10**6)):
        text = str(given.get(name, 1))
        if not (text.isascii() and text.isdigit() and len(text) < 9 and 1 <= int(text) <= most):
            abort(400, f"The page {'size' if name == 'per_page' else 'number'} must be from 1 to {most}.")


def _living_workers(context: Context) -> type[Worker]:
    class LivingWorker(Worker):
        connection_timeout = 1  # rq would raise the pool's socket timeout to minutes.

        @classmethod
        def all(cls, *arguments: Any, **options: Any) -> list[Any]:
            """rq keeps a killed worker for minutes."""
            alive = {process.id for process in Processes(context.redis).alive()}
            return [worker for worker in super().all(*arguments, **options) if worker.name in alive]

        def get_current_job(self) -> Job | None:
            with suppress(NoSuchJobError):
                return super().get_current_job()
            return None

    return LivingWorker


class Listings:
    """Rows for rq-dashboard's JSON routes and for its pages, so that the two agree."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def serialize_queues(self, instance: int, _: object) -> list[Obj]:
        queues = [Queue(queue.name, self._context.rq_redis) for queue in self._context.queues]
        rows: list[Obj] = _serialize_queues(instance, queues)
        for row in rows:
            row |= {field: len(self._keys(row["name"], name)) for name, field in _COUNTS.items()}
        return rows

    def count_and_jobs(
        self, queue: str, registry: str, offset: int, per_page: int, order: str, _: object = None
    ) -> tuple[int, list[Obj]]:
        find = request.args.get("find", "").strip()
        is_by_key = find or registry in STATES
        names = self._keys(queue, registry, find) if is_by_key else self._job_ids(queue, registry)
        shown = (names[::-1] if order == "dsc" else names)[offset : offset + per_page]
        if is_by_key:
            others = [each.name for each in self._context.queues if find and each.name != queue]
            homes = {key: name for name in others for key in self._state(name).all_keys}
            return len(names), [self.key(key, homes.get(key, queue)) for key in shown]
        return len(names), list(filter(None, map(self.job, shown)))

    def page(self, queue: str, registry: str, per_page: int, order: str, number: int) -> Obj:
        total, rows = self.count_and_jobs(queue, registry, (number - 1) * per_page, per_page, order)
        return {"total": total, "rows": rows, "pages": max(ceil(total / per_page), 1)}

    def key(self, key: str, queue: str) -> Obj:
        row = jobs.one_key(self._context, self._state(queue), key) | {"queue": queue}
        failure = row.get("error") and ((self.job(row["job"]) or {}).get("exc_info") or row["error"])
        times = dict.fromkeys(("created_at", "started_at", "ended_at"), row["since"])
        return row | times | {"id": row.get("job"), "description": key, "exc_info": failure}

    def job(self, id: str) -> Obj | None:
        try:
            job = cast(KeyJob, KeyJob.fetch(id, self._context.rq_redis, JSONSerializer))
            row: Obj = web.serialize_job(job)
            return row | {
                "queue": job.origin,
                "status": job.get_status().value,
                "carries": job.keys() or [],
                "result": job.return_value(),
            }
        except (NoSuchJobError, InvalidJobOperation, DeserializationError, ValueError):
            return None

    def _keys(self, queue: str, registry: str, find: str = "") -> list[str]:
        if find:
            return sorted(
                k for each in self._context.queues for k in self._state(each.name).all_keys if find in k
            )
        return self._state(queue).keys_by_state()[STATES[registry]]

    def _job_ids(self, queue: str, registry: str) -> list[str]:
        found = getattr(Queue(queue, self._context.rq_redis), f"{registry}_job_registry")
        return list(found.get_job_ids(cleanup=False))

    def _state(self, name: str) -> QueueState:
        states: dict[str, QueueState] = g.setdefault("queues", {})
        if name not in states:
            states[name] = read_queue(next(queue for queue in self._context.queues if queue.name == name))
        return states[name]
