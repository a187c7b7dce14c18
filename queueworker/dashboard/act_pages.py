"""Pause, resume and the syncs' own commands: what one would touch, and then the deed."""

import shlex
from typing import NamedTuple

from flask import Blueprint, abort, g, render_template, request

from queueworker.contract import EVERYTHING, scope_of
from queueworker.contract.timeline import Control, Target, TimelineReporter
from queueworker.controls import pausing
from queueworker.engine.process.context import Context
from queueworker.errors import QueueworkerError, UsageError, check_known
from queueworker.formats.selectors import Selector
from queueworker.formats.times import parse_duration
from queueworker.formats.words import storable
from queueworker.kube.objects import NODES, labels_of, name_of

_PAUSES = (
    Control(
        "pause",
        "Nothing more is begun, and orders that have not started are withdrawn. Nodes stay as they are.",
        lambda context, target, reason, _: pausing.pause(context, _choice(target), reason),
    ),
    Control(
        "resume",
        "Work goes on at once, unless another pause holds it.",
        lambda context, target, reason, _: pausing.resume(context, _choice(target), reason),
    ),
)


class Offer(NamedTuple):
    control: Control
    target: Target

    @property
    def command(self) -> str:
        node, selector, _ = self.target
        choice = _choice(self.target) if self.control in _PAUSES else None
        words = (
            [f"--{choice[0]}", choice[1]] if choice else ["-l", selector] if selector else [node] * bool(node)
        )
        lasts = ["--for", self.control.lasts] if self.control.lasts else []
        return shlex.join(["queueworker", self.control.name, *words, *lasts, "--reason", "TEXT"])


def pages(context: Context) -> Blueprint:
    blueprint = Blueprint("act", __name__)
    theirs = (each for each in context.catalog.fleet_reporters if isinstance(each, TimelineReporter))
    controls = {
        each.name: each for each in (*_PAUSES, *(c for reporter in theirs for c in reporter.controls))
    }
    blueprint.add_app_template_global(lambda name, **target: Offer(controls[name], Target(**target)), "offer")

    @blueprint.route("/act/<name>", methods=["GET", "POST"])
    def form(name: str) -> tuple[str, int]:
        control = controls.get(name) or abort(404, f"There is no such action. Use {', '.join(controls)}.")
        offer = Offer(control, Target(*(request.args.get(field, "").strip() for field in Target._fields)))
        if request.method == "POST" and not g.may_act:
            abort(403, f"dashboard.actions is off, or this is a dry run, so run `{offer.command}` instead.")
        touched, problem, is_done = [], None, False
        try:
            touched = _touched(context, offer)
            if request.method == "POST":
                _carry_out(context, offer)
                is_done = True
        except (QueueworkerError, ValueError) as error:
            problem = str(error)
        page = render_template("act.html", it=offer, touched=touched, problem=problem, is_done=is_done)
        return page, 422 if problem else 200

    return blueprint


def _touched(context: Context, offer: Offer) -> list[str]:
    (_, selector, scope), is_a_pause = offer.target, offer.control in _PAUSES
    is_allowed = not (selector and not offer.control.takes_a_selector) and (is_a_pause or not scope)
    if not is_allowed or sum(map(bool, offer.target)) not in ((0, 1) if is_a_pause else (1,)):
        raise UsageError("name one node" + ", or a label selector" * offer.control.takes_a_selector)
    if selector:
        matches = Selector(selector).matches
        return sorted(name_of(each) for each in g.view.all(NODES) if matches(labels_of(each)))
    kind, name = _choice(offer.target) or ("sync", "")
    if scope and scope != EVERYTHING:
        check_known("kind of pause", scope.partition(".")[0], context.catalog.pause_kinds)
    return (
        [name]
        if kind == "node"
        else sorted(g.names if kind == "sync" else g.events.reporter.scopes(g.view).get(scope, ()))
    )


def _carry_out(context: Context, offer: Offer) -> None:
    if not (reason := storable(request.form.get("reason", "")).strip()[:500]):
        raise UsageError("give a reason, for whoever finds this later")
    seconds = parse_duration(request.form.get("for", "").strip()) if offer.control.lasts else 0
    choice = _choice(offer.target)
    scope = scope_of(*choice) if choice else EVERYTHING
    if offer.control.name == "resume" and scope not in context.pause_switch.current().all:
        raise UsageError("that is not paused, or no longer")
    # All share one password, so the name is only their own word.
    user = storable((request.authorization and request.authorization.username) or "")[:100]
    offer.control.run(context, offer.target, f'{reason} (on the dashboard, as "{user}")', seconds)


def _choice(target: Target) -> pausing.Choice:
    kind, _, name = target.scope.partition(".")
    return ("node", target.node) if target.node else (kind, name) if kind not in ("", EVERYTHING) else None
