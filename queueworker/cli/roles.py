"""Commands that run one role."""

import os
from importlib import import_module

import click

from queueworker.terminal import options
from queueworker.terminal.options import HostPort

_WAIT_HELP = "Wait for Redis and the cluster if they are away at the start."
_wait = click.option("--wait", is_flag=True, help=_WAIT_HELP)


def _role(name: str, module: str, role_class: str, summary: str) -> click.Command:
    @click.command(name, help=f"{summary}\n\n\b\nExample: queueworker {name} --listen 127.0.0.1:9090")
    @click.option("--listen", type=options.Address(), help="Serve /metrics, /healthz and /readyz here.")
    @_wait
    @options.log_format
    @options.configured
    def command(context: "options.Context", listen: HostPort | None, wait: bool, log_format: str) -> None:
        from queueworker import logs
        from queueworker.engine.process import health

        logs.configure(log_format)
        role = getattr(import_module(module), role_class)(context)
        if listen:
            health.serve(role, *listen)
        role.run(wait=wait)

    return command


@click.command()
@options.dashboard_address("Where to serve.")
@_wait
@options.log_format
@options.configured
def dashboard(context: "options.Context", listen: HostPort, wait: bool, log_format: str) -> None:
    """Serve the web dashboard.

    Any address but loopback needs a password in QUEUEWORKER_DASHBOARD_PASSWORD.

    \b
    Example: queueworker dashboard --listen 127.0.0.1:9181
    """
    from queueworker import logs
    from queueworker.dashboard import app

    logs.configure(log_format)
    app.serve(context, *listen, os.environ.get(app.PASSWORD), wait=wait)


watch = _role("watch", "watchers", "Watcher", "Run a watcher, which turns cluster changes into keys.")
work = _role("work", "queueworker.engine.worker.worker", "Worker", "Run a worker, which runs the syncs.")
write = _role(
    "write", "queueworker.engine.writer.writer", "Writer", "Run a writer, which makes every Node write."
)
