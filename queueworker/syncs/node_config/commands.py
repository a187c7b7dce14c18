"""Commands for a node's configuration and its ConfigOK condition."""

from pathlib import Path
from typing import Any

import click

from queueworker.errors import QueueworkerError
from queueworker.terminal import options
from queueworker.terminal.options import Names
from queueworker.terminal.printing import line, show

_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
_nodes = click.argument("nodes", nargs=-1, metavar="[NODE]...")
_selector = click.option("-l", "--selector", help="Select the nodes by label instead.")


@click.group("config")
def group() -> None:
    """Assign kubelet configuration, and report on it.

    \b
    Example: queueworker config assign kube-system/kubelet-v2 worker-1
    """


@group.command()
@click.argument("source", metavar="NAMESPACE/NAME")
@_nodes
@_selector
@click.option("--force", is_flag=True, help="Assign it even if it is not valid.")
@options.writing
def assign(
    context: "options.Context",
    source: str,
    nodes: Names,
    selector: str | None,
    force: bool,
    output: str,
    timeout: float,
) -> None:
    """Assign the config in a ConfigMap's key `kubelet` to nodes.

    \b
    Example: queueworker config assign kube-system/kubelet-v2 -l pool=canary
    """
    from queueworker.syncs.node_config.assigner import Assigner

    assigner = Assigner(timeout=timeout, _connected=context)
    chosen = assigner.choose(nodes, selector)
    reference, warnings = assigner.reference(source, force=force)
    for warning in warnings:
        click.echo(f"queueworker: warning: {warning}", err=True)
    _print_results(output, "assigned", assigner.write(chosen, reference))


@group.command()
@_nodes
@_selector
@options.writing
def clear(
    context: "options.Context", nodes: Names, selector: str | None, output: str, timeout: float
) -> None:
    """Return nodes to their local config, and forget their last-known-good.

    \b
    Example: queueworker config clear worker-1
    """
    from queueworker.syncs.node_config.assigner import Assigner

    assigner = Assigner(timeout=timeout, _connected=context)
    _print_results(output, "cleared", assigner.write(assigner.choose(nodes, selector), None))


@group.command()
@_nodes
@_selector
@options.writing
def rollback(
    context: "options.Context", nodes: Names, selector: str | None, output: str, timeout: float
) -> None:
    """Return nodes to their last-known-good config. They run it from the kubelet's next start.

    \b
    Example: queueworker config rollback worker-1
    """
    from queueworker.syncs.node_config.assigner import Assigner

    assigner = Assigner(timeout=timeout, _connected=context)
    _print_results(output, "returned", assigner.roll_back(assigner.choose(nodes, selector)))


@group.command()
@click.argument("node")
@click.option("--file", required=True, type=_FILE, help="Where to write it.")
@options.output
@options.configured
def fetch(context: "options.Context", node: str, file: Path, output: str) -> None:
    """On a node, before the kubelet starts: write its config, and record the start.

    \b
    Example: queueworker config fetch worker-1 --file /etc/kubernetes/kubelet.conf.d/50-assigned.conf
    """
    from queueworker.syncs.node_config.fetch import fetch

    done = fetch(context, node.lower(), file)  # A kubelet registers its host's name in lower case.
    show(output, done, lambda _: line(f"Wrote config {done['config']} to {file}."))


@group.command()
@click.argument("node")
@click.option("--status", type=click.Choice(["True", "False", "Unknown"], case_sensitive=False))
@click.option("--message", help="With --status and --reason, this replaces the base condition.")
@click.option("--reason")
@click.option("--sync-failure", metavar="CAUSE", help="Lay a sync failure over the base.")
@click.option("--clear-sync-failure", is_flag=True, help="Take that away again.")
@options.writing
def report(
    context: "options.Context",
    node: str,
    sync_failure: str | None,
    clear_sync_failure: bool,
    output: str,
    **given: Any,
) -> None:
    """Set the ConfigOK condition of a node that has no assigned config.

    \b
    Example: queueworker config report worker-1 --status True --message "using v2" --reason tested
    """
    from queueworker.syncs.node_config.config_ok import ConfigOK

    base = {name: given.pop(name) for name in ("status", "message", "reason")}
    sets_base = any(value is not None for value in base.values())
    if not (sets_base or sync_failure is not None or clear_sync_failure):
        raise click.UsageError("Pass --status, --message, --reason, or a sync failure option.")
    if sync_failure is not None and clear_sync_failure:
        raise click.UsageError("Pass --sync-failure or --clear-sync-failure, not both.")
    condition = ConfigOK(node, **given, _connected=context)
    if sync_failure is not None:
        condition.set_sync_failure(sync_failure)
    if sets_base:
        condition.set(**{name: value or "" for name, value in base.items()})
    if clear_sync_failure:
        condition.clear_sync_failure()
    _print_results(output, "reported", {node: None})


def _print_results(output: str, verb: str, errors: dict[str, str | None]) -> None:
    def as_text(results: dict[str, Any]) -> None:
        for node in results[verb]:
            line(f"node/{node} {verb}")

    failed = {node: error for node, error in errors.items() if error}
    show(output, {verb: [node for node in errors if node not in failed], "failed": failed}, as_text)
    if failed:
        more = [f"and {len(failed) - 10} more; -o json lists them"] if len(failed) > 10 else []
        raise QueueworkerError("\n".join([*list(failed.values())[:10], *more]))
