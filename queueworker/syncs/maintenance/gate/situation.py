"""What a decision about a node goes by."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from queueworker.contract import Key, Obstacle, View, scope_of
from queueworker.kube.objects import Obj, name_of
from ..checks.clock import Wait
from ..checks.expedites import expedite_of
from ..file.config import EMPTY, Config, State, Transition
from ..plugin import Step, Verdict, ask
from ..policy import versions
from ..policy.spec import Policy
from ..policy.turns import SlowStart
from ..record import IN_MAINTENANCE, NEVER, OPERATIONAL, Chain, Change, Draft, NodeRecord, ProfileState
from ..settings import NAME, PAUSE_KIND


@dataclass(frozen=True)
class Inputs:
    """What one pass over a node is given."""

    config: Config
    view: View
    stored: Draft  # The Node as the cluster has it, with no edits.
    obstacles: Mapping[str, Obstacle]  # The evictions and messages that did not work, by id.

    @property
    def name(self) -> str:
        return name_of(self.stored.node)

    @property
    def key(self) -> Key:
        return Key(NAME, self.name)

    @property
    def notes(self) -> Obj:
        """What the last pass left for this one. An emptied Redis forgets them."""
        return self.view.notes.get(self.key, {})

    @cached_property
    def active(self) -> list[str]:
        """The node's profiles, if the file has them.

        `default` is always there, if only empty. But an empty profile must not take over a visit.
        """
        config, stored = self.config, self.stored.record
        inside = {name for name, entry in stored.entries.items() if entry.current == IN_MAINTENANCE}
        known = (name for name in config.profiles_of(self.stored.node) if name in config.profiles)
        return [
            name for name in known if not (config.profiles[name] is EMPTY and stored.place and name in inside)
        ]

    def of_profile(self, profile: str, draft: Draft, *, in_maintenance: bool) -> "Situation":
        entry, chain = draft.record.profiles[profile], draft.record.chains.get(profile)
        return Situation(
            self.config, self.view, self.stored, self.obstacles, draft, profile, entry, chain, in_maintenance
        )


@dataclass(frozen=True)
class Situation(Inputs):
    """One profile of the node, at one point of the pass."""

    draft: Draft
    profile: str
    entry: ProfileState  # The profile's state and its chain, as they were when its turn came.
    chain: Chain | None = None
    in_maintenance: bool = False  # One of the node's profiles is in maintenance, or was earlier in this pass.
    is_next: bool = False  # The checks of its way in all pass. Only then do guards ask the API server.

    @property
    def node(self) -> Obj:
        return self.draft.node

    @property
    def record(self) -> NodeRecord:
        return self.draft.record

    @property
    def rules(self) -> State:
        return self.config.profiles[self.profile][self.entry.current]

    @property
    def policy(self) -> Policy | None:
        return self.config.policies.get(self.profile)

    @cached_property
    def is_a_request(self) -> bool:
        """Someone asks for the node, under a policy."""
        return bool(self.policy) and self.ask(f"{self.profile}/requested").passed

    @cached_property
    def changes(self) -> dict[str, Change]:
        """The versions that its policy would change now."""
        return versions.changes(self.policy, self.node, self.record, self.view) if self.policy else {}

    @cached_property
    def goes_back(self) -> bool:
        return bool(self.policy and versions.goes_back(self.policy, self.record, self.view))

    @property
    def needs_a_reboot(self) -> bool:
        return self.ask(f"{self.profile}/rebootRequired").passed

    @property
    def needs_a_drain(self) -> bool:
        """Only a policy can tell that it does not."""
        in_place = set(self.policy.spec.without_drain) if self.policy else None
        return not in_place or self.is_a_request or self.needs_a_reboot or not self.changes.keys() <= in_place

    @property
    def has_work(self) -> bool:
        """Its policy has something to do on the node, whether or not it is also requested."""
        return self._leads_on(way for way in self._from_operational if not way.if_requested)

    @property
    def is_due(self) -> bool:
        return self._leads_on(self.open_ways(self._from_operational))

    @property
    def _from_operational(self) -> list[Transition]:
        return self.config.profiles[self.profile][OPERATIONAL].transitions

    def _leads_on(self, ways: Iterable[Transition]) -> bool:
        onward = (way.check for way in ways if way.next != OPERATIONAL)
        return any(check.holds({name: self.ask(name).passed for name in check.names}) for check in onward)

    def open_ways(self, ways: Iterable[Transition]) -> list[Transition]:
        return [way for way in ways if way.if_requested is None or way.if_requested == self.is_a_request]

    def ask(self, name: str) -> Verdict:
        """Ask one of the profile's checks, unless something has set it aside."""
        config, check = self.config, self.config.checks[name]
        if (favour := config.in_favour(self.profile, name)) is not None:
            if check.is_lifted_by_expedite and (expedite := expedite_of(self.view, self.node)):
                return Verdict(favour, {"expeditedBy": expedite.by})
            if self.goes_back and (
                check.is_lifted_by_expedite or isinstance(check, SlowStart) or "/" not in name
            ):
                return Verdict(favour, {"lifted": "for a rollback"})
            if check.asks_a_server and not (check.is_budget or config.asks_servers):
                return Verdict(favour, {"assumed": True})
            # The admission itself has used these up, so they say nothing against the visit.
            if (
                self.policy
                and self.entry.current == IN_MAINTENANCE
                and (check.is_budget or isinstance(check, Wait))
            ):
                return Verdict(favour)
        return ask(check, self.step)

    def of_another(self, node: Obj) -> "Situation":
        stored = Draft.of(node)
        entry = stored.record.profiles.get(self.profile) or ProfileState(NEVER, OPERATIONAL, OPERATIONAL)
        return Situation(self.config, self.view, stored, {}, stored, self.profile, entry)

    @property
    def pause_scope(self) -> str:
        return scope_of(PAUSE_KIND, self.profile)

    @cached_property
    def step(self) -> Step:
        """The part of the situation that checks, triggers and notifiers may see."""
        return Step(self.node, self.record, self.profile, self.entry, self.view, self.in_maintenance)

    def on(self, draft: Draft) -> Self:
        return self if draft is self.draft else replace(self, draft=draft)

    def keeping(self, record: NodeRecord, *causes: str) -> Self:
        return self.on(self.draft.keeping(record).because(*causes))
