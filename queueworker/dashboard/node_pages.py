"""The Nodes pages, and upstream's /api/v1/info."""

from collections import Counter

from flask import Blueprint, Response, abort, jsonify, render_template, request
from redis import RedisError

from queueworker.kube.failures import KubeError
from queueworker.queue.outcomes import describe
from queueworker.reports import fleet, journal, wording
from queueworker.reports.explain import UnknownNode, explain
from queueworker.reports.status import status
from queueworker.role.context import Context
from queueworker.syncs.maintenance.state import STATES


def pages(context: Context) -> Blueprint:
    blueprint = Blueprint("nodes", __name__)

    @blueprint.get("/nodes")
    def overview() -> str:
        if sync := context.catalog.maintenance:
            sync.reload_if_loaded()
        wanted, state = request.args.get("filter", ""), request.args.get("state", "")
        nodes = fleet.nodes(context, wanted)
        counts = Counter(node["state"] for node in nodes)
        counts["failing"] = sum(node["failing"] for node in nodes)
        try:
            budgets = list(fleet.budgets(context))
        except KubeError as error:
            budgets = [{"name": "unknown", "info": {"error": str(error)}}]
        return render_template(
            "nodes.html",
            nodes=[node for node in nodes if state in ("", node["state"], node["failing"] and "failing")],
            counts={name: counts[name] for name in (*STATES, fleet.UNMANAGED, "failing") if counts[name]},
            masters=fleet.masters(context.view()),
            budgets=budgets,
            status=status(context),
            wanted=wanted,
            state=state,
        )

    @blueprint.get("/nodes/<name>")
    def node(name: str) -> str:
        if sync := context.catalog.maintenance:
            sync.reload_if_loaded()
        try:
            lines = list(wording.explanation(explain(context, name)))
        except UnknownNode as error:
            abort(404, str(error))
        entries = journal.recent(context.redis, journal.Query(node=name), 50)[::-1]
        return render_template("node.html", name=name, lines=lines, entries=entries, changes=wording.changes)

    @blueprint.get("/api/v1/info")
    def info() -> Response:
        try:
            return jsonify(fleet.latest_passes(context) or None)
        except RedisError as error:
            return jsonify({"error": describe(error)})  # with status 200, as upstream does

    @blueprint.app_context_processor
    def banner() -> dict[str, object]:
        return {"pauses": context.view().pauses.all.values(), "dry_run": context.settings.dry_run}

    return blueprint
