"""The picture that a page's address asks for."""

from collections import defaultdict
from collections.abc import Container

from flask import abort, g, request

from queueworker.dashboard.timeline.events import Night
from queueworker.dashboard.timeline.picture import Picture, in_lanes
from queueworker.dashboard.timeline.span import Span
from queueworker.kube.objects import NODES, labels_of, name_of

ZONE = "topology.kubernetes.io/zone"


def given_span(name: str) -> Span | None:
    """`span` is what a person has zoomed to, and `pin` what a page showed when it was opened."""
    try:
        return Span.parse(request.args[name]) if request.args.get(name) else None
    except ValueError as error:
        abort(400, str(error))


def draw(night: Night, span: Span, only: Container[str] | None = None) -> Picture:
    reporter, chosen = g.events.reporter, request.args.get("lane")
    picture = Picture(span, g.view.now.timestamp(), reporter.stages, list(reporter.bands(g.view, *span)))
    bars = [bar for bar in night.bars if bar.end >= span.start and bar.start <= span.end]
    lanes = in_lanes(bars if only is None else [bar for bar in bars if bar.node in only], _lanes())
    if chosen:
        picture.add_nodes(chosen, lanes.get(chosen, []))
    else:
        picture.add_lanes(lanes)
    return picture


def _lanes() -> dict[str, list[str]]:
    label, found = request.args.get("group", "").strip() or ZONE, defaultdict(list)
    for node in () if request.args.get("lanes") == "waves" else g.view.all(NODES):
        found[labels_of(node).get(label)].append(name_of(node))
    if found.keys() <= {None}:
        waves: dict[str, list[str]] = g.events.reporter.lanes(g.view)
        return waves
    word = "zone " if label == ZONE else f"{label}="
    named = {f"{word}{value}": found[value] for value in sorted(v for v in found if v is not None)}
    return named | ({f"no {word[:-1]}": found[None]} if None in found else {})
