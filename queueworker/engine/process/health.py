"""Metrics and probes over HTTP."""

import logging
import socket
import threading
import time
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import make_wsgi_app
from waitress.server import create_server

from queueworker.engine.process.role import Role
from queueworker.errors import UsageError
from queueworker.kube.objects import NODES
from queueworker.logs import describe

_SLACK = 30  # This comes on top of the longest that one key may run.


def unhealthy(role: Role) -> str | None:
    """Only a stuck loop counts. Restarting would not bring Redis or the API server back."""
    stalled = time.monotonic() - role.advanced_at
    settings = role.context.settings
    limit = settings.worker.timeout + max(_SLACK, 2 * settings.request_timeout)
    return f"the {role.name}'s loop has not advanced for {stalled:.0f}s" if stalled > limit else None


def unready(role: Role) -> str | None:
    try:
        role.context.kube.probe("/version")
        return None if str(NODES) in role.context.snapshots.epochs() else "the Nodes have not been listed yet"
    except Exception as error:
        return describe(error)


def serve(role: Role, host: str, port: int) -> None:
    def app(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] == "/metrics":
            return list(make_wsgi_app(role.context.metrics.registry)(environ, start_response))
        status, text = "404 Not Found", "try /metrics, /healthz or /readyz"
        if probe := {"/healthz": unhealthy, "/readyz": unready}.get(environ["PATH_INFO"]):
            problem = probe(role)
            status, text = ("503 Service Unavailable", problem) if problem else ("200 OK", "ok")
        start_response(status, [("Content-Type", "text/plain")])
        return [f"{text}\n".encode()]

    threading.Thread(target=listen(app, host, port).run, daemon=True).start()


def listen(app: WSGIApplication, host: str, port: int) -> Any:
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    # Waitress reads * as both IPv4 and IPv6, and would fail on a kernel that was booted without IPv6.
    ipv6 = host != "*" or socket.has_dualstack_ipv6()
    try:
        return create_server(app, host=host, port=port, ipv6=ipv6, threads=8)
    except (OSError, ValueError) as error:
        cause, remedy = getattr(error, "strerror", None) or error, "choose another with --listen HOST:PORT"
        raise UsageError(f"cannot listen on {host}:{port}: {cause}; {remedy}") from error
