"""The dashboard process."""

import signal
import threading

from flask import Flask

from queueworker import logs
from queueworker.backoff import Backoff
from queueworker.dashboard import frame, key_pages, node_pages, rq_pages
from queueworker.dashboard.guards import guard, is_loopback
from queueworker.engine.process.context import Context
from queueworker.engine.process.role import connect
from queueworker.engine.store.connection import address
from queueworker.errors import UsageError
from queueworker.serving import listen

PASSWORD = "QUEUEWORKER_DASHBOARD_PASSWORD"
_PATIENCE = 2  # A page gives up on a server after this many seconds, and says so.


def create_app(context: Context, password: str | None) -> Flask:
    app = Flask(__name__, static_url_path="/assets")  # rq-dashboard has taken /static.
    guard(app, password)
    frame.mount(app, context)
    rq_pages.mount(app, context, shown_as=address(context.redis_url or ""))
    app.register_blueprint(key_pages.pages(context))
    app.register_blueprint(node_pages.pages(context))
    app.add_url_rule("/healthz", "healthz", lambda: "ok\n")
    return app


def serve(context: Context, host: str, port: int, password: str | None, *, wait: bool) -> None:
    if not (password or is_loopback(host)):
        raise UsageError(f"{host} can be reached by others; set {PASSWORD}, or listen on 127.0.0.1")
    context.patience = _PATIENCE
    connect(context, Backoff("dashboard", threading.Event()) if wait else None)
    server = listen(create_app(context, password), host, port)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # This is how waitress is told to wind down.
    logs.info("started", role="dashboard", url=f"http://{f'[{host}]' if ':' in host else host}:{port}/nodes")
    server.run()
