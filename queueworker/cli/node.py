"""Commands for a node's update state."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from queueworker.cli import options
from queueworker.cli.printing import line, show

if TYPE_CHECKING:
    from queueworker.api import NodeWriter


@click.group("node")
def group() -> None:
    """Set a node's update state, and wait for the result.

    \b
    Example: queueworker node working worker-1
    """


def _state_command(state: str) -> Callable[[options.Handler], click.Command]:
    def register(write: options.Handler) -> click.Command:
        @group.command(state, help=write.__doc__, params=getattr(write, "__click_params__", []))
        @click.argument("node")
        @options.timeout
        @options.output
        @options.connections
        def command(given: dict[str, Any], node: str, timeout: float, output: str, **arguments: str) -> None:
            from queueworker.api import NodeWriter

            write(NodeWriter(timeout=timeout, **given), node, **arguments)
            show(output, {"node": node, "state": state}, lambda _: line(f"node/{node} {state}"))

        return command

    return register


@_state_command("working")
def working(writer: "NodeWriter", node: str) -> None:
    """Mark an update as started.

    \b
    Example: queueworker node working worker-1
    """
    writer.set_working(node)


@_state_command("done")
@click.option("--config", required=True, metavar="NAME", help="The config that the node now runs.")
def done(writer: "NodeWriter", node: str, config: str) -> None:
    """Mark an update as finished.

    \b
    Example: queueworker node done worker-1 --config rendered-worker-5f2
    """
    writer.set_done(node, config)


@_state_command("degraded")
@click.option("--reason", required=True, help="What went wrong; the first 2000 characters are kept.")
def degraded(writer: "NodeWriter", node: str, reason: str) -> None:
    """Mark an update as failed.

    \b
    Example: queueworker node degraded worker-1 --reason "disk full"
    """
    writer.set_degraded(node, reason)


@_state_command("ssh-accessed")
def ssh_accessed(writer: "NodeWriter", node: str) -> None:
    """Record that someone logged in to the node.

    \b
    Example: queueworker node ssh-accessed worker-1
    """
    writer.set_ssh_accessed(node)


COMMANDS = (group,)
