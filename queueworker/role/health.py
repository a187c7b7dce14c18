"""Metrics and probes over HTTP."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socket import AF_INET, AF_INET6

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from queueworker.errors import UsageError
from queueworker.kube.objects import NODES
from queueworker.queue.outcomes import describe
from queueworker.role.lifecycle import Role

_SLACK = 30  # beyond the longest that one key may run


def unhealthy(role: Role) -> str | None:
    """Only a stuck loop counts. Restarting would not bring Redis or the API server back."""
    stalled = time.monotonic() - role.advanced_at
    limit = role.context.settings.worker.timeout + _SLACK
    return f"the {role.name}'s loop has not advanced for {stalled:.0f}s" if stalled > limit else None


def unready(role: Role) -> str | None:
    try:
        role.context.kube.probe("/version")
        return None if str(NODES) in role.context.snapshots.epochs() else "the Nodes have not been listed yet"
    except Exception as error:
        return describe(error)


def serve(role: Role, host: str, port: int) -> None:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._reply(200, generate_latest(role.context.metrics.registry), CONTENT_TYPE_LATEST)
            elif probe := {"/healthz": unhealthy, "/readyz": unready}.get(path):
                problem = probe(role)
                self._reply(503 if problem else 200, f"{problem or 'ok'}\n".encode())
            else:
                self._reply(404, b"try /metrics, /healthz or /readyz\n")

        def _reply(self, status: int, body: bytes, kind: str = "text/plain") -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Probes are not actions."""

    class Server(ThreadingHTTPServer):
        address_family = AF_INET6 if ":" in host else AF_INET

        def handle_error(self, *_: object) -> None:
            """A client that hung up is no news."""

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise cannot_listen(host, port, error) from error
    threading.Thread(target=server.serve_forever, daemon=True).start()


def cannot_listen(host: str, port: int, error: Exception) -> UsageError:
    cause = getattr(error, "strerror", None) or error
    return UsageError(f"cannot listen on {host}:{port}: {cause}; choose another with --listen HOST:PORT")
