"""Options that several commands share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

Handler = Callable[..., Any]

_CONNECTIONS = {
    "settings": ("--settings", "FILE", "Settings file.  [env: QUEUEWORKER_SETTINGS]"),
    "kubeconfig": ("--kubeconfig", "FILE", "Else ~/.kube/config, or the pod's account.  [env: KUBECONFIG]"),
    "context": ("--context", "NAME", "Context in the kubeconfig."),
    "redis_url": ("--redis-url", "URL", "Like redis://HOST:6379/0.  [env: REDIS_URL]"),
}


def connections(handler: Handler) -> Handler:
    """Adds the connection options, and passes them on as one mapping, the first argument."""

    @wraps(handler)
    def gather(**arguments: Any) -> Any:
        return handler({name: arguments.pop(name) for name in _CONNECTIONS}, **arguments)

    gather.__click_params__ = [  # type: ignore[attr-defined]
        *(
            click.Option([flag], metavar=meta, help=text)
            for flag, meta, text in reversed(_CONNECTIONS.values())
        ),
        *getattr(handler, "__click_params__", ()),
    ]
    return gather


def connected(handler: Handler) -> Handler:
    """The same, passed on as a Context."""

    @connections
    @wraps(handler)
    def connect(given: dict[str, Any], /, **arguments: Any) -> Any:
        from queueworker.role.context import Context

        return handler(Context(**given), **arguments)

    return connect


class Address(click.ParamType[tuple[str, int]]):
    name = "HOST:PORT"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[str, int]:
        host, _, port = str(value).rpartition(":")
        if not (host and port.isdecimal() and 0 < int(port) < 65536):
            self.fail(f'"{value}" is not HOST:PORT, like 127.0.0.1:9090.', param, ctx)
        return host.strip("[]"), int(port)


output = click.option(
    "-o", "--output", type=click.Choice(["text", "json"]), default="text", help="How to print the result."
)
log_format = click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    envvar="QUEUEWORKER_LOG_FORMAT",
    show_envvar=True,
    help="How to write the log.",
)
timeout = click.option(
    "--timeout",
    type=float,
    default=30,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for the write.",
)
