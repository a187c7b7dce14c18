"""The Nodes pages, and the syncs' documents for other programs."""

from collections import Counter, defaultdict
from functools import cache, partial
from html import escape

from flask import Blueprint, Response, g, jsonify, render_template, request
from markupsafe import Markup
from redis import RedisError

from queueworker.contract.reporting import FleetReporter
from queueworker.dashboard.timeline.events import DAY
from queueworker.dashboard.timeline.request import ZONE, draw, given_span
from queueworker.dashboard.timeline.span import at_present
from queueworker.engine.process.context import Context
from queueworker.engine.store.last_runs import LastRuns
from queueworker.formats.words import Line
from queueworker.kube.objects import Obj
from queueworker.logs import describe
from queueworker.reports import fleet, journal, wording
from queueworker.reports.explain import UnknownNode, explain

_ENTRIES = 50
_MOST_GROUPS = 100


def _cells(nodes: list[Obj], named: bool, looks: dict[str, str]) -> Markup:
    """A template's loop is slower, which shows with thousands of nodes."""
    words = cache(lambda *marks: (escape(", ".join(marks)), looks[marks[-1]]))
    texts = ((escape(node["name"]), *words(*node["marks"])) for node in nodes)
    cell = '<a class="cell {2}" href="./nodes/{0}" title="{0}: {1}">{3}</a>'
    return Markup("\n".join(cell.format(name, marks, look, name * named) for name, marks, look in texts))


def _timeline(only: set[str] | None) -> Obj:
    """The span stays as it was when the page was opened, until the present has left it."""
    now, span, pin = g.view.now.timestamp(), given_span("span"), given_span("pin")
    near = g.events.between(g.view, now - DAY, now + DAY)
    if not span:
        busy = [(bar.start, bar.end) for bar in near.bars] + [(mark.at, mark.at) for mark in near.marks]
        span = at_present([(max(start, now - DAY), min(end, now + DAY)) for start, end in busy], now)
        fits = pin and pin.start <= now < pin.end and pin.seconds / 3 <= span.seconds <= pin.seconds * 3
        span = pin if pin and fits else span
    shown = near if now - DAY <= span.start and span.end <= now + DAY else g.events.between(g.view, *span)
    plans = list(g.events.reporter.plans(g.view, in_full=False))
    return {"picture": draw(shown, span, only), "marks": shown.marks, "night": near, "plans": plans}


def _reason(context: Context, report: Obj) -> Line | None:
    """Give the gravest of what the syncs say about a node."""
    failures = (each["failure"] for each in (report["writes"], *report["syncs"]))
    found = [
        Line(0, f"a sync of it keeps failing: {failure['error']}", "bad") for failure in failures if failure
    ]
    found += [Line(0, sync["paused"], "warn") for sync in report["syncs"] if sync["paused"]]
    for reporter in context.catalog.node_reporters:
        own = (sync for sync in report["syncs"] if reporter.sync and sync["sync"] == reporter.sync.name)
        found += filter(None, map(reporter.reason, own))
    return min(found, key=lambda line: (line.tone != "bad", line.tone != "warn"), default=None)


def pages(context: Context) -> Blueprint:
    blueprint = Blueprint("nodes", __name__)
    blueprint.add_app_template_filter(_cells, "cells")
    reporters = context.catalog.fleet_reporters

    @blueprint.get("/nodes")
    def overview() -> str:
        wanted, state, label = (request.args.get(name, "").strip() for name in ("filter", "state", "group"))
        view, problem = g.view, None
        g.is_looked_at()
        try:
            nodes = fleet.nodes(context, view, g.queues.values(), wanted)
        except ValueError as error:
            nodes, problem = [], str(error)
        shown = [node for node in nodes if not state or state in node["marks"]]
        groups = defaultdict(list)
        for node in shown:
            group = f"{label}={node['labels'][label]}" if label in node["labels"] else f"no {label}"
            groups[label and group].append(node)
        if len(groups) > _MOST_GROUPS:
            groups = defaultdict(list, {"": shown})
            problem = f"{label} makes more than {_MOST_GROUPS} groups, so they are not grouped."
        return render_template(
            "nodes.html",
            groups=dict(sorted(groups.items())),
            shown=len(shown),
            counts=Counter(mark for node in nodes for mark in node["marks"]),
            overviews=fleet.overviews(context, view),
            problem=problem,
            looks=fleet.looks(context),
            labels=[ZONE, *(key for each in reporters for key in each.grouping_labels)],
            scopes=list(g.events.reporter.scopes(view)),
            given={"filter": wanted, "state": state, "group": label},
            **_timeline({node["name"] for node in shown} if wanted or state else None),
        )

    @blueprint.get("/nodes/<name>")
    def node(name: str) -> tuple[str, int]:
        limit = min(max(request.args.get("entries", _ENTRIES, int), 1), 100_000)
        view, reason = g.view, None
        entries, left_out, notes = journal.recent(context, journal.Query(node=name), limit, live=False)
        books = () if "earlier" in request.args else (sync.book for sync in context.catalog.all if sync.book)
        since = max((context.library.start_of_the_latest(book, name) for book in books), default="")
        told = (each.past(context, view, name, since) for each in context.catalog.node_reporters)
        past = [line for lines in told for line in lines]
        try:
            report = explain(context, name, view)
            lines, absent = list(wording.explanation(report, context.catalog)), None
            reason = _reason(context, report)
        except UnknownNode as error:
            lines, absent = [], str(error)
        timeline = {
            "entries": entries[::-1],
            "left_out": left_out,
            "notes": notes,
            "limit": limit,
            "past": past,
            "since": since,
        }
        page = render_template(
            "node.html",
            name=name,
            lines=lines,
            absent=absent,
            reason=reason,
            wording=wording,
            catalog=context.catalog,
            **timeline,
        )
        return page, 404 if absent and not (entries or past) else 200

    def document(reporter: FleetReporter) -> Response:
        try:
            runs = LastRuns(context.redis).of_sync(reporter.sync.name)
            return jsonify(reporter.document(context.snapshots, (run.details for run in runs if run.details)))
        except RedisError as error:
            return jsonify({"error": describe(error)})  # Its readers expect the status 200 even then.

    for reporter in (each for each in reporters if each.document_path):
        blueprint.add_url_rule(reporter.document_path, reporter.sync.name, partial(document, reporter))
    return blueprint
