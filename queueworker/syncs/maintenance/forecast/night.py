"""The world in memory, set up for a forecast.

The real passes and the writer's real second look decide who goes when, and play each visit that is requested
or blocked. Any other visit is not played step by step: the node is back after as long as its visits took.
"""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from queueworker.agent.node_agents import NODE_AGENTS
from queueworker.contract import Key, Plan, Waiter, edits
from queueworker.engine.catalog import Catalog
from queueworker.kube.objects import NODES, Obj, Resource, is_ready, name_of
from queueworker.world.world import World
from ..checks.skips import skip_of
from ..gate import Deed, Inputs, Situation, drainable, hold_before
from ..machine import chains, moves, node_pass
from ..record import OPERATIONAL, REQUIRED, ActionResult, Draft, NodeRecord, ProfileState, time_after
from ..settings import NAME
from ..sync import MaintenanceSync
from ..work import Timer
from .durations import Durations
from .patience import PatientQueue

_FARTHEST = 5 * 366 * 86400
_MOST_PASSES = 60  # For each node, on average. So the time that it takes cannot outgrow the fleet.


@dataclass
class Visit:
    node: str
    profile: str
    start: datetime
    end: datetime | None = None
    blocker: str | None = None
    is_requested: bool = False


class Night(World):
    round_seconds = 0.0001

    def __init__(self, catalog: Catalog, now: datetime, namespace: str, durations: Durations) -> None:
        super().__init__(catalog, now, namespace)
        self.workloads.stand_still = True
        self.visits: dict[tuple[str, str], Visit] = {}  # The first of each node and profile.
        self.is_cut_short = False
        self._sync, self._durations = catalog.syncs[NAME], durations
        self._left_alone: set[str] = set()
        self._passes = 0
        self.queue: PatientQueue = PatientQueue(self.clock)

    def play_to_the_end(self) -> None:
        self.cluster.watchers.append(self._see)
        for node in self.cluster.items(NODES):
            self._see(NODES, None, node)
        most = _MOST_PASSES * self.cache.count(NODES) + 5000
        self.play(_FARTHEST, until=lambda: self._passes > most)
        self.is_cut_short = self._passes > most

    def situation(self, name: str, profile: str) -> Situation:
        assert isinstance(self._sync, MaintenanceSync)
        view = self.view()
        node = view.get(NODES, name) or {}
        stored = Draft.of(node)
        entry = stored.record.profiles.get(profile) or ProfileState(
            time_after(view.now), OPERATIONAL, OPERATIONAL
        )
        config = self._sync.config(view, node)
        return Situation(config, view, stored, {}, stored, profile, entry, stored.record.chains.get(profile))

    def decide(self, key: Key) -> Plan:
        if not key.node or ":" in key.node or key.node in self._left_alone:
            return Plan()
        self._passes += 1
        plan = self._if_it_only_waits(key) or super().decide(key)
        # An error is a hold here. It would only be met again.
        return replace(plan, error=None, revise=plan.revise if plan.actions else None)

    def _if_it_only_waits(self, key: Key) -> Plan | None:
        """Most passes end with that. They need only the choice, and none of the record or the reports."""
        [node] = self.cache.get(NODES, [key.node])
        record = NodeRecord.read(node or {})
        if record.label != REQUIRED or record.standing.policy not in record.profiles:
            return None
        now = self.situation(key.node, str(record.standing.policy))
        if now.profile not in now.active or skip_of(now.view, now.name) or hold_before(Deed.RUN, now):
            return None
        choice = moves.choose(now, now.rules.transitions, interrupting=False)
        if choice.winner or any(ruling.guard and ruling.guard.changes_in for ruling in choice.rulings):
            return None
        timers = (each.seconds for each in choice.intents if isinstance(each, Timer))
        again = min(filter(None, timers), default=None)
        return Plan(waiters=tuple(each for each in choice.intents if isinstance(each, Waiter)), again=again)

    def _see(self, resource: Resource, old: Obj | None, new: Obj | None) -> None:
        if resource != NODES or not new:
            return
        del self.queue.polls[Key(NAME, name_of(new))]
        before, after = (
            NodeRecord.read(old).in_maintenance if old else {},
            NodeRecord.read(new).in_maintenance,
        )
        for profile in before.keys() - after.keys():
            visit = self.visits.get((name_of(new), profile))
            if visit and not (visit.end or visit.blocker):
                visit.end = self.clock.now
                self.queue.waits.clear()
        for profile in after.keys() - before.keys():
            self._begin(self.situation(name_of(new), profile))

    def _begin(self, now: Situation) -> None:
        name, profile = now.name, now.profile
        if earlier := self.visits.get((name, profile)):
            if not earlier.is_requested:  # It would take this place again, night after night.
                self._left_alone.add(name)
                return None if earlier.blocker else self.clock.after(0, partial(self._finish, name, profile))
            self.visits[name, f"{profile} for a request"] = earlier
        self.visits[name, profile] = visit = Visit(name, profile, now.entry.since)
        visit.blocker = _what_stops(now)
        is_played = not visit.blocker and now.config.is_requested(now.step)
        if not visit.blocker and not now.record.drained:
            visit.blocker = drainable.blocker(now)
            is_played = is_played or bool(visit.blocker)
        seconds = self._durations.of(now)
        if is_played:
            visit.is_requested = now.config.is_requested(now.step)
            self.hosts.all[name].action_seconds = self.hosts.all[name].upgrade_seconds = seconds
            return None
        self._left_alone.add(name)
        if not visit.blocker:
            self.clock.after(max(seconds - now.step.elapsed, 0), partial(self._finish, name, profile))
        return None

    def _finish(self, name: str, profile: str) -> None:
        """Leave the node as a visit that went well would."""
        before = self.situation(name, profile)
        changes = before.changes if self.hosts.versions_of(name) else {}
        came_from = {} if before.goes_back else {component: each.old for component, each in changes.items()}
        self.hosts.set_versions(name, {component: change.new for component, change in changes.items()})
        self.cluster.patch(NODE_AGENTS, name, {"status": {"rebootRequired": False}})
        if not is_ready(self.cluster.get(NODES, name) or {}):
            self.cluster.set_conditions(NODES, name, [{"type": "Ready", "status": "True"}])
        now = self.situation(name, profile)
        draft = chains.run(now, now.config.undoing(profile)).draft if not now.policy else now.draft
        record = draft.record.with_chain(profile, None).uncordon()
        record = record.with_entry(profile, ProfileState(time_after(now.view.now), OPERATIONAL, OPERATIONAL))
        record = record.with_standing(came_from=came_from)
        acted = {"actions": [ActionResult(action="assumed")]}
        record = record._replace(
            visits=tuple(v if v.left else v.model_copy(update=acted) for v in record.visits)
        )
        inputs = Inputs(now.config, now.view, now.stored, {})
        draft = node_pass.completed(inputs, now.record, draft.keeping(record), [], [])
        if any(entry.current == REQUIRED for entry in record.profiles.values()):
            self._left_alone.discard(name)
        self.cluster.patch(NODES, name, edits(now.stored.node, draft.node))


def _what_stops(now: Situation) -> str | None:
    """Say why a visit would stand still, whatever its pods do."""
    if now.profile not in now.active:
        return f"it keeps its place, though it no longer has the profile {now.profile}"
    if (upgrade := now.record.standing.upgrade) and upgrade.step == "undoing":
        return f"its upgrade to {upgrade} has failed"
    if now.chain and now.chain.failed:
        return f"its visit has failed: {now.chain.failed}"
    if not (is_ready(now.node) or now.record.drained or now.config.is_requested(now.step)):
        return "it is NotReady" if now.config.orders(now.profile) else None
    pause = hold_before(Deed.RUN, now)
    return pause.cause if pause else None
