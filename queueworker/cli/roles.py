"""Commands that run one role."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

import click

from queueworker.cli import options

if TYPE_CHECKING:
    from queueworker.role.context import Context


_wait = click.option(
    "--wait", is_flag=True, help="Wait for Redis and the cluster if they are away at the start."
)


def _role_command(name: str, module: str, role_class: str, summary: str) -> click.Command:
    @click.command(name, help=f"{summary}\n\n\b\nExample: queueworker {name} --listen 127.0.0.1:9090")
    @click.option("--listen", type=options.Address(), help="Serve /metrics, /healthz and /readyz here.")
    @_wait
    @options.log_format
    @options.connected
    def command(context: "Context", listen: tuple[str, int] | None, wait: bool, log_format: str) -> None:
        from queueworker import logs
        from queueworker.role import health

        logs.configure(log_format)
        role = getattr(import_module(module), role_class)(context)
        if listen:
            health.serve(role, *listen)
        role.run(wait=wait)

    return command


@click.command()
@click.option(
    "--listen", type=options.Address(), default="127.0.0.1:9181", show_default=True, help="Where to serve."
)
@_wait
@options.log_format
@options.connected
def dashboard(context: "Context", listen: tuple[str, int], wait: bool, log_format: str) -> None:
    """Serve the web dashboard.

    Any address but loopback needs a password in QUEUEWORKER_DASHBOARD_PASSWORD.

    \b
    Example: queueworker dashboard --listen 127.0.0.1:9181
    """
    from queueworker import logs
    from queueworker.dashboard import app

    logs.configure(log_format)
    app.serve(context, *listen, os.environ.get(app.PASSWORD), wait=wait)


COMMANDS = (
    _role_command("watch", "watchers", "Watcher", "Run a watcher, which turns cluster changes into keys."),
    _role_command("work", "queueworker.worker", "Worker", "Run a worker, which runs the syncs."),
    _role_command("write", "queueworker.writer", "Writer", "Run a writer, which makes every Node write."),
    dashboard,
)
