"""The lines in which a node waits for its turn. Only the first of a line is woken."""

from collections.abc import Iterator

from queueworker.contract import Waiter, label_tag
from ..checks.expedites import expedite_of
from ..gate import Ruling, Situation
from ..policy.turns import NamedWaves, PolicyBudget
from ..record import IN_MAINTENANCE, REQUIRED, index, waves
from ..work import Intent, telling_of

_ERA = 1e10  # This is later than any time, in seconds.


def waiting_for_others(ruling: Ruling) -> Iterator[Intent]:
    """A node stands in line while a way onward is shut, or while a transition that stays keeps it there."""
    if ruling.now.policy:
        yield from _under_a_policy(ruling) if ruling.transition.next == IN_MAINTENANCE else ()
        return
    passes = ruling.passes()
    for name in ruling.lines if ruling.stays or not passes else ():
        yield from [_line_of(ruling, name)] if ruling.stays == passes else []
        yield from () if passes else _alarm_of(ruling, name)


def position(now: Situation) -> float:
    """Requests come first, and then expedited nodes.

    Under a policy the rest go by wave, then those that would be blocked last, then by who was visited
    longest ago, and then by name. So a forecast can tell the order.
    """
    if now.config.is_requested(now.step):
        return now.entry.since.timestamp() - 2 * _ERA
    since, record = now.entry.since.timestamp(), now.record
    if now.policy:
        since = max((visit.left.timestamp() for visit in record.visits if visit.left), default=0)
    if expedite_of(now.view, now.node):
        return since - _ERA
    for check in now.config.checks_in(now.profile, NamedWaves).values():
        wave = waves.count(check.texts) if record.has_given_up else waves.wave_of(now.node, check.texts)
        since += _ERA * (2 * wave + bool(record.standing.blocked))
    return since


def before_its_turn(ruling: Ruling) -> list[Waiter]:
    """Give the lines to stand in, if all else allows an admission but the node is not the first.

    Keys also run for other reasons than their turn, as after a pause. None of them may then push in.
    """
    if not (ruling.now.policy and ruling.transition.next == IN_MAINTENANCE):
        return []
    *_, of_all = own = _own_lines(ruling.now)
    return [] if ruling.now.view.is_first(ruling.now.key, of_all) else own


def _under_a_policy(ruling: Ruling) -> Iterator[Intent]:
    """A node keeps to the same lines whichever check is in its way, so a window that closes wakes nobody.

    It always stands in the line of its zone. While its zone has room, it stands in the policy's line too.
    """
    now, checks, negated = ruling.now, ruling.now.config.checks, ruling.transition.check.negated
    shared = (name for name in ruling.verdicts if checks[name].is_budget or checks[name].is_the_same_for_all)
    in_the_way = [name for name in shared if ruling.verdicts[name].passed == (name in negated)]
    if not in_the_way or not ruling.passes(in_the_way):
        return
    *of_its_zone, of_all = _own_lines(now)
    yield from of_its_zone
    yield from (intent for name in in_the_way for intent in _alarm_of(ruling, name))
    budgets = now.config.checks_in(now.profile, PolicyBudget)
    if of_the_file := [name for name in in_the_way if not name.startswith(f"{now.profile}/")]:
        yield from (_line_of(ruling, name) for name in of_the_file)
    elif not any(name in budgets and budgets[name].group_of(now.node) for name in in_the_way):
        waits = (ruling.verdicts[name].changes_in for name in in_the_way)
        yield of_all._replace(wakes_in=max(filter(None, waits), default=None))


def _own_lines(now: Situation) -> list[Waiter]:
    name, since = now.profile, position(now)
    # A node that is unavailable does not count against itself, so its answers are not those of the others.
    title = name + ("" if index.is_available(now.node) else f", for {now.name} alone")
    out, groups = (index.HOLDER, index.UNAVAILABLE), now.config.checks_in(name, PolicyBudget).values()
    labels = sorted({label_tag(*pair) for budget in groups for pair in budget.group_of(now.node).items()})
    narrowed = (index.within(tag, label) for tag in out for label in labels)
    tags = (
        *out,
        index.under(name),
        index.in_state(name, REQUIRED),
        index.has_work(name),
        index.working(name),
    )
    return [Waiter(title, (*narrowed, index.under(name)), since)] * bool(labels) + [
        Waiter(title, tags, since)
    ]


def _line_of(ruling: Ruling, name: str) -> Waiter:
    verdict = ruling.verdicts[name]
    return Waiter(f"{name}={verdict.passed}", verdict.wakes_on, position(ruling.now), verdict.changes_in)


def _alarm_of(ruling: Ruling, name: str) -> Iterator[Intent]:
    verdict = ruling.verdicts[name]
    yield from telling_of(verdict.alarm) if verdict.alarm and not verdict.passed else ()
