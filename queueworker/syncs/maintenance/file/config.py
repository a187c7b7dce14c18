"""A maintenance file, once it has loaded."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from queueworker.formats.yamlfile import Location
from queueworker.kube.objects import Obj
from queueworker.syncs.maintenance.checks.budgets import MaxMaintenance
from queueworker.syncs.maintenance.checks.requested import Requested
from queueworker.syncs.maintenance.languages.expressions import Expression
from queueworker.syncs.maintenance.notify.schedules import Schedule
from queueworker.syncs.maintenance.plugin.kinds import Check, Notifier, Step, Trigger
from queueworker.syncs.maintenance.record.state import (
    IN_MAINTENANCE,
    PROFILE_LABEL,
    REQUIRED,
    STATES,
    profiles_of,
)
from queueworker.syncs.maintenance.settings import Settings
from queueworker.syncs.maintenance.triggers import Eviction

C = TypeVar("C", bound=Check)


@dataclass(frozen=True)
class Transition:
    check: Expression
    next: str
    triggers: list[str]
    at: Location  # It stands here in the file.
    interrupts: bool = False


@dataclass(frozen=True)
class State:
    enter: list[str] = field(default_factory=list)
    notify: list[str] = field(default_factory=list)
    transitions: list[Transition] = field(default_factory=list)


Profile = Mapping[str, State]


@dataclass(frozen=True)
class Config:
    version: str  # It covers all that bears on a decision.
    requeue: float
    label_filter: tuple[str, ...]
    checks: Mapping[str, Check]
    triggers: Mapping[str, Trigger]
    notifiers: Mapping[str, tuple[Notifier, Schedule]]
    profiles: Mapping[str, Profile]
    type_names: Mapping[str, str]  # This gives the type of each check.
    fingerprint: str  # Of the whole file.
    settings: Settings
    namespace: str  # Our own pods run here.
    guard: Check | None = None  # It is checked on every entry into maintenance.

    @cached_property
    def scope_labels(self) -> list[str]:
        """The labels that say which budgets a node counts against."""
        budgets = [check for check in self.checks.values() if isinstance(check, MaxMaintenance)]
        return [PROFILE_LABEL, *sorted({key for budget in budgets for key in budget.group_keys})]

    def profiles_of(self, node: Obj) -> list[str]:
        return profiles_of(node, self.settings.default_profiles)

    def way_in(self, profile: str, transition: Transition) -> list[str]:
        """The triggers that run once a transition has won."""
        return transition.triggers + self.profiles[profile][transition.next].enter

    def rivals(self, profile: str, state: str, transition: Transition) -> list[Transition]:
        """The earlier transitions that lead elsewhere. A budget in one of them guards this one too."""
        listed = self.profiles[profile][state].transitions
        return [rival for rival in listed[: listed.index(transition)] if rival.next != transition.next]

    def transitions(self) -> Iterator[tuple[str, str, Transition]]:
        """Each with its profile, and the state that it leads from."""
        for profile, states in self.profiles.items():
            for name, rules in states.items():
                yield from ((profile, name, transition) for transition in rules.transitions)

    def checks_in(self, profile: str, kind: type[C]) -> dict[str, C]:
        """Give the checks of one type that a profile uses."""
        return {name: check for name, check in self._used[profile].items() if isinstance(check, kind)}

    @cached_property
    def _used(self) -> dict[str, dict[str, Check]]:
        used: dict[str, dict[str, Check]] = {profile: {} for profile in self.profiles}
        for profile, _, transition in self.transitions():
            used[profile] |= {name: self.checks[name] for name in transition.check.names}
        return used

    def is_requested(self, step: Step) -> bool:
        return any(check.check(step).passed for check in self.checks_in(step.profile, Requested).values())

    def actions(self, triggers: Iterable[str]) -> set[str]:
        return {found.action for name in triggers if isinstance(found := self.triggers.get(name), Eviction)}

    def handles_cordons(self, profile: str) -> bool:
        states = self.profiles[profile].values()
        chains = [chain for s in states for chain in (s.enter, *(t.triggers for t in s.transitions))]
        return any(map(self.actions, chains))

    def first_drain(self, profile: str) -> Eviction | None:
        found = (self.triggers[name] for name in self.way_to(profile, IN_MAINTENANCE))
        return next((each for each in found if isinstance(each, Eviction) and each.action == "drain"), None)

    def drains_to_leave(self, profile: str, state: str) -> bool:
        """Upstream stores such a drain's cordon while the node is still waiting."""
        leaving = self.profiles[profile][state].transitions
        return state == REQUIRED and any("drain" in self.actions(t.triggers) for t in leaving)

    def way_to(self, profile: str, state: str) -> list[str]:
        """Give the triggers that may have run on the way from operational to this state."""
        reached, states = STATES[1 : STATES.index(state) + 1], self.profiles[profile]
        ways = [t.triggers for rules in states.values() for t in rules.transitions if t.next in reached]
        return [name for chain in (*ways, *(states[name].enter for name in reached)) for name in chain]

    def cordons_by(self, profile: str, state: str) -> bool:
        return self.drains_to_leave(profile, state) or bool(
            self.actions(self.way_to(profile, state)) - {"uncordon"}
        )
