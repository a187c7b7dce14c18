"""Past visits, for the morning after and for an auditor."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from operator import itemgetter

from queueworker.contract import View, moment
from queueworker.contract.records import by_id
from queueworker.engine.process.context import Context
from queueworker.formats.times import format_duration, timestamp
from queueworker.formats.words import Line, sentence
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import NODES, Obj
from queueworker.reports.journal import deeds
from queueworker.reports.wording import deed_words
from ..record import history, visits_on

GOING_ON = "still in maintenance"
_VERSIONS = {"kernel": "kernel", "osImage": "os_image", "kubelet": "kubelet", "containerRuntime": "runtime"}
_STOPS = ("pause", "resume", "halt", "halt-ended", "skip", "expedite")
_LISTED = 20


def past(context: Context, view: View, since: float, profile: str | None = None) -> Obj:
    """Give the `visits` that reach into that time, the pauses and halts in it, and what may be missing."""
    start = moment(view.now - timedelta(seconds=since))
    try:
        visits, missing = read(context, view, start, view.all(NODES))
        stops = deeds(context, start)
    except KubeError as error:
        visits, missing = (
            _shown([], view, start, view.all(NODES)),
            [f"only the Nodes' own visits are listed: {error}"],
        )
        stops = None
    return {
        "since": start,
        "visits": [visit for visit in visits if profile in (None, visit["profile"])],
        "stops": [deed for deed in stops.rows if deed["action"] in _STOPS] if stops else [],
        "missing": list(dict.fromkeys(missing + (stops.problems if stops else []))),
    }


def read(
    context: Context, view: View, start: str, nodes: Iterable[Obj], only: str = "", until: str = "~"
) -> tuple[list[Obj], list[str]]:
    """`only` names the one node that is wanted."""
    stored = context.library.read(history.BOOK, start, only, until)
    visits = _shown([row for row in stored.rows if only in ("", row.get("node"))], view, start, nodes)
    visits = [visit for visit in visits if visit["admitted"] <= until]
    missing = stored.problems + cut_short(context, stored.reach, start)
    if any(visit["cause"] is None for visit in visits):
        missing.append(
            "visits from before the history began have few details, and are only each Node's last five"
        )
    return visits, missing


def cut_short(context: Context, reach: str, start: str) -> list[str]:
    kept = f"history.keep is {format_duration(context.settings.history.keep, with_days=True)}"
    text = f"the list is cut short: visits from before {reach[:19]}Z are not kept ({kept})"
    return [text] if start and reach > start else []


def _shown(stored: list[Obj], view: View, start: str, nodes: Iterable[Obj]) -> list[Obj]:
    """The Nodes have the latest, which may not be saved yet."""
    on_nodes = by_id(history.row_of(node, visit) for node in nodes for visit in visits_on(node))
    rows = sorted(by_id([*stored, *on_nodes.values()]).values(), key=itemgetter("time"))
    rows = [row for row in rows if row.get("until", start) >= start]
    return [_in_full(row, view.now, is_on_a_node=row["id"] in on_nodes) for row in rows]


def _in_full(row: Obj, now: datetime, *, is_on_a_node: bool) -> Obj:
    admitted = datetime.fromisoformat(row["time"])
    if "ended" not in row and not is_on_a_node:
        row = row | history.ending_without_a_node(row)
    end = datetime.fromisoformat(row["until"]) if "until" in row else now if is_on_a_node else None
    return {
        "node": row["node"],
        "profile": row["profile"],
        "admitted": timestamp(admitted),
        "left": timestamp(end) if end and "until" in row else None,
        "waitedSeconds": row["waited"],
        "drainedSeconds": row.get("drained"),
        "outSeconds": end and (end - admitted).total_seconds(),
        "ended": row.get("ended", GOING_ON),
        **{name: row.get(name) for name in ("endCause", "cause", "askedBy")},
        "phases": {
            name: timestamp(admitted + timedelta(seconds=at)) for name, at in row.get("phases", {}).items()
        },
        **{name: row.get(name, {}) for name in ("before", "after")},
        "evicted": max(row.get("evicted", 0), len(row.get("pods", ()))),
        "pods": row.get("pods", []),
        "actions": [{"failure": None, "output": ""} | each for each in row.get("actions", ())],
    }


def trouble_with(visit: Obj) -> str | None:
    failures = [
        f"{each['action']} failed: {each['failure']}" for each in visit["actions"] if each.get("failure")
    ]
    if visit["ended"] in ("done", GOING_ON):
        return f"{visit['ended']}, after {failures[-1]}" if failures else None
    return f"{visit['ended']}: {visit.get('endCause') or ''}".removesuffix(": ")


def summary_lines(report: Obj) -> Iterator[Line]:
    visits, stops = report["visits"], report["stops"]
    troubled = [(visit, trouble) for visit in visits if (trouble := trouble_with(visit))]
    since = f"since {report['since'][:19]}Z"
    is_bad = troubled or any(deed["action"] != "expedite" for deed in stops)
    yield Line(0, f"What went wrong {since}" if is_bad else f"Nothing went wrong {since}", "title")
    for visit, trouble in sorted(troubled, key=lambda each: each[0]["ended"] == "interrupted")[:_LISTED]:
        yield Line(1, f"{visit['admitted']}  {visit['node']}: {trouble}", "bad")
        output = next((each["output"] for each in reversed(visit["actions"]) if each["failure"]), "")
        yield from (Line(2, f"| {text}") for text in output.splitlines()[-3:])
    yield from (Line(1, f"{deed['time'][:19]}Z  {deed_words(deed)}", "warn") for deed in stops[:_LISTED])
    if more := len(troubled[_LISTED:]) + len(stops[_LISTED:]):
        yield Line(1, f"and {more} more; -o json lists them")
    counts = Counter(visit["ended"] for visit in visits).most_common()
    yield Line(1, f"visits: {', '.join(f'{count} {ended}' for ended, count in counts) or 'none'}")
    yield from (Line(0, f"! {sentence(text)}", "warn") for text in report["missing"])


def visit_lines(visit: Obj) -> Iterator[Line]:
    """For a node's page."""
    trouble, asked = trouble_with(visit), f", asked by {visit['askedBy']}" if visit["askedBy"] else ""
    took = f", out for {format_duration(visit['outSeconds'])}" if visit["outSeconds"] else ""
    text = f"{visit['admitted']} {visit['profile']}: {trouble or visit['ended']}{took}"
    yield Line(1, text, "bad" if trouble and visit["ended"] != "interrupted" else "")
    yield from [Line(2, f"due: {visit['cause']}{asked}")] if visit["cause"] else []
    for name, version in visit["after"].items():
        if visit["before"].get(name, version) != version:
            yield Line(2, f"{name}: {visit['before'][name]} to {version}")
    yield from (
        [Line(2, f"evicted: {', '.join(visit['pods']) or visit['evicted']}")] if visit["evicted"] else []
    )
    for action in visit["actions"]:
        yield Line(2, f"{action['action']}: {action['failure'] or 'succeeded'}")
        yield from (Line(3, f"| {text}") for text in action["output"].splitlines()[-10:])


def columns(visit: Obj) -> Obj:
    """Give a visit as one row of a spreadsheet."""
    last = visit["actions"][-1] if visit["actions"] else {}
    return {
        **{name: visit.get(name) for name in ("node", "profile", "ended")},
        "end_cause": visit.get("endCause"),
        "cause": visit.get("cause"),
        "asked_by": visit.get("askedBy"),
        **{name: visit.get(name) for name in ("admitted", "left")},
        **{f"{name}_seconds": visit.get(f"{name}Seconds") for name in ("waited", "drained", "out")},
        "phases": ", ".join(f"{name} {at}" for name, at in visit["phases"].items()),
        **{
            f"{word}_{when}": visit[when].get(name)
            for name, word in _VERSIONS.items()
            for when in ("before", "after")
        },
        "pods_evicted": visit.get("evicted"),
        "pods": " ".join(visit["pods"]),
        "actions": ", ".join(
            f"{each['action']}: {each['failure'] or 'succeeded'}" for each in visit["actions"]
        ),
        "output": last.get("output"),
    }


HEADER = list(columns({"phases": {}, "before": {}, "after": {}, "pods": [], "actions": []}))
