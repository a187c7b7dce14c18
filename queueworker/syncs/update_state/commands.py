"""Commands for a node's update state."""

from typing import Any

import click

from queueworker.terminal import options
from queueworker.terminal.printing import line, show


@click.group("node")
def group() -> None:
    """Set a node's update state, and wait for the result.

    \b
    Example: queueworker node working worker-1
    """


def _add_command(state: str, summary: str, example: str, *own: click.Option) -> None:
    """The command calls NodeWriter's method for that state, with the values of its own options."""
    help = f"{summary}\n\n\b\nExample: queueworker node {state} {example}"

    @group.command(state, help=help, params=list(own))
    @click.argument("node")
    @click.option(
        "--via",
        type=click.Choice(["redis", "cluster"]),
        default="redis",
        show_default=True,
        help="cluster: through the node's NodeAgent, with no Redis.",
    )
    @options.writing
    def command(context: "options.Context", node: str, output: str, **given: Any) -> None:
        from queueworker.syncs.update_state.node_writer import NodeWriter

        values = [given.pop(option.name) for option in own if option.name]
        write = getattr(NodeWriter(**given, _connected=context), f"set_{state.replace('-', '_')}")
        write(node, *values)
        show(output, {"node": node, "state": state}, lambda _: line(f"node/{node} {state}"))


_config = click.Option(["--config"], required=True, metavar="NAME", help="The config that the node now runs.")
_reason = click.Option(
    ["--reason"], required=True, help="What went wrong; the first 2000 characters are kept."
)

_add_command("working", "Mark an update as started.", "worker-1")
_add_command("done", "Mark an update as finished.", "worker-1 --config rendered-worker-5f2", _config)
_add_command("degraded", "Mark an update as failed.", 'worker-1 --reason "disk full"', _reason)
_add_command("ssh-accessed", "Record that someone logged in to the node.", "worker-1")
