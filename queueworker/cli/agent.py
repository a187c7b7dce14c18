"""The command that runs on each node."""

import re
import signal
import sys
from pathlib import Path

import click

from queueworker.formats.selectors import DNS_SUBDOMAIN, LABEL_VALUE
from queueworker.formats.times import parse_duration
from queueworker.terminal import options


def _actions(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    actions: dict[str, str] = {}
    for name, _, command in (each.partition("=") for each in given):
        if not (re.fullmatch(LABEL_VALUE, name) and command.strip()) or name in actions:
            raise click.BadParameter(f'write "{name}" once, as NAME=COMMAND, like "reboot=systemctl reboot".')
        actions[name] = command
    return actions


@click.command()
@click.option("--node", required=True, metavar="NAME", help="The name of this machine's Node.")
@click.option(
    "--sentinel",
    type=Path,
    default="/var/run/reboot-required",
    metavar="FILE",
    show_default=True,
    help="A reboot is required while this exists.",
)
@click.option("--sentinel-command", metavar="COMMAND", help="Instead: while this shell command exits with 0.")
@click.option(
    "--period",
    type=parse_duration,
    default="1m",
    metavar="DURATION",
    show_default=True,
    help="How often to look.",
)
@click.option(
    "--action",
    "actions",
    multiple=True,
    callback=_actions,
    metavar="NAME=COMMAND",
    help="A shell command that it may be asked to run. Repeatable; there is no default.",
)
@click.option(
    "--boot-id-file", type=Path, default="/proc/sys/kernel/random/boot_id", metavar="FILE", show_default=True
)
@click.option(
    "--kubeconfig", envvar="KUBECONFIG", metavar="FILE", help="Else ~/.kube/config, or the pod's account."
)
@click.option("--context", metavar="NAME", help="Context in the kubeconfig.")
@options.log_format
def agent(
    node: str,
    sentinel: Path,
    sentinel_command: str | None,
    period: float,
    actions: dict[str, str],
    boot_id_file: Path,
    kubeconfig: str | None,
    context: str | None,
    log_format: str,
) -> None:
    """On a node: report whether it needs a reboot, and run the actions that it is ordered to.

    \b
    Example: queueworker agent --node worker-1 --action "reboot=systemctl reboot"
    """
    from queueworker import logs
    from queueworker.agent.agent import Agent
    from queueworker.agent.host import Host
    from queueworker.kube.client import Kube

    if not re.fullmatch(DNS_SUBDOMAIN, node):
        raise click.UsageError(f'"{node}" is not a node\'s name; `kubectl get nodes` lists them.')
    if period < 0.01 or (sentinel_command is not None and not sentinel_command.strip()):
        raise click.UsageError("--period must be at least 10ms, and --sentinel-command must not be empty.")
    logs.configure(log_format)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    host = Host(sentinel, sentinel_command, boot_id_file)
    Agent(Kube(kubeconfig, context), node, host, actions, period).run()
