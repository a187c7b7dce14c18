"""How long the rest of a rollout will take, from the visits so far, the budgets and the windows."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from math import ceil

from queueworker.kube.objects import Obj
from ..checks.budgets import AnyLabel, MaxMaintenance, Stagger
from ..checks.clock import DAY, TimeWindow
from ..file.config import Config, Transition
from ..plugin.fields import limit_for
from ..record import IN_MAINTENANCE
from .members import Member

_FARTHEST = 400 * DAY


def seconds_for(
    nodes: list[Member], fleet: list[Member], budgets: Mapping[str, object], visit: float, now: datetime
) -> float:
    """Give the time that one wave takes. The tightest group of the tightest budget sets it."""
    inside = [m for m in nodes if m.entry.current == IN_MAINTENANCE]
    used = min(((now - m.entry.since).total_seconds() for m in inside), default=0)
    times = [visit * ceil(count / limit) for count, limit in _queues(nodes, fleet, budgets)]
    staggers = [check for check in budgets.values() if isinstance(check, Stagger)]
    times += [(ceil(len(nodes) / check.parallel) - 1) * check.duration + visit for check in staggers]
    return max([visit, *times]) - min(used, visit)


def _queues(
    nodes: list[Member], fleet: list[Member], budgets: Mapping[str, object]
) -> Iterator[tuple[int, int]]:
    """Give how many nodes share each limit."""
    for check in budgets.values():
        if isinstance(check, AnyLabel):
            yield len(nodes), 1
        elif isinstance(check, MaxMaintenance):
            sizes, due = (Counter(str(check.group_of(m.node)) for m in each) for each in (fleet, nodes))
            sizes["{}"] = len(fleet)
            yield from ((count, limit_for(check.max, sizes[group])) for group, count in due.items())


def binding(config: Config, way: Transition, results: Obj) -> dict[str, object]:
    """Give the budgets that can keep a node out. `results` are those of the checks that tell nodes apart."""
    favourable = {name: name not in way.check.negated for name in way.check.names} | results
    return {
        name: config.checks[name]
        for name in way.check.names
        if config.checks[name].is_budget and not way.check.holds(favourable | {name: not favourable[name]})
    }


def within_windows(seconds: float, windows: list[TimeWindow], now: datetime) -> float | None:
    """Give the time until that many seconds have passed with every window open."""
    passed = 0.0
    while passed < _FARTHEST:
        verdicts = [window.at(now + timedelta(seconds=passed)) for window in windows]
        span = min((DAY if v.changes_in is None else v.changes_in + 1 for v in verdicts), default=seconds)
        if all(verdict.passed for verdict in verdicts):
            if span >= seconds:
                return passed + seconds
            seconds -= span
        passed += span
    return None
