"""The command that runs on each node."""

import os
import re
import signal
import sys
from pathlib import Path

import click

from queueworker.formats.selectors import DNS_SUBDOMAIN, LABEL_VALUE
from queueworker.formats.times import parse_duration
from queueworker.terminal import options


def _by_name(_context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    actions: dict[str, str] = {}
    for name, _, command in (each.partition("=") for each in given):
        if not (re.fullmatch(LABEL_VALUE, name) and command.strip()) or name in actions:
            raise click.BadParameter(f'write "{name}" once, as {option.metavar}.')
        actions[name] = command
    return actions


@click.command()
@click.option("--node", required=True, metavar="NAME", help="The name of this machine's Node.")
@click.option(
    "--host-bus",
    type=Path,
    metavar="PATH",
    help="The host's D-Bus socket. Commands then run as units of its systemd, and logind reboots.",
)
@click.option(
    "--state-dir",
    type=Path,
    default=lambda: Path.home() / ".local/state/queueworker" if os.geteuid() else "/var/lib/queueworker",
    metavar="FOLDER",
    show_default="/var/lib/queueworker for root",
    help="Where results wait for the next agent. The host must have it under the same path.",
)
@click.option(
    "--sentinel",
    type=Path,
    metavar="FILE",
    help="A reboot is required while this exists. By default, the system's own tools are asked.",
)
@click.option(
    "--sentinel-command",
    metavar="COMMAND",
    help="Instead: this shell command exits with 0 for yes, and 1 for no.",
)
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
    callback=_by_name,
    metavar="NAME=COMMAND",
    help="A shell command that it may be asked to run. Repeatable. With --host-bus, reboot is built in.",
)
@click.option(
    "--component",
    "components",
    multiple=True,
    callback=_by_name,
    metavar="NAME=PROGRAM",
    help="A program that is run with version, prepare V, apply V or verify. Repeatable.",
)
@click.option(
    "--boot-id-file", type=Path, default="/proc/sys/kernel/random/boot_id", metavar="FILE", show_default=True
)
@click.option(
    "--kubeconfig", envvar="KUBECONFIG", metavar="FILE", help="Else ~/.kube/config, or the pod's account."
)
@click.option("--context", metavar="NAME", help="Context in the kubeconfig.")
@click.option("--listen", type=options.Address(), help="Serve /healthz here.")
@options.log_format
def agent(
    node: str,
    host_bus: Path | None,
    state_dir: Path,
    sentinel: Path | None,
    sentinel_command: str | None,
    period: float,
    actions: dict[str, str],
    components: dict[str, str],
    boot_id_file: Path,
    kubeconfig: str | None,
    context: str | None,
    listen: options.HostPort | None,
    log_format: str,
) -> None:
    """On a node: report whether it needs a reboot, and run the actions that it is ordered to.

    \b
    Example: queueworker agent --node worker-1 --host-bus /run/dbus/system_bus_socket
    """
    from queueworker import logs
    from queueworker.agent.agent import Agent
    from queueworker.agent.components import Components
    from queueworker.agent.host import Host
    from queueworker.agent.shell import Shell
    from queueworker.agent.systemd import Systemd
    from queueworker.agent.upgrades import Upgrades
    from queueworker.kube.client import Kube
    from queueworker.serving import serve_probes

    if not re.fullmatch(DNS_SUBDOMAIN, node):
        raise click.UsageError(f'"{node}" is not a node\'s name; `kubectl get nodes` lists them.')
    if period < 0.01 or (sentinel_command is not None and not sentinel_command.strip()):
        raise click.UsageError("--period must be at least 10ms, and --sentinel-command must not be empty.")
    logs.configure(log_format)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    state = state_dir.absolute()
    shell = Systemd(host_bus, state) if host_bus else Shell()
    host = Host(
        shell, actions, sentinel, sentinel_command, boot_id_file, Components(shell, state, components)
    )
    upgrades = Upgrades(shell, state, node, host.components, host.reboot_check, host.reboot_command)
    running = Agent(Kube(kubeconfig, context), node, host, upgrades, period)
    if listen:
        serve_probes(*listen, {"/healthz": running.stuck})
    running.run()
