"""Options that several commands share."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from queueworker.errors import QueueworkerError
from queueworker.formats.words import storable

if TYPE_CHECKING:  # Commands name it through this module, since importing it would slow down their help.
    from queueworker.engine.process.context import Context as Context

Handler = Callable[..., Any]
Names = tuple[str, ...]
HostPort = tuple[str, int]

_FORMATS = click.Choice(["text", "json"])

_CONNECTIONS = {
    "settings": ("--settings", "FILE", "Settings file.  [env: QUEUEWORKER_SETTINGS]"),
    "kubeconfig": ("--kubeconfig", "FILE", "Else ~/.kube/config, or the pod's account.  [env: KUBECONFIG]"),
    "context": ("--context", "NAME", "Context in the kubeconfig."),
    "redis_url": ("--redis-url", "URL", "Like redis://HOST:6379/0.  [env: REDIS_URL]"),
}
_install = click.option(
    "--install", metavar="NAMESPACE[/NAME]", help="If the cluster has several.  [env: QUEUEWORKER_INSTALL]"
)
reason = click.option("--reason", type=storable, metavar="TEXT", default="", help="Why, for the journal.")


output = click.option("-o", "--output", type=_FORMATS, default="text", help="How to print the result.")
log_format = click.option(
    "--log-format",
    type=_FORMATS,
    default="text",
    envvar="QUEUEWORKER_LOG_FORMAT",
    show_envvar=True,
    help="How to write the log.",
)


def configured(handler: Handler) -> Handler:
    """Add the connection options, and pass them on as a Context, the first argument."""

    @wraps(handler)
    def connect(**arguments: Any) -> Any:
        from queueworker import registry

        given = {name: arguments.pop(name) for name in _CONNECTIONS}
        return handler(registry.connect(**given), **arguments)

    return _connections(connect)


def connected(handler: Handler) -> Handler:
    """The same, but what is not given comes from the cluster's install."""

    @wraps(handler)
    def connect(**arguments: Any) -> Any:
        from queueworker import discovery

        context = discovery.connect(**{name: arguments.pop(name) for name in (*_CONNECTIONS, "install")})
        with context.resources:
            return handler(context, **arguments)

    return _connections(_install(connect))


def changing(handler: Handler) -> Handler:
    """The same for a command that changes something. It says where, on standard error."""

    @wraps(handler)
    def announce(context: "Context", **arguments: Any) -> Any:
        if remedy_for := context.kube.if_forbidden:
            context.kube.if_forbidden = lambda _: remedy_for("POST")  # The right to look would not be enough.
        result = handler(context, **arguments)
        cluster = " at ".join(filter(None, (context.kube.context, context.kube.host)))
        dry_run = ", a dry run" if context.settings.dry_run else ""
        click.echo(f"Cluster {cluster}, install {context.install}{dry_run}", err=True)
        with suppress(QueueworkerError):
            if rival := context.tenure.rival():
                text = f"the cluster belongs to the install {rival}; --install {rival} acts on that"
                click.echo(f"queueworker: warning: {text}", err=True)
        return result

    return connected(announce)


def writing(handler: Handler) -> Handler:
    """Add --output and --timeout to `changing`."""
    text = "How long to wait for the write."
    option = click.option(
        "--timeout", default=30, type=float, show_default=True, metavar="SECONDS", help=text
    )
    return option(output(changing(handler)))


def dashboard_address(help: str) -> Callable[[Handler], Handler]:
    return click.option("--listen", type=Address(), default="127.0.0.1:9181", show_default=True, help=help)


def _connections(handler: Handler) -> Handler:
    for flag, metavar, help in reversed(_CONNECTIONS.values()):
        handler = click.option(flag, metavar=metavar, help=help)(handler)
    return handler


class Address(click.ParamType[HostPort]):
    name = "HOST:PORT"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> HostPort:
        host, _, port = str(value).rpartition(":")
        if not (host and port.isdecimal() and 0 < int(port) < 65536):
            self.fail(f'"{value}" is not HOST:PORT, like 127.0.0.1:9090.', param, ctx)
        return host.strip("[]"), int(port)
