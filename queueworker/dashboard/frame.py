"""What every page has around it: the pauses and problems of `status`, and the age of its data."""

import re
import threading
import time
from collections.abc import Iterator

from flask import Flask, Response, g, jsonify, render_template, request, url_for
from markupsafe import Markup, escape
from redis import RedisError
from werkzeug.exceptions import HTTPException

from queueworker.engine.process.context import Context
from queueworker.engine.queue.state import read_queue
from queueworker.errors import QueueworkerError
from queueworker.formats.times import format_duration, timestamp, utcnow
from queueworker.kube.objects import NODES
from queueworker.logs import describe
from queueworker.reports.status import status

_OLD_AFTER = 5
_HALF_WRITTEN_FOR = 0.02
_WORD = re.compile(r"([a-z0-9](?:[-a-z0-9.]*[a-z0-9])?)")


def mount(app: Flask, context: Context) -> None:
    reloading = threading.Lock()

    def reload_files() -> float:
        with reloading:
            for sync in context.catalog.syncs.values():
                sync.files.reload()
        return time.monotonic()

    @app.before_request
    def look() -> None:
        g.now = timestamp(utcnow())
        if request.method != "GET" or _is_for_a_program() or request.endpoint in ("static", "healthz"):
            return
        first_look = reload_files()
        g.age = context.snapshots.age()
        if g.age is None or g.age > _OLD_AFTER:
            # After a failover, open connections may still lead to the old primary, which answers reads.
            for client in (context.redis, context.rq_redis):
                client.connection_pool.disconnect(inuse_connections=False)
            g.age = context.snapshots.age()
        g.is_old = g.age is None or g.age > _OLD_AFTER
        g.queues = {queue.name: read_queue(queue) for queue in context.queues}
        g.names = set(context.snapshots.ids(NODES))
        g.status = status(context, queues=g.queues)
        time.sleep(max(first_look + _HALF_WRITTEN_FOR - time.monotonic(), 0))
        reload_files()  # An edit counts once two looks agree.

    @app.after_request
    def never_cached(response: Response) -> Response:
        if request.endpoint != "static":
            response.headers["Cache-Control"] = "no-store"
        return response

    for kind in (RedisError, QueueworkerError):
        app.register_error_handler(kind, lambda error: message(describe(error), 503))
    app.register_error_handler(HTTPException, lambda error: message(error.description, error.code))
    app.jinja_env.filters |= {"linked": linked, "duration": format_duration}
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True


def message(text: str, code: int) -> tuple[Response | str, int]:
    """Give a refusal or a failure as a page, or as JSON for a button or a program."""
    if request.method != "GET" or _is_for_a_program():
        return jsonify(status="ERROR", message=text), code
    return render_template("message.html", text=text, is_outage=code == 503), code


def _is_for_a_program() -> bool:
    is_rq_data = request.blueprint == "rq_dashboard" and request.path.endswith(".json")
    return is_rq_data or request.path.startswith("/api/")


def linked(text: object) -> Markup:
    """Escape a text, and make a link of each node's name in it."""
    return Markup().join(_pieces(_WORD.split(str(text))))


def _pieces(parts: list[str]) -> Iterator[Markup]:
    for before, part in zip(["", *parts], parts, strict=False):
        # A name of letters alone may be an ordinary word, unless it stands where only a name can.
        if part in g.get("names", ()) and (not part.isalpha() or before.endswith(("/", "=", ","))):
            yield Markup('<a href="{}">{}</a>').format(url_for("nodes.node", name=part), part)
        else:
            yield escape(part)
