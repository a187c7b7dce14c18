"""The dashboard process."""

import signal
import threading

from flask import Flask

from queueworker import logs
from queueworker.backoff import Backoff
from queueworker.dashboard import act_pages, frame, key_pages, night_pages, node_pages, rq_pages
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
    # Behind a proxy we know neither the scheme nor the path of our own address, so nothing redirects.
    app.url_map.redirect_defaults = app.url_map.strict_slashes = app.url_map.merge_slashes = False
    guard(app, password)
    frame.mount(app, context)
    rq_pages.mount(app, context, shown_as=address(context.redis_url or ""))
    for module in (key_pages, node_pages, night_pages, act_pages):
        app.register_blueprint(module.pages(context))
    app.add_url_rule("/healthz", "healthz", lambda: "ok\n")
    return app


def serve(context: Context, host: str, port: int, password: str | None, *, wait: bool) -> None:
    if not (password or is_loopback(host)):
        raise UsageError(f"{host} can be reached by others; set {PASSWORD}, or listen on 127.0.0.1")
    if context.settings.dashboard.actions and not password:
        raise UsageError(f"dashboard.actions lets the pages act on the fleet; set {PASSWORD}, or turn it off")
    context.patience = _PATIENCE
    connect(context, Backoff("dashboard", threading.Event()) if wait else None)
    server = listen(create_app(context, password), host, port)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # This is how waitress is told to wind down.
    logs.info("started", role="dashboard", url=f"http://{f'[{host}]' if ':' in host else host}:{port}/nodes")
    server.run()
