"""Commands about nodes in maintenance."""

import json
import time
from typing import Any

import click

from queueworker.formats.times import format_duration, parse_duration, timestamp, utcnow
from queueworker.formats.words import storable
from queueworker.terminal import options
from queueworker.terminal.printing import line, lines, show, spreadsheet, table

PAUSE_OPTION = click.Option(["--profile"], metavar="NAME", help="Only this maintenance profile.")


@click.command()
@click.argument("node")
@options.reason
@options.output
@options.changing
def retry(context: "options.Context", node: str, reason: str, output: str) -> None:
    """Order a node's failed action again, or let a node go that was rebooted too often.

    \b
    Example: queueworker retry worker-1
    """
    from .by_hand import retry

    trigger, outlook = retry(context, node, reason)
    show(
        output,
        {"node": node, "trigger": trigger, "outlook": outlook},
        lambda _: line(f"node/{node} {outlook}"),
    )


@click.command()
@click.argument("node")
@click.option("--for", "duration", type=parse_duration, metavar="DURATION", help="How long, like 3d.")
@click.option("--end", is_flag=True, help="End the node's skip now.")
@options.reason
@options.output
@options.changing
def skip(
    context: "options.Context", node: str, duration: float | None, end: bool, reason: str, output: str
) -> None:
    """Take a node over. It gets no visit, and holds no wave, halt or budget. It needs no Redis.

    \b
    Example: queueworker skip worker-1 --for 3d --reason "dead disk"
    """
    from queueworker.contract import Key
    from . import by_hand
    from .settings import NAME

    if end == (duration is not None) or not (end or reason.strip()):
        raise click.UsageError('Pass --for and --reason, like --for 3d --reason "dead disk", or else --end.')
    if duration is None:
        by_hand.end_skip(context, node, reason)
        show(output, {"node": node, "until": None}, lambda _: line(f"node/{node} is no longer skipped"))
        return
    done = by_hand.skip(context, node, reason, duration)
    show(output, {"node": node, "until": timestamp(done.until)}, lambda _: line(f"node/{done}"))
    if pause := context.pause_switch.current().stopping(Key(NAME, node)):
        line(f"queueworker: warning: it keeps any place that it holds while {pause}", err=True)


@click.command()
@click.argument("profile", required=False)
@click.option(
    "--since",
    type=parse_duration,
    metavar="DURATION",
    help="Begin with what went wrong in this time, and list its visits. Like 12h or 30d.",
)
@click.option("-w", "--watch", is_flag=True, help="Print again on a change; as JSON, one report per line.")
@click.option(
    "-o",
    "--output",
    type=click.Choice(["text", "json", "csv"]),
    default="text",
    help="csv: a row for each visit.",
)
@options.connected
def rollout(
    context: "options.Context", profile: str | None, since: float | None, watch: bool, output: str
) -> None:
    """Show how far maintenance has come, what holds it, and how long it will take.

    \b
    Example: queueworker rollout reboots --since 12h
    """
    from queueworker.engine.process import in_force

    if since is not None and since <= 0:
        raise click.UsageError("--since must be more than 0, like 12h.")
    if output == "csv" and (watch or since is None):
        raise click.UsageError("-o csv lists past visits: pass --since, like 30d, and no --watch.")
    in_force.lend(context, always=context.is_outside)
    shown = None
    while True:
        found = _rollout(context, profile, since)
        # The estimate and the details of a hold change with the clock, which is no news.
        gist = found["blocked"] + found["problems"] + found["skips"]
        for each in found["profiles"]:
            gist.append(each | {"secondsLeft": None, "holds": [hold["check"] for hold in each["holds"]]})
        if output == "csv":
            _print_csv(found)
        elif watch and output == "json" and gist != shown:
            click.echo(json.dumps(found))
        elif gist != shown:
            show(output, found, lambda found: _print_rollout(found, watch))
        if not watch:
            return
        shown = gist
        time.sleep(2)


def _rollout(context: "options.Context", profile: str | None, since: float | None) -> dict[str, Any]:
    from queueworker.reports.fleet import current_view
    from .reports import rollout, visits
    from .sync import MaintenanceSync

    sync = next(sync for sync in context.catalog.all if isinstance(sync, MaintenanceSync))
    sync.files.reload()
    (config, doubt), view = sync.files.any_config(), current_view(context, [sync])
    past = {} if since is None else visits.past(context, view, since, profile)
    # The history may know a profile that the file and the Nodes have forgotten.
    found = rollout.report(
        config, view, profile, is_known=bool(past.get("visits")), has_file=sync.files.has_loaded
    )
    return found | past | {"problems": [*filter(None, [doubt]), *found["problems"]]}


def _print_csv(found: dict[str, Any]) -> None:
    from .reports import visits

    spreadsheet(visits.HEADER, (list(visits.columns(visit).values()) for visit in found["visits"]))
    for note in found["missing"]:
        line(f"queueworker: warning: {note}", err=True)


def _print_rollout(found: dict[str, Any], watch: bool) -> None:
    from .reports.rollout import in_words

    if watch:
        line(f"--- {timestamp(utcnow())}")
    lines(in_words(found))
    if not found["profiles"]:
        line("No nodes.")
    if found.get("visits"):
        line()
        header = ["NODE", "PROFILE", "ADMITTED", "WAITED", "DRAINED IN", "OUT FOR", "ENDED"]
        table(header, map(_visit_cells, found["visits"]))


def _visit_cells(visit: dict[str, Any]) -> list[object]:
    times = (visit[f"{part}Seconds"] for part in ("waited", "drained", "out"))
    durations = (None if seconds is None else format_duration(seconds) for seconds in times)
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
@options.changing
def take(
    context: "options.Context", node: str, reason: str, duration: float | None, wait: bool, output: str
) -> None:
    """Ask for a node to be taken out, within the budgets. It needs no Redis.

    \b
    Example: queueworker take worker-1 --reason "disk swap" --for 2h --wait
    """
    from . import by_hand

    name, result = by_hand.take(context, node, reason, duration)
    if output == "text":
        line(f"maintenancerequest/{name} {result}")
    for message in by_hand.progress(context.kube, name) if wait else ():
        click.echo(" ".join(message.split()), err=output == "json")
    show(output, {"request": name, "result": result}, lambda _: None)


@click.command()
@click.argument("node")
@options.reason
@options.output
@options.changing
def release(context: "options.Context", node: str, reason: str, output: str) -> None:
    """Withdraw your request for a node. It returns when the last one is gone.

    \b
    Example: queueworker release worker-1
    """
    from . import by_hand

    def as_text(done: dict[str, Any]) -> None:
        line(f"maintenancerequest/{done['released']} deleted")
        for other in done["others"]:
            line(f"node/{node} is still requested: {other}", "yellow")

    show(output, by_hand.release(context, node, reason), as_text)
