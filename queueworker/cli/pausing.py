"""Commands that stop and restart changes."""

from dataclasses import asdict
from typing import Any

import click

from queueworker.formats.words import Line, sentence, storable
from queueworker.terminal import options
from queueworker.terminal.printing import lines, show

_sync = click.option("--sync", metavar="NAME", help="Only this sync, as `explain` names it.")
_node = click.option("--node", metavar="NAME", help="Only this node.")


@click.command()
@click.option("--reason", type=storable, metavar="TEXT", default="", help="Why, for whoever finds it paused.")
@_sync
@_node
@options.output
@options.changing
def pause(context: "options.Context", reason: str, output: str, **scopes: str | None) -> None:
    """Stop changes, queued ones too, and return once that holds. Watching goes on.

    \b
    Example: queueworker pause --node worker-1 --reason "incident 4711"
    """
    from queueworker.controls.pausing import pause

    _print(output, pause(context, _choice(scopes), reason).all)


@click.command()
@options.reason
@_sync
@_node
@options.output
@options.changing
def resume(context: "options.Context", reason: str, output: str, **scopes: str | None) -> None:
    """Lift one pause. Narrower ones stay, and are listed.

    \b
    Example: queueworker resume --node worker-1
    """
    from queueworker.controls.pausing import resume

    _print(output, resume(context, _choice(scopes), reason).all)


def _choice(scopes: dict[str, str | None]) -> tuple[str, str] | None:
    given = [(kind, name) for kind, name in scopes.items() if name is not None]
    if len(given) > 1:
        raise click.UsageError(f"Pass only one of {' and '.join(f'--{kind}' for kind, _ in given)}.")
    return given[0] if given else None


def _print(output: str, pauses: dict[str, Any]) -> None:
    texts = [str(pause) for pause in pauses.values()] or ["nothing is paused"]
    sentences = [Line(0, sentence(text)) for text in texts]
    show(output, {"pauses": [asdict(pause) for pause in pauses.values()]}, lambda _: lines(sentences))
