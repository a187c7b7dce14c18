"""Finds where a file uses `!anyLabel` as a lock, so that the lock holds even while the label is not there."""

from collections.abc import Iterator

from ..checks.budgets import AnyLabel
from ..record import OPERATIONAL, index
from ..triggers import AlterLabel
from .config import Config


def leaves_set(config: Config, lock: AnyLabel, triggers: list[str]) -> bool | None:
    """Whether the lock's label is set after these triggers, or None if they do not touch it."""
    for name in reversed(triggers):
        if isinstance(trigger := config.triggers[name], AlterLabel) and trigger.key == lock.key:
            return not trigger.remove and lock.value in ("", trigger.value)
    return None


def owners(config: Config, name: str, lock: AnyLabel) -> Iterator[str]:
    """The index tags of nodes that have passed the lock, and have yet to set or to remove its label."""
    moves = [(p, state, t) for p, state, t in config.transitions() if t.next != state]
    for profile, origin, guarded in moves:
        target, rivals = guarded.next, config.rivals(profile, origin, guarded)
        is_checked = name in guarded.check.negated or any(name in rival.check.names for rival in rivals)
        if not (is_checked and leaves_set(config, lock, config.way_in(profile, guarded))):
            continue
        if leaves_set(config, lock, config.profiles[profile][target].enter):
            yield index.entering(profile, target)
        yield from (index.will_run(t) for t in guarded.triggers if leaves_set(config, lock, [t]))
        for after, rules in config.profiles[profile].items():
            if "uncordon" in config.evictions(rules.enter):  # The label may go a pass before the cordon does.
                yield index.entering(profile, after)
        held_throughout = all(
            leaves_set(config, lock, config.way_in(profile, transition)) is (transition.next == target)
            for other, state, transition in moves
            if other == profile and target in (state, transition.next)
        )
        if held_throughout and target != OPERATIONAL:  # So the lock holds if someone removes the label.
            yield index.in_state(profile, target)
