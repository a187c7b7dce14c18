"""Commands about the queues: status, jobs, requeue."""

import click

from queueworker.formats.times import format_duration
from queueworker.reports.wording import Report
from queueworker.terminal import options
from queueworker.terminal.options import Names
from queueworker.terminal.printing import line, show, table

_FAILING_SHOWN = 20
_STATES = ("failed", "lost", "running", "writing", "waiting", "delayed")


@click.command()
@options.output
@options.connected
def status(context: "options.Context", output: str) -> None:
    """Show who is running, what is waiting, and what is failing.

    \b
    Example: queueworker status -o json
    """
    from redis import RedisError

    from queueworker.engine.store.connection import OffLimits
    from queueworker.reports.status import status, status_from_the_cluster

    try:
        away = context.verify_if_reachable()
        report = status(context, None if away else context.pause_switch.current())
    except RedisError as error:  # The pauses matter most when the rest is down.
        show(output, status_from_the_cluster(context, error), _print_status)
        if isinstance(error, OffLimits):
            return
        raise
    show(output, report, _print_status)
    if away:
        raise away


def _print_status(report: Report) -> None:
    banners = [f"PAUSED: {pause['text']}" for pause in report["pauses"]]
    if report["dryRun"]:
        banners.append("DRY RUN: nothing is written")
    for banner in banners:
        line(banner, "yellow", bold=True)
    for problem in report["problems"]:
        line(f"! {problem}", "red")
    for warning in report["warnings"]:
        line(f"warning: {warning}", "yellow")
    if banners or report["problems"] or report["warnings"]:
        line()
    if report["roles"]:
        states = {True: "leading", False: "standing by", None: "running"}
        table(["ROLE", "STATE", "ID"], ([r["role"], states[r["leading"]], r["id"]] for r in report["roles"]))
        line()
    if not report["queues"]:
        line(f"Install: {report['install']}.")
        return
    columns = ("waiting", "running", "delayed", "failing")
    rows = [
        [name, *(queue[column] for column in columns), _time(queue["oldestWaitSeconds"] or None)]
        for name, queue in report["queues"].items()
    ]
    table(["QUEUE", *map(str.upper, columns), "OLDEST WAIT"], rows)
    if failing := report["failing"]:
        line()
        rows = [
            [f["key"], _time(f["seconds"]), f["attempts"], _time(f["retryInSeconds"]), f["error"]]
            for f in failing[:_FAILING_SHOWN]
        ]
        table(["FAILING KEY", "FOR", "ATTEMPTS", "NEXT IN", "ERROR"], rows)
        if len(failing) > _FAILING_SHOWN:
            line(f"and {len(failing) - _FAILING_SHOWN} more: `queueworker jobs --state failed` lists them")
    line()
    absent = [name for name, resource in report["resources"].items() if not resource["installed"]]
    line(
        f"Install: {report['install']}. Nodes: {report['nodes']}."
        + (f" Not installed: {', '.join(absent)}." if absent else "")
    )


@click.command()
@click.option("--state", type=click.Choice(_STATES), help="Only keys in this state.")
@options.output
@options.connected
def jobs(context: "options.Context", state: str | None, output: str) -> None:
    """List the keys that are running, waiting, delayed or failing.

    \b
    Example: queueworker jobs --state failed
    """
    from queueworker.reports.jobs import jobs

    rows = [row for row in jobs(context) if state in (None, row["state"], "error" in row and "failed")]
    show(output, rows, _print_jobs)


def _print_jobs(rows: list[Report]) -> None:
    if rows:
        table(["KEY", "STATE", "WAITED", "DUE IN", "JOB", "ERROR OR REASON"], map(_job_cells, rows))
    else:
        line("No keys.")


def _job_cells(row: Report) -> list[object]:
    waited, due = _time(row.get("waitedSeconds")), _time(row.get("dueInSeconds"))
    return [row["key"], row["state"], waited, due, row.get("job"), row.get("error") or row.get("reason")]


@click.command()
@click.argument("keys", nargs=-1, metavar="[KEY]...")
@click.option("--node", "nodes", multiple=True, metavar="NAME", help="Every key of this node.")
@click.option("--failed", is_flag=True, help="Every failing key.")
@click.option("--all", is_flag=True, help="Every key.")
@options.output
@options.changing
def requeue(
    context: "options.Context", keys: Names, nodes: Names, failed: bool, all: bool, output: str
) -> None:
    """Run keys again now, with their backoff reset.

    \b
    Example: queueworker requeue --failed
    """
    from queueworker.controls.requeue import requeue

    if not (keys or nodes or failed or all):
        raise click.UsageError("Name a KEY, or pass --node, --failed or --all.", click.get_current_context())
    context.verify()
    chosen = requeue(context, keys, nodes, failed=failed, all=all)
    summary = ", ".join(chosen) if 0 < len(chosen) <= 5 else f"{len(chosen)} keys"
    show(output, {"requeued": chosen}, lambda _: line(f"Requeued {summary}."))


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else format_duration(seconds)
