"""The page of one key, which outlasts the jobs that carry it, and the buttons that requeue keys."""

from flask import Blueprint, Response, abort, jsonify, render_template, request

from queueworker.contract import Key
from queueworker.controls.requeue import requeue
from queueworker.engine.process.context import Context
from queueworker.engine.queue.mailboxes import mailbox_key
from queueworker.engine.queue.state import read_queue
from queueworker.errors import UsageError


def pages(context: Context) -> Blueprint:
    blueprint = Blueprint("keys", __name__)

    @blueprint.get("/keys/<path:key>")
    def key(key: str) -> str:
        parsed = Key.parse(key)
        is_mailbox = parsed == mailbox_key(parsed.node)
        queue = context.write_queue if is_mailbox else context.sync_queue
        return render_template("key.html", key=key, queue=queue.name)

    @blueprint.post("/keys/requeue")
    def run_again() -> Response:
        given = request.args
        try:
            keys = requeue(context, given.getlist("key"), given.getlist("node"), failed=False, all=False)
        except UsageError as error:
            abort(404, str(error))
        return jsonify(status="OK", message=f"Requeued {', '.join(keys) or 'nothing'}.")

    @blueprint.post("/keys/requeue-failing/<queue>")
    def run_failing_again(queue: str) -> Response:
        queues = {each.name: each for each in context.queues}
        found = queues.get(queue) or abort(404, "There is no such queue.")
        found.requeue(keys := list(read_queue(found).failing))
        message = f"Requeued {len(keys)} failing keys. Each stays listed until it succeeds."
        return jsonify(status="OK", message=message)

    return blueprint
