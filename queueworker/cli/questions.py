"""Commands that answer why, what next, and who: explain, plan, journal."""

import json
from itertools import chain, groupby
from typing import Any

import click
from click import IntRange

from queueworker.formats.times import parse_duration
from queueworker.formats.words import sentence
from queueworker.reports import wording
from queueworker.reports.wording import Report
from queueworker.terminal import options
from queueworker.terminal.printing import line, lines, show

_ACTIONS = ("patch", "create", "delete", "claim", "evict", "force-delete", "notify")
_DEEDS = (
    "pause",
    "resume",
    "take",
    "release",
    "retry",
    "expedite",
    "expedite-ended",
    "skip",
    "skip-ended",
    "halt",
    "halt-ended",
)


@click.command()
@click.argument("node")
@options.output
@options.connected
def explain(context: "options.Context", node: str, output: str) -> None:
    """Say why a node is where it is, and what it waits for.

    \b
    Example: queueworker explain worker-1
    """
    from queueworker.reports.explain import explain_anyhow

    show(
        output,
        explain_anyhow(context, node),
        lambda report: lines(wording.explanation(report, context.catalog)),
    )


@click.command()
@options.output
@options.connected
def plan(context: "options.Context", output: str) -> None:
    """Show what one pass would write now. It only reads, and needs no Redis.

    \b
    Example: queueworker plan --settings settings.yaml
    """
    from queueworker.reports.plan import plan

    show(output, plan(context), _print_plan)


def _print_plan(report: Report) -> None:
    in_order = sorted(report["changes"], key=lambda change: change["object"])
    for name, changes in groupby(in_order, key=lambda change: change["object"]):
        line(name, bold=True)
        for change in changes:
            line(f"  {change['action']}, for {change['key']}: {change['cause']}")
            lines(wording.changes(change))
    for cause, changes in groupby(report["later"], key=lambda change: change["cause"]):
        line(f"Later, when {cause}:", bold=True)
        for change in changes:
            line(f"  {change['action']} {change['object']}")
    if report["laterLeftOut"]:
        line(f"What comes later is not shown for {len(report['laterLeftOut'])} more keys.")
    for problem in report["problems"]:
        line(f"! {problem['key']}: {problem['problem']}", "red")
    for warning in report["warnings"]:
        line(f"warning: {warning}", "yellow")
    for pause in report["pauses"]:
        line(f"! This plan ignores that {pause}", "yellow")
    count = len(report["changes"])
    line(f"{count or 'No'} {'change' if count == 1 else 'changes'}. Nothing was written.")


@click.command()
@click.argument("node", required=False)
@click.option("--sync", metavar="NAME", help="The first part of the key: a sync, node or person.")
@click.option("--action", type=click.Choice(_ACTIONS + _DEEDS))
@click.option("--failed", is_flag=True, help="Only what failed or was blocked.")
@click.option("--since", type=parse_duration, metavar="DURATION", help="Like 15m.")
@click.option("-n", "--limit", type=IntRange(0), default=50, show_default=True, help="The last this many.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing; as JSON, one entry per line.")
@options.output
@options.connected
def journal(context: "options.Context", limit: int, follow: bool, output: str, **filters: Any) -> None:
    """List what was written, evicted and sent, what people did, and why.

    \b
    Example: queueworker journal worker-1 --since 1h
    """
    from queueworker.contract import PERSON
    from queueworker.errors import check_known, did_you_mean
    from queueworker.kube.objects import NODES
    from queueworker.reports import journal

    query = journal.Query(**filters)
    if query.sync not in (None, "node", PERSON):
        check_known("sync", query.sync, [*(sync.name for sync in context.catalog.all), PERSON])
    entries, left_out, notes = journal.recent(context, query, limit)
    if left_out and not follow:
        notes.append(f"{left_out} earlier entries are left out; -n {limit + left_out} lists them all")
    if context.without_redis:
        notes.append(f"the last few seconds may be missing: {context.without_redis}")
    for note in notes:
        line(f"! {sentence(note)}", "yellow", err=output == "json")
    if follow:
        for entry in chain(entries, journal.follow(context, query, entries)):
            click.echo(json.dumps(entry)) if output == "json" else _print_entries([entry], context)
    show(output, entries, lambda found: _print_entries(found, context))
    if not entries and output == "text":
        fleet = [] if context.without_redis else context.snapshots.ids(NODES)
        suggestion = did_you_mean(query.node, fleet) if query.node and query.node not in fleet else ""
        line(f"No entries{suggestion}.")


def _print_entries(entries: list[Report], context: "options.Context") -> None:
    for entry in entries:
        colour = None if entry["result"] in ("ok", "dry-run") else "red"
        line(f"{entry['time']}  {wording.entry_words(entry, context.catalog)}", colour)
