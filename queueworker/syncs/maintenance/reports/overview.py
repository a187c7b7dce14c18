"""The whole fleet: rollouts, requests and budgets on the Nodes page, the metrics, and /api/v1/info."""

import time
from collections.abc import Iterable, Iterator
from functools import cache
from typing import ClassVar

from queueworker.contract import HALTED, Cache, Stall, View
from queueworker.contract.reporting import FleetReporter, Gauge
from queueworker.engine.process.context import Context
from queueworker.errors import QueueworkerError, UsageError
from queueworker.formats.words import Line
from queueworker.kube.objects import NODES, Obj, condition_of, dig, labels_of, name_of
from .. import forecast
from ..checks import skips
from ..checks.budgets import MaxMaintenance
from ..checks.expedites import expedites
from ..checks.node import HasLabel
from ..checks.requested import REQUESTS
from ..file.config import Config
from ..record import GROUP_BY_PROFILE, IN_MAINTENANCE, OPERATIONAL, REQUIRED, STATES, index, state_label_tag
from ..sync import MaintenanceSync
from . import members, rollout
from .summary import Summary

_FORECAST_LASTS = 120


class Overview(FleetReporter):
    sync: MaintenanceSync
    shades: ClassVar = {OPERATIONAL: "calm", REQUIRED: "due", IN_MAINTENANCE: "busy"}
    grouping_labels = (GROUP_BY_PROFILE,)
    document_path = "/api/v1/info"

    _forecast: Obj | None = None
    _foreseen_at: tuple[object, float] = (None, 0)  # How the fleet stood then, and the time.

    def prepare(self, context: Context) -> None:
        view = context.view()
        counts = [view.count(NODES, state_label_tag(name)) for name in (REQUIRED, IN_MAINTENANCE)]
        gist = [counts, view.ids(NODES, index.HOLDER), list(view.pauses.all), view.count(skips.EXCEPTIONS)]
        is_stale = gist != self._foreseen_at[0] or time.monotonic() > self._foreseen_at[1] + _FORECAST_LASTS
        if any(counts) and is_stale:
            self._foreseen_at = gist, time.monotonic()
            self._forecast = forecast.share(context, forecast.forecast(context.settings, self.sync, view))

    def overview(self, view: View) -> Iterator[Line]:
        if not (config := self.sync.config(view)).profiles:
            return
        for summary in _summaries(config, view):
            yield from rollout.profile_lines(summary.report(self._forecast), most=None)
        yield from _requests(view)
        yield from _budgets(config, view)

    def reminders(self, view: View) -> Iterator[str]:
        if off := self.sync.settings.guards_off:
            yield f"these guards are off (maintenance.guardsOff): {', '.join(off)}"
        yield from map(str, skips.standing(view.all(skips.EXCEPTIONS), view.now))
        yield from map(str, expedites(view))

    def marks(self, view: View) -> dict[str, list[str]]:
        holders = view.ids(NODES, index.HOLDER)
        found = {name: sorted({*view.ids(NODES, state_label_tag(name))} - {*holders}) for name in STATES}
        try:
            summaries = _summaries(self.sync.config(view), view)
        except UsageError:
            summaries = []
        overdue = sorted({name for summary in summaries for name in summary.overdue})
        return found | {IN_MAINTENANCE: holders, "overdue": overdue}

    def gauges(self, cache: Cache, stalls: list[Stall]) -> Iterator[Gauge]:
        for name in STATES:
            count = cache.count(NODES, state_label_tag(name))
            yield Gauge("queueworker_nodes", "Nodes by maintenance state", {"state": name}, count)
        causes = [stall.cause for stall in stalls]
        yield Gauge("queueworker_rollout_halted", "1 while a rollout halts itself", {}, HALTED in causes)
        yield Gauge("queueworker_stuck_drains", "Drains past their timeout", {}, causes.count("drain"))

    def document(self, cache: Cache, details: Iterable[Obj]) -> object:
        """This is as sapcc/maintenance-controller serves it, down to the null before the first pass."""
        passes = {each["node"]: each for each in details}
        names = sorted(cache.ids(NODES)) if passes else []
        return [passes.get(name) or {"node": name, "labels": {}, "profiles": []} for name in names] or None


def _requests(view: View) -> Iterator[Line]:
    if requests := view.all(REQUESTS):
        yield Line(0, "Requests", "title")
        for request in sorted(requests, key=name_of):
            spec, ready = request["spec"], condition_of(request, "Ready")
            text = f"{spec.get('requestor', 'Someone')} asks for {spec.get('reason', 'no given reason')}"
            yield Line(0, f"{text}. {dig(ready, 'message') or 'No answer yet'}:", nodes=(spec["nodeName"],))


def _budgets(config: Config, view: View) -> Iterator[Line]:
    yield Line(0, "Budgets", "title")
    fleet = {
        profile: [member.node for member in each if profile in config.profiles_of(member.node)]
        for profile, each in members.by_profile(view, config).items()
    }
    for name, check in config.checks.items():
        users = [profile for profile in config.profiles if name in config.checks_in(profile, type(check))]
        nodes = {profile: fleet.get(profile, []) for profile in users}
        if isinstance(check, MaxMaintenance) and check.group_keys:
            nodes = {p: _subject_to(name, config, p, each) or each for p, each in nodes.items()}
        try:
            for usage in check.usage(view, nodes) if users else ():
                yield Line(0, f"{name} {usage.text}", "warn" if usage.is_full else "", tuple(usage.holders))
        except QueueworkerError as error:
            yield Line(0, f"{name} cannot be read: {error}", "bad")


def _subject_to(budget: str, config: Config, profile: str, nodes: list[Obj]) -> list[Obj]:
    """Leave out the nodes whose labels let them past this budget, as a worker in `!master || one_master`."""
    ways = [way.check for p, _, way in config.transitions() if p == profile and budget in way.check.names]
    labels = {name: c for way in ways for name in way.names if type(c := config.checks[name]) is HasLabel}
    if not labels:
        return nodes

    @cache
    def matters(*results: bool) -> bool:
        known = dict(zip(labels, results, strict=True))
        cases = ((way, {name: name not in way.negated for name in way.names} | known) for way in ways)
        return any(w.holds(rest | {budget: True}) != w.holds(rest | {budget: False}) for w, rest in cases)

    return [node for node in nodes if matters(*(c.look_in(labels_of(node)).passed for c in labels.values()))]


def _summaries(config: Config, view: View) -> list[Summary]:
    fleet = sorted(members.by_profile(view, config).items())
    return view.once("summaries", lambda: [Summary(config, view, name, nodes) for name, nodes in fleet])
