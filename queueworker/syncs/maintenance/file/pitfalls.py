"""Warnings about a file that loads, but may take more nodes out than its author meant."""

from collections.abc import Iterator
from difflib import get_close_matches
from itertools import product

from queueworker.formats.yamlfile import Location
from ..checks.budgets import AnyLabel, MaxMaintenance, Stagger
from ..record import IN_MAINTENANCE, REQUIRED
from ..triggers import AlterLabel
from .config import Config, Transition
from .locks import leaves_set

_MOST_COMBINED = 10


def pitfalls(config: Config, checks_at: dict[str, Location]) -> Iterator[tuple[Location, str]]:
    guarding: set[str] = set()
    for profile, state, transition in config.transitions():
        if transition.next == state:
            if transition.triggers:
                yield transition.at, "leads to its own state, so its triggers never run"
            continue
        if transition.next == IN_MAINTENANCE:
            rivals = config.rivals(profile, state, transition)
            guarding.update(*(t.check.names for t in (*rivals, transition)))
            yield from ((transition.at, text) for text in _ways_around(config, profile, transition, rivals))
        yield from ((transition.at, text) for text in _loose_ends(config, profile, state, transition))
    labels = {trigger.key for trigger in config.triggers.values() if isinstance(trigger, AlterLabel)}
    for name, check in config.checks.items():
        close = get_close_matches(check.key, labels, 1, 0.85) if isinstance(check, AnyLabel) else []
        if isinstance(check, AnyLabel) and close not in ([], [check.key]):
            yield checks_at[name], f'no trigger sets the label {check.key} (did you mean "{close[0]}"?)'
        if isinstance(check, MaxMaintenance) and name not in guarding and any(config.transitions()):
            yield checks_at[name], f"no transition into {IN_MAINTENANCE} checks {name}, so it limits nothing"


def _loose_ends(config: Config, profile: str, state: str, transition: Transition) -> Iterator[str]:
    way_in = config.way_in(profile, transition)
    evictions = config.evictions(way_in)
    budgets = [config.checks[name] for name in transition.check.names]
    counts_cordons = any(isinstance(each, MaxMaintenance) and each.count_unavailable for each in budgets)
    cordons_waiters = state == REQUIRED and config.evictions(config.way_to(profile, state)) - {"uncordon"}
    if counts_cordons and cordons_waiters:
        yield "counts unavailable nodes, but the profile cordons nodes that wait, so they hold each other up"
    if "drain" in evictions and IN_MAINTENANCE not in (state, transition.next):
        yield f"drains a node that is not {IN_MAINTENANCE}, where maxMaintenance does not count it"
    elif state == IN_MAINTENANCE and config.cordons_by(profile, state) and "uncordon" not in evictions:
        yield "frees the node's place and leaves it cordoned; add a trigger that uncordons"
    elif state == IN_MAINTENANCE and "drain" in config.evictions(way_in[len(transition.triggers) :]):
        yield f"drains a node that has left {IN_MAINTENANCE}, where maxMaintenance does not count it"
    of_profile = [config.way_in(profile, t) for other, _, t in config.transitions() if other == profile]
    for name in sorted(transition.check.negated):
        if isinstance(lock := config.checks[name], AnyLabel) and not leaves_set(config, lock, way_in):
            is_set_elsewhere = any(leaves_set(config, lock, [t]) for chain in of_profile for t in chain)
            if is_set_elsewhere and leaves_set(config, lock, way_in[::-1]) is not False:
                yield f"{name} is no lock here, since this way in does not leave the label {lock.key} set"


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
    free = [name for name in names if name not in when_full]
    if not when_full:
        if others := [name for name in names if config.checks[name].is_budget]:
            yield f"{', '.join(others)} does not count the nodes that enter here, so any number can"
    elif len(free) <= _MOST_COMBINED:
        answers = product((False, True), repeat=len(free))
        cases = (when_full | dict(zip(free, each, strict=True)) for each in answers)
        if any(way.check.holds(case) and not any(t.check.holds(case) for t in rivals) for case in cases):
            yield f"can win while {', '.join(when_full)} has no room; give a bypass its own transition"
