"""Serving HTTP: the dashboard's pages, and every process's probes."""

import logging
import socket
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from waitress.server import create_server

from queueworker.errors import UsageError

Probe = Callable[[], str | None]  # It gives what is wrong.


def serve_probes(
    host: str, port: int, probes: Mapping[str, Probe], metrics: WSGIApplication | None = None
) -> None:
    def app(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if metrics and environ["PATH_INFO"] == "/metrics":
            return list(metrics(environ, start_response))
        status, text = "404 Not Found", "try " + " or ".join([*["/metrics"] * bool(metrics), *probes])
        if probe := probes.get(environ["PATH_INFO"]):
            problem = probe()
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
