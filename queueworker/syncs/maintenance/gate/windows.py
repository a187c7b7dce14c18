"""The guard that keeps an order within the window, and under the alerts, that admitted its node."""

from queueworker.formats.words import pairs
from ..checks.skips import how_to_skip
from ..holds import Awaited, Hold
from ..languages.expressions import Expression
from ..record import IN_MAINTENANCE, WayIn, parse_time
from ..triggers import Eviction
from .situation import Situation

WINDOW = "window"
_LOOK_EVERY = 15


def still_allowed(now: Situation) -> Hold | None:
    """The way in is judged again, with only those checks asked anew. One that fails keeps its answer."""
    if now.policy:
        return _after_its_pods(now, now.policy.own("window"))
    if not (way := _way_in(now)) or _may_run_on(now):
        return None
    checks = now.config.checks
    asked = {name: now.ask(name) for name in way.results if name in checks and checks[name].holds_orders}
    changed = {name: v for name, v in asked.items() if v.error is None and v.passed != way.results[name]}
    results = way.results | {name: verdict.passed for name, verdict in changed.items()}
    if not changed or (
        _holds(way.check, results) and not any(_holds(rival, results) for rival in way.rivals)
    ):
        return None
    name, verdict = next(iter(changed.items()))
    cause = f"{name} admitted the node, and is now {str(verdict.passed).lower()}: {pairs(verdict.info)}"
    remedy = f"the node stays as it is until that changes, or until {how_to_skip(now.name)}"
    soon = min(each.changes_in or _LOOK_EVERY for each in asked.values())
    return Hold(WINDOW, cause, checks[name].waits_for, remedy, changes_in=soon)


def _after_its_pods(now: Situation, window: str) -> Hold | None:
    """A policy hands a node back when its window closes, but not one that has waited for `waitForPods`.

    That would get new jobs. It stays cordoned, and nothing is done to it until the window opens again.
    """
    visit = now.record.visit_of(now.profile)
    if (
        not visit
        or visit.has_acted
        or now.is_a_request
        or now.record.standing.refusal
        or window not in now.config.checks
    ):
        return None
    if (verdict := now.ask(window)).passed:
        return None
    cause = f"it stays cordoned until its window opens, on {verdict.info.get('opens')}"
    return Hold(WINDOW, cause, Awaited.TIME, changes_in=verdict.changes_in)


def _may_run_on(now: Situation) -> bool:
    """A drain may run past its window, until its own timeout."""
    trigger = now.chain and now.config.triggers.get(now.chain.triggers[0])
    if not (now.chain and isinstance(trigger, Eviction)):
        return False
    return (now.view.now - parse_time(now.chain.started)).total_seconds() < trigger.eviction_timeout


def _way_in(now: Situation) -> WayIn | None:
    """Where the Node does not record it, the profile's first way in stands in, with every check in favour."""
    if (visit := now.record.visit_of(now.profile)) and visit.way_in:
        return visit.way_in
    ways = (
        way.check for p, _, way in now.config.transitions() if p == now.profile and way.next == IN_MAINTENANCE
    )
    check = next(ways, None) if now.entry.current == IN_MAINTENANCE else None
    return (
        WayIn(check=check.text, results={n: n not in check.negated for n in check.names}) if check else None
    )


def _holds(text: str, results: dict[str, bool]) -> bool:
    expression = Expression(text)
    return expression.holds(dict.fromkeys(expression.names, False) | results)
