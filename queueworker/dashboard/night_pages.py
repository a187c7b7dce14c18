"""The plan for the coming nights, and each past night. A night lasts from noon to noon."""

from contextlib import suppress
from datetime import date, datetime, time, timedelta
from io import StringIO

from flask import Blueprint, Response, g, render_template, request
from werkzeug.exceptions import NotFound

from queueworker.dashboard.timeline.events import Night
from queueworker.dashboard.timeline.request import draw, given_span
from queueworker.dashboard.timeline.span import LONGEST, Span
from queueworker.engine.process.context import Context
from queueworker.terminal.printing import spreadsheet

_DAY = timedelta(days=1)
_YEARS = range(2002, 2286)  # A span has times of nine or ten digits.


def pages(context: Context) -> Blueprint:
    blueprint = Blueprint("nights", __name__)

    @blueprint.get("/plan")
    def plan() -> str:
        g.is_looked_at()
        now = g.view.now.timestamp()
        bars = g.events.between(g.view, now, now + 366 * 86400).bars
        coming = sorted((bar for bar in bars if bar.tense == "future"), key=lambda bar: (bar.start, bar.node))
        span = given_span("span") or Span.around(
            [(bar.start, bar.end) for bar in coming] or [(now, now + LONGEST / 8)]
        )
        picture, plans = (
            draw(Night(coming, [], []), span),
            list(g.events.reporter.plans(g.view, in_full=True)),
        )
        return render_template("plan.html", picture=picture, plans=plans, coming=coming)

    @blueprint.get("/nights")
    @blueprint.get("/nights/<text>")
    def night(text: str | None = None) -> str:
        text = request.args.get("day") or text
        day = _day(text) if text else _latest()
        whole, span = _whole(day), given_span("span")
        found = g.events.between(g.view, whole.start, min(whole.end, g.view.now.timestamp()))
        times = [(bar.start, bar.end) for bar in found.bars] + [(mark.at, mark.at) for mark in found.marks]
        inside = [(max(start, whole.start), min(end, whole.end)) for start, end in times]
        shown = g.events.between(g.view, *span) if span else found
        picture = draw(shown, span or given_span("pin") or (Span.around(inside) if inside else whole))
        days = {"day": day, "earlier": day - _DAY, "later": day + _DAY}
        return render_template("night.html", night=found, marks=shown.marks, picture=picture, **days)

    @blueprint.get("/nights/<text>/visits.csv")
    def table(text: str) -> Response:
        header, *rows = g.events.reporter.table(context, g.view, *_whole(day := _day(text)))
        spreadsheet(header, rows, file := StringIO())
        saved_as = {"Content-Disposition": f"attachment; filename=visits-{day}.csv"}
        return Response(file.getvalue(), mimetype="text/csv", headers=saved_as)

    return blueprint


def _latest() -> date:
    """Give the night that has begun last, unless nothing has happened in it yet."""
    day: date = (g.view.now.astimezone(g.zone) - _DAY / 2).date()
    found = g.events.between(g.view, _whole(day).start, g.view.now.timestamp())
    return day if found.bars else day - _DAY


def _day(text: str) -> date:
    with suppress(ValueError):
        if (day := date.fromisoformat(text)).year in _YEARS:
            return day
    raise NotFound(f'"{text}" is not a night. Write the day on which it began, like 2026-12-24.')


def _whole(day: date) -> Span:
    return Span(*(datetime.combine(each, time(12), g.zone).timestamp() for each in (day, day + _DAY)))
