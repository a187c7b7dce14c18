"""The page of one key, which outlasts the jobs that carry it, and the buttons that act on keys and jobs."""

from contextlib import suppress

from flask import Blueprint, Response, abort, g, jsonify, render_template, request
from rq.exceptions import InvalidJobOperation, NoSuchJobError
from rq.serializers import JSONSerializer

from queueworker.contract import Key
from queueworker.controls.requeue import check_keys, requeue
from queueworker.engine.process.context import Context
from queueworker.engine.queue.jobs import KeyJob
from queueworker.engine.queue.mailboxes import mailbox_key
from queueworker.engine.queue.state import read_queue
from queueworker.errors import UsageError
from queueworker.formats.words import counted

_MOST_NAMED = 8


def pages(context: Context) -> Blueprint:
    blueprint = Blueprint("keys", __name__)

    @blueprint.get("/keys/<path:key>")
    def key(key: str) -> str:
        try:
            check_keys(
                context, [key], g.names, {each for state in g.queues.values() for each in state.all_keys}
            )
        except UsageError as error:
            abort(404, str(error))
        parsed = Key.parse(key)
        queue = context.write_queue if parsed == mailbox_key(parsed.node) else context.sync_queue
        return render_template("key.html", key=key, queue=queue.name)

    @blueprint.post("/keys/requeue")
    def run_again() -> Response:
        given = request.values
        try:
            keys = requeue(context, given.getlist("key"), given.getlist("node"), failed=False, all=False)
        except UsageError as error:
            abort(404, str(error))
        named = ", ".join(keys) if 0 < len(keys) <= _MOST_NAMED else counted(len(keys), "key")
        return jsonify(status="OK", message=f"Requeued {named}.")

    @blueprint.post("/keys/requeue-failing/<queue>")
    def run_failing_again(queue: str) -> Response:
        queues = {each.name: each for each in context.queues}
        found = queues.get(queue) or abort(404, "There is no such queue.")
        found.requeue(keys := list(read_queue(found).failing))
        message = f"Requeued {len(keys)} failing keys. Each stays listed until it succeeds."
        return jsonify(status="OK", message=message)

    @blueprint.post("/keys/delete-records")
    def delete_records() -> Response:
        """A job that waits or runs is left alone, or its worker would look idle."""
        deleted = 0
        for id in request.values.getlist("job"):
            with suppress(NoSuchJobError, InvalidJobOperation, ValueError):
                job = KeyJob.fetch(id, context.rq_redis, JSONSerializer)
                if job.get_status().value in ("failed", "finished"):
                    job.delete()
                    deleted += 1
        return jsonify(
            status="OK", message=f"Deleted {counted(deleted, 'job record')}. The keys are as they were."
        )

    return blueprint
