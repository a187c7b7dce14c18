"""What only the whole file shows: that it may take out more nodes than was meant, or in a worse way."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import product
from typing import NamedTuple

from queueworker.agent.node_agents import REBOOT
from queueworker.formats.yamlfile import Location
from ..checks.budgets import AnyLabel, MaxMaintenance, Stagger
from ..checks.clock import TimeWindow
from ..record import IN_MAINTENANCE, REQUIRED
from ..triggers import AlterLabel, Eviction, RunOnNode
from .config import Config, Transition
from .locks import leaves_set

_MOST_COMBINED = 10
_UNCOUNTED = f"where maxMaintenance does not count it; move the drain into {IN_MAINTENANCE}"


class Pitfall(NamedTuple):
    at: Location
    problem: str
    is_dangerous: bool = False  # It can end in a wrong reboot or a lost pod, so the file is refused.


def pitfalls(config: Config, checks_at: dict[str, Location]) -> Iterator[Pitfall]:
    guarding: set[str] = set()
    has_unguarded_visits = False
    for profile, state, way in config.transitions():
        if way.next == state:
            if way.triggers:
                yield Pitfall(way.at, "leads to its own state, so its triggers never run")
            continue
        is_visit = config.is_visit(profile)
        if way.next == IN_MAINTENANCE:
            rivals = config.rivals(profile, state, way)
            names = {name for each in (*rivals, way) for name in each.check.names}
            guarding |= names
            has_unguarded_visits |= is_visit and not any(config.checks[name].is_budget for name in names)
            yield from (
                Pitfall(way.at, text, is_visit) for text in _ways_around(config, profile, way, rivals)
            )
            yield from _unwatched_windows(config, profile, way)
            yield from (Pitfall(way.at, text, is_visit) for text in _idle_windows(config, way))
        yield from _orders_out_of_turn(config, profile, state, way)
        yield from _loose_ends(config, profile, state, way)
    labels = {trigger.key for trigger in config.triggers.values() if isinstance(trigger, AlterLabel)}
    for name, check in config.checks.items():
        close = get_close_matches(check.key, labels, 1, 0.85) if isinstance(check, AnyLabel) else []
        if isinstance(check, AnyLabel) and close not in ([], [check.key]):
            problem = f'no trigger sets the label {check.key} (did you mean "{close[0]}"?)'
            guards_visits = any(
                config.is_visit(p) and name in config.checks_in(p, AnyLabel) for p in config.profiles
            )
            yield Pitfall(checks_at[name], problem, guards_visits)
        if isinstance(check, TimeWindow) and not any(name in way.names for _, _, way in config.transitions()):
            for profile in filter(config.orders, config.profiles):
                problem = f"no transition checks {name}, so {profile} gives orders at any hour"
                if not config.checks_in(profile, TimeWindow):
                    yield Pitfall(checks_at[name], problem)
        if isinstance(check, MaxMaintenance) and name not in guarding and any(config.transitions()):
            problem = f"no transition into {IN_MAINTENANCE} checks {name}, so it limits nothing"
            yield Pitfall(checks_at[name], problem, has_unguarded_visits)


def _orders_out_of_turn(config: Config, profile: str, state: str, way: Transition) -> Iterator[Pitfall]:
    """An action may come before the drain, as a download does, if it is no reboot and not the last."""
    if IN_MAINTENANCE not in (state, way.next):
        return
    is_drained, waiting = "drain" in config.evictions(config.way_to(profile, state)), None
    for name in config.way_in(profile, way):
        match config.triggers[name]:
            case Eviction(action="drain" | "uncordon" as action):
                is_drained = action == "drain"
            case RunOnNode(action=action) if action == REBOOT and not is_drained:
                yield Pitfall(
                    way.at, f"{name} would reboot a node that is not drained; put a drain before it", True
                )
                return
            case RunOnNode():
                waiting = None if is_drained else name
    if waiting and is_drained:
        yield Pitfall(way.at, f"{waiting} would run before the drain; put the drain first", True)


def _unwatched_windows(config: Config, profile: str, way: Transition) -> Iterator[Pitfall]:
    ways_out = config.profiles[profile][IN_MAINTENANCE].transitions
    watched = {name for each in ways_out if each.interrupts for name in each.check.names}
    for name in way.check.names if config.orders(profile) else ():
        if config.checks[name].holds_orders and name not in watched:
            problem = f"if {name} changes before the order is given, the node waits for it, cordoned"
            yield Pitfall(way.at, f"{problem}; add a way out on {name} with `interrupts: true`")


def _idle_windows(config: Config, way: Transition) -> Iterator[str]:
    """With `at_night && !master || one_master`, a budget that has room lets a node in at any hour."""
    budgets = [name for name in way.check.names if config.checks[name].is_budget]
    room = {name: name not in way.check.negated for name in budgets}
    windows = [name for name in way.check.names if name not in room and config.checks[name].holds_orders]
    if windows and (cases := _cases(way.check.names, room)) and all(map(way.check.holds, cases)):
        yield f"{', '.join(windows)} makes no difference; && binds tighter than ||, so add parentheses"


def _loose_ends(config: Config, profile: str, state: str, transition: Transition) -> Iterator[Pitfall]:
    at, way_in = transition.at, config.way_in(profile, transition)
    evictions = config.evictions(way_in)
    budgets = [config.checks[name] for name in transition.check.names]
    counts_cordons = any(isinstance(each, MaxMaintenance) and each.count_unavailable for each in budgets)
    is_rationed = counts_cordons or any(isinstance(each, Stagger | AnyLabel) for each in budgets)
    cordons_waiters = state == REQUIRED and config.evictions(config.way_to(profile, state)) - {"uncordon"}
    if counts_cordons and cordons_waiters:
        problem = "counts unavailable nodes, but the profile cordons nodes that wait"
        yield Pitfall(at, f"{problem}, so they hold each other up")
    if "drain" in evictions and IN_MAINTENANCE not in (state, transition.next):
        yield Pitfall(at, f"drains a node that is not {IN_MAINTENANCE}, {_UNCOUNTED}", not is_rationed)
    elif state == IN_MAINTENANCE and config.cordons_by(profile, state) and "uncordon" not in evictions:
        yield Pitfall(at, "frees the node's place and leaves it cordoned; add a trigger that uncordons")
    elif state == IN_MAINTENANCE and "drain" in config.evictions(way_in[len(transition.triggers) :]):
        yield Pitfall(at, f"drains a node that has left {IN_MAINTENANCE}, {_UNCOUNTED}", True)
    of_profile = [config.way_in(profile, t) for other, _, t in config.transitions() if other == profile]
    for name in sorted(transition.check.negated):
        if isinstance(lock := config.checks[name], AnyLabel) and not leaves_set(config, lock, way_in):
            is_set_elsewhere = any(leaves_set(config, lock, [t]) for chain in of_profile for t in chain)
            if is_set_elsewhere and leaves_set(config, lock, way_in[::-1]) is not False:
                problem = f"{name} is no lock here, since this way in does not leave the label {lock.key} set"
                yield Pitfall(at, problem, config.is_visit(profile))


def _ways_around(config: Config, profile: str, way: Transition, rivals: list[Transition]) -> Iterator[str]:
    names = list(dict.fromkeys(name for t in (*rivals, way) for name in t.check.names))
    # What each budget answers once a node of this profile has used it up.
    when_full: dict[str, bool] = {}
    for name in names:
        match config.checks[name]:
            case AnyLabel() as lock if leaves_set(config, lock, config.way_in(profile, way)):
                when_full[name] = True
            case Stagger():
                when_full[name] = False
            case MaxMaintenance() as budget if budget.profile in ("", profile):
                when_full[name] = False
    if not when_full:
        if others := [name for name in names if config.checks[name].is_budget]:
            yield f"{', '.join(others)} does not count the nodes that enter here, so any number can"
        elif config.orders(profile):
            remedy = "add a maxMaintenance check, with `max: 100%` if that is meant"
            yield f"has no budget, so every node that is due gets its order at once; {remedy}"
    elif any(
        way.check.holds(case) and not any(rival.check.holds(case) for rival in rivals)
        for case in _cases(names, when_full)
    ):
        yield f"can win while {', '.join(when_full)} has no room; give a bypass its own transition"


def _cases(names: Iterable[str], fixed: dict[str, bool]) -> list[dict[str, bool]]:
    """Give every way in which the checks that are not fixed can answer, or none if they are too many."""
    free = [name for name in names if name not in fixed]
    answers = product((False, True), repeat=len(free)) if len(free) <= _MOST_COMBINED else ()
    return [fixed | dict(zip(free, each, strict=True)) for each in answers]
