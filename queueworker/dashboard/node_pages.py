"""The Nodes pages, and upstream's /api/v1/info."""

from collections import Counter, defaultdict
from functools import cache
from html import escape

from flask import Blueprint, Response, g, jsonify, render_template, request
from markupsafe import Markup
from redis import RedisError

from queueworker.engine.process.context import Context
from queueworker.engine.store.last_runs import LastRuns
from queueworker.kube.objects import NODES, Obj
from queueworker.logs import describe
from queueworker.reports import fleet, journal, wording
from queueworker.reports.explain import UnknownNode, explain
from queueworker.reports.offline import offline_view

_ENTRIES = 50
_MOST_GROUPS = 100


def _cells(nodes: list[Obj], named: bool) -> Markup:
    """A template's loop is slower, which shows with thousands of nodes."""
    classes = cache(escape)
    texts = ((escape(node["name"]), classes(" ".join(node["marks"]))) for node in nodes)
    return Markup(
        "\n".join(
            f'<a class="cell {marks}" href="/nodes/{name}" title="{name}: {marks}">{name * named}</a>'
            for name, marks in texts
        )
    )


def pages(context: Context) -> Blueprint:
    blueprint = Blueprint("nodes", __name__)
    blueprint.add_app_template_filter(_cells, "cells")

    @blueprint.get("/nodes")
    def overview() -> str:
        wanted, state, label = (request.args.get(name, "").strip() for name in ("filter", "state", "group"))
        view, problem = offline_view(context), None
        try:
            nodes = fleet.nodes(context, view, g.queues.values(), wanted)
        except ValueError as error:
            nodes, problem = [], str(error)
        shown = [node for node in nodes if not state or state in node["marks"]]
        groups = defaultdict(list)
        for node in shown:
            groups[
                label and (f"{label}={node['labels'][label]}" if label in node["labels"] else f"no {label}")
            ].append(node)
        if len(groups) > _MOST_GROUPS:
            groups, problem = (
                defaultdict(list, {"": shown}),
                f"{label} makes more than {_MOST_GROUPS} groups, so they are not grouped.",
            )
        return render_template(
            "nodes.html",
            groups=dict(sorted(groups.items())),
            shown=len(shown),
            counts=dict(sorted(Counter(mark for node in nodes for mark in node["marks"]).items())),
            overviews=fleet.overviews(context, view),
            problem=problem,
            given={"filter": wanted, "state": state, "group": label},
        )

    @blueprint.get("/nodes/<name>")
    def node(name: str) -> tuple[str, int]:
        limit = min(max(request.args.get("entries", _ENTRIES, int), 1), 100_000)
        entries = journal.recent(context.redis, journal.Query(node=name), limit + 1)[::-1]
        try:
            lines, absent = (
                list(wording.explanation(explain(context, name, offline_view(context)), context.catalog)),
                None,
            )
        except UnknownNode as error:
            lines, absent = [], str(error)
        page = render_template(
            "node.html", name=name, lines=lines, absent=absent, entries=entries, limit=limit, wording=wording
        )
        return page, 404 if absent and not entries else 200

    @blueprint.get("/api/v1/info")
    def info() -> Response:
        try:
            passes = {
                run.details["node"]: run.details
                for run in LastRuns(context.redis).of_sync("maintenance")
                if run.details
            }
            names = sorted(context.snapshots.ids(NODES)) if passes else []
            return jsonify(
                [passes.get(name) or {"node": name, "labels": {}, "profiles": []} for name in names] or None
            )
        except RedisError as error:
            return jsonify({"error": describe(error)})  # The status is 200, because upstream's is.

    return blueprint
