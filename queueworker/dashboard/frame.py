"""What every page has around it: whether all is well, and the age of its data."""

import threading
import time

from flask import Flask, Response, g, jsonify, render_template, request
from redis import RedisError
from werkzeug.exceptions import HTTPException

from queueworker.dashboard import texts
from queueworker.dashboard.background import prepared_on_demand
from queueworker.dashboard.headline import headline
from queueworker.dashboard.timeline.events import Events
from queueworker.engine.process.context import Context
from queueworker.engine.queue.state import read_queue
from queueworker.errors import QueueworkerError
from queueworker.formats.times import timestamp, utcnow
from queueworker.kube.objects import NODES
from queueworker.logs import describe
from queueworker.reports.offline import offline_view
from queueworker.reports.status import status

_OLD_AFTER = 5
_HALF_WRITTEN_FOR = 0.02
_NEED_NO_REDIS = ("static", "healthz", "rq_dashboard.static", "rq_dashboard.favicon")


def mount(app: Flask, context: Context) -> None:
    reloading, events, is_looked_at = threading.Lock(), Events(context), prepared_on_demand(context)

    def reload_files() -> float:
        with reloading:
            for sync in context.catalog.syncs.values():
                sync.files.reload()
        return time.monotonic()

    @app.before_request
    def look() -> None:
        # A live install beside a dry run would obey what is done here.
        g.now, g.may_act = (
            timestamp(utcnow()),
            context.settings.dashboard.actions and not context.settings.dry_run,
        )
        is_a_page = request.method == "GET" or request.blueprint == "act"
        if not is_a_page or _is_for_a_program() or request.endpoint in _NEED_NO_REDIS:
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
        g.view, g.events, g.is_looked_at = offline_view(context), events, is_looked_at
        g.zone = events.reporter.zone(g.view)
        g.headline, g.lately = headline(context, g.view, g.status), events.lately(g.view)

    @app.after_request
    def never_cached(response: Response) -> Response:
        if request.endpoint not in _NEED_NO_REDIS:
            response.headers["Cache-Control"] = "no-store"
        return response

    for kind in (RedisError, QueueworkerError):
        app.register_error_handler(kind, lambda error: message(describe(error), 503))
    app.register_error_handler(HTTPException, lambda error: message(error.description, error.code))
    texts.mount(app)
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True


def message(text: str, code: int) -> tuple[Response | str, int]:
    """Give a refusal or a failure as a page, or as JSON for a button or a program."""
    if (request.method != "GET" and request.blueprint != "act") or _is_for_a_program():
        return jsonify(status="ERROR", message=text), code
    return render_template("message.html", text=text, is_outage=code == 503), code


def _is_for_a_program() -> bool:
    is_rq_data = request.blueprint == "rq_dashboard" and request.path.endswith(".json")
    return is_rq_data or request.path.startswith("/api/")
