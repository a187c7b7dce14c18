"""Commands about nodes in maintenance."""

import json
import time
from typing import Any

import click

from queueworker.formats.times import format_duration, parse_duration, timestamp, utcnow
from queueworker.formats.words import storable
from queueworker.terminal import options
from queueworker.terminal.printing import line, lines, show, table

PAUSE_OPTION = click.Option(["--profile"], metavar="NAME", help="Only this maintenance profile.")


@click.command()
@click.argument("node")
@options.output
@options.connected
def retry(context: "options.Context", node: str, output: str) -> None:
    """Order a node's failed action again. It needs no Redis.

    \b
    Example: queueworker retry worker-1
    """
    from .by_hand import retry

    trigger = retry(context.kube, node)
    show(output, {"node": node, "trigger": trigger}, lambda _: line(f"node/{node} will run {trigger} again"))


@click.command()
@click.argument("profile", required=False)
@click.option(
    "--since",
    type=parse_duration,
    metavar="DURATION",
    help="Also list the nodes maintained in this time, like 12h.",
)
@click.option("-w", "--watch", is_flag=True, help="Print again on a change; as JSON, one report per line.")
@options.output
@options.connected
def rollout(
    context: "options.Context", profile: str | None, since: float | None, watch: bool, output: str
) -> None:
    """Show how far maintenance has come, what holds it, and how long it will take.

    \b
    Example: queueworker rollout reboots --since 12h
    """
    from queueworker.reports.fleet import current_view
    from .reports.rollout import report
    from .sync import MaintenanceSync

    sync = next(sync for sync in context.catalog.all if isinstance(sync, MaintenanceSync))
    shown = None
    while True:
        sync.files.reload()
        found = report(sync.files.config, current_view(context, sync), profile, since)
        # The estimate and the details of a hold change with the clock, which is no news.
        gist = found["blocked"] + found["problems"]
        for each in found["profiles"]:
            gist.append(each | {"secondsLeft": None, "holds": [hold["check"] for hold in each["holds"]]})
        if watch and output == "json" and gist != shown:
            click.echo(json.dumps(found))
        elif gist != shown:
            show(output, found, lambda found: _print_rollout(found, watch))
        if not watch:
            return
        shown = gist
        time.sleep(2)


def _print_rollout(found: dict[str, Any], watch: bool) -> None:
    from .reports.rollout import in_words

    if watch:
        line(f"--- {timestamp(utcnow())}")
    lines(in_words(found))
    if not found["profiles"]:
        line("No nodes.")
    if "visits" in found:
        line()
        header = ["NODE", "PROFILE", "ADMITTED", "WAITED", "DRAINED IN", "OUT FOR", "ENDED"]
        table(header, map(_visit_cells, found["visits"]))


def _visit_cells(visit: dict[str, Any]) -> list[object]:
    times = (visit[f"{part}Seconds"] for part in ("waited", "drained", "out"))
    durations = (seconds and format_duration(seconds) for seconds in times)
    return [visit["node"], visit["profile"], visit["admitted"], *durations, visit["ended"]]


@click.command()
@click.argument("node")
@click.option(
    "--reason", type=storable, metavar="TEXT", required=True, help="Why, for whoever finds it taken."
)
@click.option(
    "--for",
    "duration",
    type=parse_duration,
    metavar="DURATION",
    help="Give it back after this long, counted from Ready.",
)
@click.option("--wait", is_flag=True, help="Show progress until the node is ready to be worked on.")
@options.output
@options.connected
def take(
    context: "options.Context", node: str, reason: str, duration: float | None, wait: bool, output: str
) -> None:
    """Ask for a node to be taken out, within the budgets. It needs no Redis.

    \b
    Example: queueworker take worker-1 --reason "disk swap" --for 2h --wait
    """
    from . import by_hand

    name, result = by_hand.take(context.kube, node, reason, duration)
    if output == "text":
        line(f"maintenancerequest/{name} {result}")
    for message in by_hand.progress(context.kube, name) if wait else ():
        click.echo(" ".join(message.split()), err=output == "json")
    show(output, {"request": name, "result": result}, lambda _: None)


@click.command()
@click.argument("node")
@options.output
@options.connected
def release(context: "options.Context", node: str, output: str) -> None:
    """Withdraw your request for a node. It returns when the last one is gone.

    \b
    Example: queueworker release worker-1
    """
    from . import by_hand

    def as_text(done: dict[str, Any]) -> None:
        line(f"maintenancerequest/{done['released']} deleted")
        for other in done["others"]:
            line(f"node/{node} is still requested: {other}", "yellow")

    show(output, by_hand.release(context.kube, node), as_text)
