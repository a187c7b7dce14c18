"""Commands about nodes in maintenance."""

import json
import time
from functools import cache, partial
from pathlib import Path
from typing import Any

import click

from queueworker.formats.times import format_duration, parse_duration, timestamp, utcnow
from queueworker.formats.words import Line, counted, storable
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
    from queueworker.kube.objects import NODES
    from queueworker.kube.scheduling import is_cordoned
    from . import exceptions
    from .settings import NAME

    if end == (duration is not None) or not (end or reason.strip()):
        raise click.UsageError('Pass --for and --reason, like --for 3d --reason "dead disk", or else --end.')
    if duration is None:
        exceptions.end_skip(context, node, reason)
        show(output, {"node": node, "until": None}, lambda _: line(f"node/{node} is no longer skipped"))
        if is_cordoned(context.kube.get(NODES, node) or {}):
            remedy = f"`kubectl uncordon {node}` ends that"
            line(f"queueworker: warning: it is cordoned, and so uses up budgets; {remedy}", err=True)
        return
    done = exceptions.skip(context, node, reason, duration)
    show(output, {"node": node, "until": timestamp(done.until)}, lambda _: line(f"node/{done}"))
    if pause := context.pause_switch.current().stopping(Key(NAME, node)):
        line(f"queueworker: warning: it keeps any place that it holds while {pause}", err=True)


@click.command()
@click.argument("nodes", nargs=-1, metavar="[NODE]...")
@click.option("-l", "--selector", help="Select the nodes by label instead.")
@click.option("--for", "duration", type=parse_duration, metavar="DURATION", help="How long, like 4h.")
@click.option("--end", is_flag=True, help="End it now. With no nodes, end every one.")
@options.reason
@options.output
@options.changing
def expedite(
    context: "options.Context",
    nodes: options.Names,
    selector: str | None,
    duration: float | None,
    end: bool,
    reason: str,
    output: str,
) -> None:
    """Let nodes go now and first, past windows, freezes and waves. Budgets, guards, alerts and pauses hold.

    \b
    Example: queueworker expedite -l pool=web --for 4h --reason CVE-2026-1234
    """
    from . import exceptions

    if end == (duration is not None) or not (end or reason.strip()):
        raise click.UsageError('Pass --for and --reason, like --for 4h --reason "a CVE", or else --end.')
    if (nodes and selector is not None) or not (end or nodes or selector is not None):
        raise click.UsageError("Name the nodes, or select them with -l SELECTOR, but not both.")
    if duration is None:
        ended = list(map(str, exceptions.end_expedite(context, nodes, selector, reason)))
        show(output, {"ended": ended}, lambda _: lines(Line(0, f"ended: {text}") for text in ended))
        return
    made, covered = exceptions.expedite(context, nodes, selector, reason, duration)
    texts = [
        *map(str, made),
        f"That is {counted(len(covered), 'node')}. Those that are due go first; see `queueworker forecast`.",
    ]
    show(
        output,
        {"nodes": covered, "until": timestamp(made[0].until)},
        lambda _: lines(Line(0, text) for text in texts),
    )


@click.command()
@click.argument("profile", required=False)
@click.option(
    "-f",
    "--filename",
    "files",
    type=Path,
    multiple=True,
    metavar="FILE",
    help="Try the policies in this file, as if they were applied.",
)
@click.option(
    "--at", metavar="TIME", help='Begin then, like 22:00 or "2026-12-15 22:00", in the policy\'s time zone.'
)
@click.option(
    "--assume",
    type=parse_duration,
    default="8m",
    show_default=True,
    metavar="DURATION",
    help="For each visit, where there has been none yet.",
)
@click.option("--all-due", is_flag=True, help="Take every node as needing a reboot.")
@options.output
@options.connected
def forecast(
    context: "options.Context",
    profile: str | None,
    files: tuple[Path, ...],
    at: str | None,
    assume: float,
    all_due: bool,
    output: str,
) -> None:
    """Play the coming nights on a copy of the cluster. It only reads, and needs nothing installed.

    \b
    Example: queueworker forecast -f policy.yaml --all-due
    """
    from queueworker.engine.process import in_force
    from .forecast import in_words, try_out

    if not 1 <= assume <= 30 * 86400:
        raise click.UsageError("--assume must be from 1s to 30d, like 8m.")
    in_force.lend(context, always=context.is_outside)
    show(
        output,
        try_out(context, profile, list(files), at, assume, all_due=all_due),
        lambda found: lines(in_words(found)),
    )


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
        # The time left and the details of a hold change with the clock, which is no news.
        gist = found["blocked"] + found["problems"] + found["skips"] + found["expedited"]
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
    from .forecast import forecast, of_one_profile, recent
    from .reports import rollout, visits
    from .sync import MaintenanceSync

    sync = MaintenanceSync.of(context.catalog.all)
    sync.files.reload()
    file, doubt = sync.file_for_a_report(view := current_view(context, [sync]))
    past = {} if since is None else visits.past(context, view, since, profile)
    foresee = cache(partial(recent, context, sync, view, file))
    # The history may know a profile that the file and the Nodes have forgotten.
    is_known, has_file = bool(past.get("visits")), sync.files.has_loaded or not doubt
    config = sync.config(view, file=file)
    found = rollout.report(config, view, profile, foresee, is_known=is_known, has_file=has_file)
    if context.settings.dry_run:
        foreseen = foresee() or forecast(context.settings, sync, view, file=file)
        found["forecast"] = of_one_profile(foreseen, profile) if profile else foreseen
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
