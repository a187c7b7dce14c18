"""Commands that get things going: demo, install, up."""

import signal
import sys

import click

from queueworker.terminal import options
from queueworker.terminal.printing import line, show, table


@click.command()
@click.option("--once", is_flag=True, help="Stop after the scenario; fail if a step did not happen.")
def demo(once: bool) -> None:
    """Run everything on a throwaway local cluster, and narrate.

    \b
    Example: queueworker demo --once
    """
    from queueworker.sandbox import demo

    _unwind_on_signals(1 if once else 0)
    demo.run(once=once)


@click.command()
@click.option("--print", "only_print", is_flag=True, help="Print the manifests instead of applying them.")
@options.output
@options.configured
def install(context: "options.Context", only_print: bool, output: str) -> None:
    """Create the namespace, the CRD and its object.

    \b
    Example: queueworker install --print | kubectl diff -f -
    """
    import yaml

    from queueworker.kube.install import ensure, manifests
    from queueworker.kube.objects import name_of

    wanted = manifests(context.settings.namespace)
    if only_print:
        items = [obj for _, obj in wanted]
        listed = {"apiVersion": "v1", "kind": "List", "items": items}
        show(output, listed, lambda _: click.echo(yaml.safe_dump_all(items, sort_keys=False), nl=False))
        return
    if output == "text":
        line(f"Context: {context.kube.context or 'the service account of this pod'} ({context.kube.host})")
    results = {f"{resource}/{name_of(obj)}": ensure(context.kube, resource, obj) for resource, obj in wanted}
    show(output, results, lambda _: table(["OBJECT", "RESULT"], results.items()))


@click.command()
@click.option("--workers", type=click.IntRange(1, 64), default=2, show_default=True, help="How many workers.")
@options.dashboard_address("For the dashboard.")
@options.log_format
@options.configured
def up(context: "options.Context", workers: int, listen: tuple[str, int], log_format: str) -> None:
    """Run every role on this machine, against the current cluster.

    Starts a Redis of its own if none is named.

    \b
    Example: queueworker up --workers 4
    """
    from queueworker import logs
    from queueworker.cli.up import run_all_roles

    logs.configure(log_format)
    _unwind_on_signals(0)
    run_all_roles(context, workers, listen, log_format)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script for shell completion.

    \b
    Example: eval "$(queueworker completion bash)"
    """
    from click.shell_completion import shell_complete

    root = click.get_current_context().find_root().command
    shell_complete(root, {}, "queueworker", "_QUEUEWORKER_COMPLETE", f"{shell}_source")


def _unwind_on_signals(exit_code: int) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM):
        signal.signal(number, lambda *_: sys.exit(exit_code))
    # Python swallows an exit that is raised inside a fork hook or a finalizer, so it is raised again.
    sys.unraisablehook = lambda lost: (
        signal.alarm(1) if lost.exc_type is SystemExit else sys.__unraisablehook__(lost)
    )
