"""The dashboard process."""

import logging
import signal
import threading
from urllib.parse import urlsplit

from flask import Flask, Response
from redis import RedisError
from waitress.server import create_server

from queueworker import logs
from queueworker.dashboard import node_pages, rq_pages
from queueworker.dashboard.guards import guard, is_loopback
from queueworker.errors import QueueworkerError, UsageError
from queueworker.queue.outcomes import describe
from queueworker.role.context import Context
from queueworker.role.health import cannot_listen
from queueworker.role.lifecycle import Setbacks, connect

PASSWORD = "QUEUEWORKER_DASHBOARD_PASSWORD"


def create_app(context: Context, password: str | None) -> Flask:
    app = Flask(__name__, static_url_path="/assets")  # /static is rq-dashboard's
    guard(app, password)
    address = urlsplit(context.redis_url or "")
    rq_pages.mount(app, context.redis, shown_as=address.netloc.rpartition("@")[2] + address.path)
    app.register_blueprint(node_pages.pages(context))
    app.add_url_rule("/healthz", "healthz", lambda: "ok\n")
    for kind in (RedisError, QueueworkerError):
        app.register_error_handler(kind, lambda error: Response(describe(error), 503, mimetype="text/plain"))
    return app


def serve(context: Context, host: str, port: int, password: str | None, *, wait: bool) -> None:
    if not (password or is_loopback(host)):
        raise UsageError(f"{host} can be reached by others; set {PASSWORD}, or listen on 127.0.0.1")
    connect(context, Setbacks("dashboard", threading.Event()) if wait else None)
    try:
        server = create_server(create_app(context, password), host=host, port=port)
    except (OSError, ValueError) as error:
        raise cannot_listen(host, port, error) from error
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # waitress winds down on KeyboardInterrupt
    logs.info("started", role="dashboard", url=f"http://{f'[{host}]' if ':' in host else host}:{port}/nodes")
    server.run()
