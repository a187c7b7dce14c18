"""The whole fleet: rollouts, requests and budgets on the Nodes page, the metrics, and /api/v1/info."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import ClassVar

from queueworker.contract import HALTED, Cache, Stall, View
from queueworker.contract.reporting import FleetReporter, Gauge
from queueworker.errors import QueueworkerError, UsageError
from queueworker.formats.words import Line, counted
from queueworker.kube.objects import NODES, Obj, labels_of, name_of
from queueworker.kube.scheduling import is_cordoned
from .. import forecast
from ..checks import skips
from ..checks.budgets import MaxMaintenance
from ..checks.expedites import expedites
from ..checks.node import HasLabel
from ..checks.requested import REQUESTS, seconds_left
from ..file.config import Config
from ..record import GROUP_BY_PROFILE, OPERATIONAL, REQUIRED, STATES, index, state_label_tag
from ..sync import MaintenanceSync
from . import members, patching, rollout
from .explain import request_in_words
from .summary import summaries

_MOST_NAMED = 3


class Overview(FleetReporter):
    sync: MaintenanceSync
    looks: ClassVar = {
        "not due": "idle",
        "done": "done",
        "waiting": "due",
        "in maintenance": "busy",
        "taken by a request": "taken",
        "cordoned by hand": "held",
        "skipped": "held",
        "cannot tell": "held",
        "failed or overdue": "trouble",
    }
    grouping_labels = (GROUP_BY_PROFILE,)
    document_path = "/api/v1/info"

    def gist(self, view: View) -> Line:
        if down := view.ids(NODES, index.NOT_READY):
            names = ", ".join(down[:_MOST_NAMED]) + f" and {len(down) - _MOST_NAMED:,} more" * (
                len(down) > _MOST_NAMED
            )
            remedy = f"mend it, or {skips.how_to_skip(down[0])} takes it out of the budgets"
            return Line(
                0, f"outside any maintenance, {names} {'are' if down[1:] else 'is'} NotReady; {remedy}", "bad"
            )
        inside, waiting = view.count(NODES, index.HOLDER), view.count(NODES, state_label_tag(REQUIRED))
        found = forecast.latest(self.sync).found or {"visits": [], "blocked": [], "profiles": []}
        blocked = found["blocked"]
        waiting = waiting or (len(found["visits"]) + len(blocked)) * forecast.latest(self.sync).is_a_dry_run
        if not (inside or waiting):
            return Line(0, "no node waits")
        text = f"{inside:,} in maintenance, {waiting:,} waiting"
        if not blocked:
            return Line(0, text)
        first, policies = blocked[0], [each["profile"] for each in found["profiles"] if each["isPolicy"]]
        if first["profile"] in policies and not (inside or found["visits"] or view.pauses.all):
            remedy = f"mend that, or {skips.how_to_skip(first['node'])} leaves it out"
            return Line(
                0,
                f"no waiting node can go: {first['node']} is blocked, since {first['cause']}; {remedy}",
                "bad",
            )
        return Line(
            0, f"{text}; the forecast finds {counted(len(blocked), 'node')} blocked, such as {first['node']}"
        )

    def overview(self, view: View) -> Iterator[Line]:
        if (config := self.sync.config(view)).profiles:
            for summary in summaries(config, view):
                yield from rollout.profile_lines(summary.report(forecast.latest(self.sync).found), most=None)
            yield from _requests(view)
            yield from _budgets(config, view)
            yield from patching.pending((m for each in summaries(config, view) for m in each.waiting), view)
        yield from patching.versions(view)

    def reminders(self, view: View) -> Iterator[str]:
        if off := self.sync.settings.guards_off:
            yield f"these guards are off (maintenance.guardsOff): {', '.join(off)}"
        yield from map(str, skips.standing(view.all(skips.EXCEPTIONS), view.now))
        yield from map(str, expedites(view))

    def marks(self, view: View) -> dict[str, list[str]]:
        try:
            found = summaries(self.sync.config(view), view)
        except UsageError:
            found = []
        inside, skipped = set(view.ids(NODES, index.HOLDER)), set(view.ids(NODES, index.SKIPPED))
        waiting = set(view.ids(NODES, state_label_tag(REQUIRED))) - inside
        at_rest = set(view.ids(NODES, state_label_tag(OPERATIONAL))) - inside
        done, unknown = (
            {name for each in found for name in getattr(each, part)} for part in ("done", "unknown")
        )
        taken = inside & {
            each["spec"]["nodeName"] for each in view.all(REQUESTS) if seconds_left(each, view.now) > 0
        }
        cordoned = {name_of(node) for node in view.find(NODES, index.UNAVAILABLE) if is_cordoned(node)}
        overdue = {name for summary in found for name in summary.overdue} - skipped
        groups = (at_rest - done - unknown, at_rest & done, waiting, inside - taken, taken)
        others = (cordoned - inside, skipped, unknown, overdue)
        return {mark: list(names) for mark, names in zip(self.looks, (*groups, *others), strict=True)}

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
            yield Line(0, f"{request_in_words(request)}:", nodes=(request["spec"]["nodeName"],))


def _budgets(config: Config, view: View) -> Iterator[Line]:
    yield Line(0, "Budgets", "title")
    fleet = {
        profile: [member.node for member in each if member.has_the_profile]
        for profile, each in members.by_profile(view, config).items()
    }
    for name, check in config.checks.items():
        users = [profile for profile in config.profiles if name in config.checks_in(profile, type(check))]
        nodes = {profile: fleet.get(profile, []) for profile in users}
        if isinstance(check, MaxMaintenance) and check.group_keys:
            nodes = {p: _subject_to(name, config, p, each) or each for p, each in nodes.items()}
        try:
            for usage in check.usage(view, nodes) if users else ():
                yield Line(0, f"{name} {usage.text}", "", tuple(usage.holders))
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
