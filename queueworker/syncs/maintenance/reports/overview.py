"""Maintenance on the Nodes page: the rollouts, the requests and the budgets."""

from collections.abc import Iterator
from functools import cache

from queueworker.contract.optional import Line
from queueworker.contract.view import View
from queueworker.errors import QueueworkerError
from queueworker.kube.objects import NODES, Obj, condition_of, dig, labels_of, name_of
from queueworker.syncs.maintenance.checks.budgets import MaxMaintenance
from queueworker.syncs.maintenance.checks.node import HasLabel
from queueworker.syncs.maintenance.checks.requested import REQUESTS
from queueworker.syncs.maintenance.file.config import Config
from queueworker.syncs.maintenance.record import index, state
from queueworker.syncs.maintenance.record.node_record import state_label_tag
from queueworker.syncs.maintenance.reports import members
from queueworker.syncs.maintenance.reports import rollout as report


def lines(config: Config, view: View) -> Iterator[Line]:
    yield from report.lines(_rollout(config, view), most=None)
    if requests := view.all(REQUESTS):
        yield Line(0, "Requests", "title")
        for request in sorted(requests, key=name_of):
            spec, ready = request["spec"], condition_of(request, "Ready")
            text = f"{spec.get('requestor', 'Someone')} asks for {spec.get('reason', 'no given reason')}"
            yield Line(0, f"{text}. {dig(ready, 'message') or 'No answer yet'}:", nodes=(spec["nodeName"],))
    yield Line(0, "Budgets", "title")
    fleet = {
        profile: [member.node for member in each if profile in config.profiles_of(member.node)]
        for profile, each in members.by_profile(view, config.settings.default_profiles).items()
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
    """With `!master || one_master`, the scope that the workers would have is no limit to anyone."""
    ways = [way.check for p, _, way in config.transitions() if p == profile and budget in way.check.names]
    labels = {name: c for way in ways for name in way.names if type(c := config.checks[name]) is HasLabel}
    if not labels:
        return nodes

    @cache
    def matters(*results: bool) -> bool:
        known = dict(zip(labels, results, strict=True))
        cases = ((way, {name: name not in way.negated for name in way.names} | known) for way in ways)
        return any(
            way.holds(rest | {budget: True}) != way.holds(rest | {budget: False}) for way, rest in cases
        )

    return [node for node in nodes if matters(*(c.look_in(labels_of(node)).passed for c in labels.values()))]


def states(config: Config | None, view: View) -> dict[str, list[str]]:
    holders = view.ids(NODES, index.HOLDER)
    found = {name: sorted({*view.ids(NODES, state_label_tag(name))} - {*holders}) for name in state.STATES}
    profiles = _rollout(config, view)["profiles"] if config else []
    overdue = sorted({name for each in profiles for name in each["overdue"]})
    return found | {state.IN_MAINTENANCE: holders, "overdue": overdue}


def _rollout(config: Config, view: View) -> Obj:
    return view.once("rollout", lambda: report.rollout(config, view, with_pods=False))
