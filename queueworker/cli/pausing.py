"""Commands that stop and restart changes."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from queueworker.cli import options
from queueworker.cli.printing import line, show

if TYPE_CHECKING:
    from queueworker.role.context import Context
    from queueworker.syncs.pauses import Pauses


def _scopes(handler: options.Handler) -> options.Handler:
    handler = click.option("--node", metavar="NAME", help="Only this node.")(handler)
    handler = click.option("--profile", metavar="NAME", help="Only this maintenance profile.")(handler)
    return click.option("--sync", metavar="NAME", help="Only masters, machine, config or maintenance.")(
        handler
    )


@click.command()
@click.option("--reason", default="", help="Why, for whoever finds it paused.")
@_scopes
@options.output
@options.connected
def pause(context: "Context", reason: str, output: str, **scopes: str | None) -> None:
    """Stop changes within two seconds, queued ones too. Watching goes on.

    \b
    Example: queueworker pause --profile reboots --reason "incident 4711"
    """
    from queueworker.api.pausing import pause

    _print(output, pause(context, _choice(scopes), reason))


@click.command()
@_scopes
@options.output
@options.connected
def resume(context: "Context", output: str, **scopes: str | None) -> None:
    """Lift one pause. Narrower ones stay, and are listed.

    \b
    Example: queueworker resume --profile reboots
    """
    from queueworker.api.pausing import resume

    _print(output, resume(context, _choice(scopes)))


def _choice(scopes: dict[str, str | None]) -> tuple[str, str] | None:
    given = [(kind, name) for kind, name in scopes.items() if name is not None]
    if len(given) > 1:
        raise click.UsageError("Pass only one of --sync, --profile and --node.")
    return given[0] if given else None


def _print(output: str, pauses: "Pauses") -> None:
    def as_text(_: object) -> None:
        for text in map(str, pauses.all.values()) if pauses.all else ["nothing is paused"]:
            line(text[0].upper() + text[1:])

    show(output, {"pauses": [asdict(pause) for pause in pauses.all.values()]}, as_text)


COMMANDS = (pause, resume)
