"""The maintenance file once it has loaded, with a profile for each policy."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar

from queueworker.formats.yamlfile import Location
from queueworker.kube.objects import Obj, labels_of
from ..checks.budgets import MaxMaintenance
from ..checks.requested import Requested
from ..languages.expressions import Expression
from ..notify.schedules import Schedule
from ..plugin import Check, Notifier, Step
from ..policy import times
from ..policy.spec import Policy
from ..record import IN_MAINTENANCE, REQUIRED, STATES, NodeRecord, profile_label, profiles_named
from ..settings import Guard, Settings
from ..triggers import AlterAnnotation, AnyTrigger, Eviction, RunOnNode

C = TypeVar("C", bound=Check)

MAX_NOT_READY = "maintenance.maxNotReady"  # No expression can use this name, because of its dot.
REQUEUE = 300  # Where a file has no `intervals.requeue`.


@dataclass(frozen=True)
class Transition:
    check: Expression
    next: str
    triggers: list[str]
    at: Location  # It stands here in the file.
    interrupts: bool = False
    also: tuple[str, ...] = ()  # Checks that the settings add to its own.
    # Only a policy's transitions have these two.
    if_requested: bool | None = None  # It exists only for nodes that are requested, or only for the others.
    says: str = ""  # Why it calls a visit off.

    @property
    def names(self) -> list[str]:
        return [*self.check.names, *self.also]

    def holds(self, results: Mapping[str, bool]) -> bool:
        return self.check.holds(results) and all(results[name] for name in self.also)


@dataclass(frozen=True)
class State:
    enter: list[str] = field(default_factory=list)
    notify: list[str] = field(default_factory=list)
    transitions: list[Transition] = field(default_factory=list)


Profile = Mapping[str, State]
EMPTY: Profile = {state: State() for state in STATES}


@dataclass(frozen=True)
class Config:
    version: str  # A digest of all in the file that bears on a decision. It is empty if there is no file.
    requeue: float
    label_filter: tuple[str, ...]
    checks: Mapping[str, Check]
    triggers: Mapping[str, AnyTrigger]
    notifiers: Mapping[str, tuple[Notifier, Schedule]]
    profiles: Mapping[str, Profile]
    type_names: Mapping[str, str]  # This gives the type of each check.
    fingerprint: str  # A digest of the whole file.
    public: Obj  # The file without its secrets, and with its variables filled in.
    settings: Settings
    namespace: str  # Our own pods run here.
    policies: Mapping[str, Policy] = field(default_factory=dict)  # Oldest first. Each is among the profiles.
    has_notifiers: bool = True  # Outside our pods they are not known.
    asks_servers: bool = True  # A forecast does not, and takes their answers to be in favour.

    @cached_property
    def group_keys(self) -> list[str]:
        """The labels by which budgets group nodes."""
        budgets = [check for check in self.checks.values() if isinstance(check, MaxMaintenance)]
        return sorted({key for budget in budgets for key in budget.group_keys})

    def profiles_of(self, node: Obj) -> list[str]:
        """A profile label goes before any policy, and a policy before the default profiles."""
        if policy := self.policy_of(node):
            return [policy]
        named = profiles_named(labels_of(node), self.settings.default_profiles if self.version else ())
        return [name for name in named if name not in self.policies]

    def policy_of(self, node: Obj) -> str | None:
        """A visit is finished under the rules that it began with."""
        if not self.policies:
            return None
        record = NodeRecord.read(node)
        if record.holds_place or record.chains:
            held = (
                record.standing.policy,
                *record.in_maintenance,
                *(record.place.profiles if record.place else ()),
            )
            return next((name for name in held if name in self.policies), None)
        return None if profile_label(labels_of(node)) else next(self.selecting(node), None)

    def selecting(self, node: Obj) -> Iterator[str]:
        return (name for name, policy in self.policies.items() if policy.selects(node))

    def chat(self, profile: str) -> list[str]:
        """Give the notifiers that hear our own messages about a profile."""
        if policy := self.policies.get(profile):
            return [name for name in dict.fromkeys(policy.spec.notify) if name in self.notifiers]
        states = self.profiles.get(profile)
        return list(dict.fromkeys(states[IN_MAINTENANCE].notify)) if states else []

    def next_window(self, policy: str, now: datetime) -> tuple[datetime, datetime | None]:
        windows = next(iter(self.checks_in(policy, times.Windows).values()), None)
        return times.next_window(
            windows, next(iter(self.checks_in(policy, times.NoFreeze).values()), None), now
        )

    def in_favour(self, profile: str, check: str) -> bool | None:
        """Give the answer with which a check lets a node in and keeps it there, if it has a say in that."""
        return self._favours.get((profile, check))

    @cached_property
    def _favours(self) -> dict[tuple[str, str], bool]:
        found: dict[tuple[str, str], bool] = {}
        ways = [
            (p, STATES.index(way.next) > STATES.index(state), state, way)
            for p, state, way in self.transitions()
        ]
        for profile, advances, state, way in sorted(ways, key=lambda each: not each[1]):
            if advances or way.interrupts or state != IN_MAINTENANCE:
                for name in way.check.names:
                    found.setdefault((profile, name), advances != (name in way.check.negated))
        return found

    def way_in(self, profile: str, transition: Transition) -> list[str]:
        """The triggers that run once a transition has won."""
        return transition.triggers + self.profiles[profile][transition.next].enter

    def rivals(self, profile: str, state: str, transition: Transition) -> list[Transition]:
        """The earlier transitions that lead elsewhere. This one can win only while none of them does."""
        listed = self.profiles[profile][state].transitions
        return [rival for rival in listed[: listed.index(transition)] if rival.next != transition.next]

    def transitions(self) -> Iterator[tuple[str, str, Transition]]:
        """Each with its profile, and the state that it leads from."""
        for profile, states in self.profiles.items():
            for name, rules in states.items():
                yield from ((profile, name, transition) for transition in rules.transitions)

    def checks_in(self, profile: str, kind: type[C]) -> dict[str, C]:
        """Give the checks of one type that a profile uses."""
        if (profile, kind) not in self._by_kind:
            used = self._used.get(profile, {})
            self._by_kind[profile, kind] = {name: c for name, c in used.items() if isinstance(c, kind)}
        return self._by_kind[profile, kind]

    @cached_property
    def for_reports(self) -> dict[str, Any]:
        """What they have worked out under these rules, and would otherwise work out for each page."""
        return {}

    @cached_property
    def _by_kind(self) -> dict[tuple[str, type], dict[str, Any]]:
        return {}

    @cached_property
    def _used(self) -> dict[str, dict[str, Check]]:
        used: dict[str, dict[str, Check]] = {profile: {} for profile in self.profiles}
        for profile, _, transition in self.transitions():
            used[profile] |= {name: self.checks[name] for name in transition.names}
        return used

    def is_requested(self, step: Step) -> bool:
        return any(check.check(step).passed for check in self.checks_in(step.profile, Requested).values())

    def evictions(self, triggers: Iterable[str]) -> set[str]:
        """Give which of cordon, uncordon and drain these triggers do."""
        return {found.action for name in triggers if isinstance(found := self.triggers.get(name), Eviction)}

    def handles_cordons(self, profile: str) -> bool:
        return bool(self.evictions(self._triggers_of[profile]))

    def orders(self, profile: str) -> bool:
        return any(isinstance(self.triggers[name], RunOnNode) for name in self._triggers_of[profile])

    def is_visit(self, profile: str) -> bool:
        """Say whether the profile drains or gives orders. The guards of a visit hold only for those."""
        return profile in self._visiting

    def guards(self, profile: str, guard: Guard) -> bool:
        return self.is_visit(profile) and guard not in self.settings.guards_off

    @cached_property
    def _visiting(self) -> set[str]:
        return {
            p for p, names in self._triggers_of.items() if self.orders(p) or "drain" in self.evictions(names)
        }

    @cached_property
    def _triggers_of(self) -> dict[str, list[str]]:
        return {
            profile: [
                n
                for s in states.values()
                for way in (s.enter, *(t.triggers for t in s.transitions))
                for n in way
            ]
            for profile, states in self.profiles.items()
        }

    def keys_set_by_triggers(self, profile: str) -> set[str]:
        found = (self.triggers[name] for name in self._triggers_of[profile])
        return {trigger.key for trigger in found if isinstance(trigger, AlterAnnotation)}

    def undoing(self, profile: str) -> list[str]:
        """Give the triggers of the ways out that take back a label or an annotation of the way in."""
        edits = {name: t.key for name, t in self.triggers.items() if isinstance(t, AlterAnnotation)}
        way_in = self.way_to(profile, IN_MAINTENANCE)
        keys = {edits[name] for name in way_in if name in edits}
        ways = (self.way_in(profile, way) for way in self.profiles[profile][IN_MAINTENANCE].transitions)
        return [name for way in ways for name in way if edits.get(name) in keys and name not in way_in]

    def first_drain(self, profile: str) -> Eviction | None:
        found = (self.triggers[name] for name in self.way_to(profile, IN_MAINTENANCE))
        return next((each for each in found if isinstance(each, Eviction) and each.action == "drain"), None)

    def drains_to_leave(self, profile: str, state: str) -> bool:
        """Say whether a node is drained on its way out of waiting.

        sapcc/maintenance-controller cordons such a node while it still waits, so we may inherit that cordon.
        """
        leaving = self.profiles[profile][state].transitions
        return state == REQUIRED and any("drain" in self.evictions(t.triggers) for t in leaving)

    def way_to(self, profile: str, state: str) -> list[str]:
        """Give the triggers that may have run on the way from operational to this state."""
        reached, states = STATES[1 : STATES.index(state) + 1], self.profiles[profile]
        ways = [t.triggers for rules in states.values() for t in rules.transitions if t.next in reached]
        return [name for chain in (*ways, *(states[name].enter for name in reached)) for name in chain]

    def cordons_by(self, profile: str, state: str) -> bool:
        """Say whether the profile may have cordoned a node by the time that it is in this state."""
        evictions = self.evictions(self.way_to(profile, state))
        return bool(evictions - {"uncordon"}) or self.drains_to_leave(profile, state)
