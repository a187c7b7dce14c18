"""The Nodes pages, and the syncs' documents for other programs."""

from collections import Counter, defaultdict
from functools import cache, partial
from html import escape

from flask import Blueprint, Response, g, jsonify, render_template, request
from markupsafe import Markup
from redis import RedisError

from queueworker.contract.reporting import FleetReporter
from queueworker.dashboard.background import prepared_on_demand
from queueworker.engine.process.context import Context
from queueworker.engine.store.last_runs import LastRuns
from queueworker.kube.objects import Obj
from queueworker.logs import describe
from queueworker.reports import fleet, journal, wording
from queueworker.reports.explain import UnknownNode, explain
from queueworker.reports.offline import offline_view

_ENTRIES = 50
_MOST_GROUPS = 100


def _cells(nodes: list[Obj], named: bool, shades: dict[str, str]) -> Markup:
    """A template's loop is slower, which shows with thousands of nodes."""
    words = cache(lambda *marks: (escape(" ".join(marks)), " ".join(shades.get(mark, "") for mark in marks)))
    texts = ((escape(node["name"]), *words(*node["marks"])) for node in nodes)
    cell = '<a class="cell {1} {2}" href="/nodes/{0}" title="{0}: {1}">{3}</a>'
    return Markup("\n".join(cell.format(name, marks, shade, name * named) for name, marks, shade in texts))


def pages(context: Context) -> Blueprint:
    blueprint = Blueprint("nodes", __name__)
    blueprint.add_app_template_filter(_cells, "cells")
    reporters, is_looked_at = context.catalog.fleet_reporters, prepared_on_demand(context)

    @blueprint.get("/nodes")
    def overview() -> str:
        wanted, state, label = (request.args.get(name, "").strip() for name in ("filter", "state", "group"))
        view, problem = offline_view(context), None
        is_looked_at()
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
            counts=dict(sorted(Counter(mark for node in nodes for mark in node["marks"]).items())),
            overviews=fleet.overviews(context, view),
            problem=problem,
            shades={mark: shade for each in reporters for mark, shade in each.shades.items()},
            labels=[
                "topology.kubernetes.io/zone",
                *(key for each in reporters for key in each.grouping_labels),
            ],
            given={"filter": wanted, "state": state, "group": label},
        )

    @blueprint.get("/nodes/<name>")
    def node(name: str) -> tuple[str, int]:
        limit = min(max(request.args.get("entries", _ENTRIES, int), 1), 100_000)
        view = offline_view(context)
        entries, left_out, notes = journal.recent(context, journal.Query(node=name), limit, live=False)
        past = [line for each in context.catalog.node_reporters for line in each.past(context, view, name)]
        try:
            report = explain(context, name, view)
            lines, absent = list(wording.explanation(report, context.catalog)), None
        except UnknownNode as error:
            lines, absent = [], str(error)
        timeline = {
            "entries": entries[::-1],
            "left_out": left_out,
            "notes": notes,
            "limit": limit,
            "past": past,
        }
        page = render_template(
            "node.html",
            name=name,
            lines=lines,
            absent=absent,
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
