"""Metrics and probes over HTTP."""

import time

from prometheus_client import make_wsgi_app

from queueworker.engine.process.role import Role
from queueworker.kube.objects import NODES
from queueworker.logs import describe
from queueworker.serving import serve_probes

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
    probes = {"/healthz": lambda: unhealthy(role), "/readyz": lambda: unready(role)}
    serve_probes(host, port, probes, make_wsgi_app(role.context.metrics.registry))
