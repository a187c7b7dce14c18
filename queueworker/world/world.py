"""Plays the watcher, the workers and the writer. The syncs decide and admit as they do in a real cluster."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, timedelta

from queueworker.contract import CONFIG_MAP, Answers, Key, Pauses, Plan, Refused, View, with_wildcards
from queueworker.contract.actions import Action, Create, Delete, Evict, NodePatch, Notify, Obstacle, Patch
from queueworker.engine.catalog import Catalog
from queueworker.engine.store.memory import MemoryCache
from queueworker.errors import QueueworkerError
from queueworker.kube.events import Event
from queueworker.kube.objects import CONFIG_MAPS, LEASES, NODES, Obj, Resource, id_of, name_of
from queueworker.world.clock import Clock
from queueworker.world.cluster import Cluster
from queueworker.world.hosts import Hosts
from queueworker.world.queue import Queue
from queueworker.world.workloads import Workloads

_BACKOFF_SECONDS = 30


class _OutOfDate(Exception):
    """The plan rests on something that has changed."""


class World:
    """Fill `cluster`, then `play`. Nothing leaves the process, unless a check itself asks another server."""

    round_seconds = 0.01  # Deciding and writing take a moment, so even a profile that loops lets time pass.

    def __init__(self, catalog: Catalog, now: datetime, namespace: str = "queueworker") -> None:
        self.clock = Clock(now)
        self.cluster = Cluster(self.clock)
        self.cluster.watchers.append(self._watch)
        self.workloads, self.hosts = Workloads(self.cluster, self.clock), Hosts(self.cluster, self.clock)
        self.cache, self.queue = MemoryCache(catalog.tags), Queue(self.clock)
        self.workers = 1  # This many keys decide before any of their writes lands, so they race.
        self.plans: dict[Key, Plan] = {}  # Each key's latest.
        self.events: list[Event] = []
        self.messages: dict[str, Notify] = {}
        self._catalog, self._pauses_id = catalog, f"{namespace}/{CONFIG_MAP}"
        self._notes: dict[Key, Obj] = {}
        self._answers = Answers(clock=lambda: self.clock.now.timestamp())

    def play(self, seconds: float, until: Callable[[], object] = lambda: False) -> None:
        end = self.clock.now + timedelta(seconds=seconds)
        while self.clock.now < end and not until():
            if keys := self.queue.take(self.workers):
                self._run(keys)
                round_ends = self.clock.now + timedelta(seconds=self.round_seconds)
                while self.clock.advance(round_ends):
                    pass
            else:
                self.clock.advance(end)

    def view(self) -> View:
        pauses = Pauses(self.cluster.get(CONFIG_MAPS, self._pauses_id))
        return View(
            self.cache,
            self.cluster,
            self.clock.now,
            pauses,
            self._answers,
            self._notes,
            is_first=self.queue.is_first,
        )

    def decide(self, key: Key) -> Plan:
        sync, view = self._catalog.syncs[key.sync], self.view()
        if view.pauses.stopping(key):
            return Plan(actions=tuple(sync.take_back(key, view)), notes=self._notes.get(key, {}))
        try:
            return sync.decide(key, view)
        except QueueworkerError as error:
            return Plan(error=str(error), notes=self._notes.get(key, {}))

    def carry_out(self, key: Key, plan: Plan) -> Plan:
        """Give the plan as it stands once it has been revised for what did not work."""
        obstacles = dict(self._act(key, plan.actions))
        plan = plan.revise(obstacles) if obstacles and plan.revise else plan
        earlier = self.plans.get(key, Plan())
        self.events += (warning for warning in plan.warnings if warning not in earlier.warnings)
        self.plans[key], self._notes[key] = plan, plan.notes
        self.queue.failing.pop(key, None)
        if plan.error:
            self.queue.fail(key, plan.error)
            self.queue.add_later(key, _BACKOFF_SECONDS)
        self.queue.add_later(key, plan.again)
        if plan.waiters is not None:
            self.queue.stand_in_lines(key, plan.waiters)
        if plan.node_patch:
            self._write(key, plan.node_patch)
        return plan

    def deliver(self, message: Notify) -> Obstacle | None:
        self.messages[message.id] = message
        return None

    def _run(self, keys: list[Key]) -> None:
        for key, plan in [(key, self.decide(key)) for key in keys]:
            with suppress(_OutOfDate, Refused):
                self.carry_out(key, plan)
                continue
            self.queue.add([key])

    def _act(self, key: Key, actions: Iterable[Action]) -> Iterable[tuple[str, Obstacle]]:
        for action in actions:
            match action:
                case Patch():
                    self.cluster.patch(action.resource, id_of(action.target), action.body)
                    self.events += action.events
                case Create():
                    self.cluster.save(action.resource, action.obj)
                case Delete():
                    self.cluster.delete(action.resource, id_of(action.obj))
                case Notify():
                    if obstacle := self.deliver(action):
                        yield action.id, obstacle
                case Evict():
                    node = self.cluster.get(NODES, key.node)
                    if action.only_if and not (node and action.only_if(node)):
                        raise _OutOfDate
                    if obstacle := self.workloads.evict(id_of(action.pod), force=action.force):
                        yield action.id, obstacle
                    elif action.event:
                        self.events.append(action.event)

    def _write(self, key: Key, patch: NodePatch) -> None:
        sync, name = self._catalog.syncs[key.sync], name_of(patch.target)
        [node] = self.cache.get(NODES, [name])
        if not node or sync.reads(node) != sync.reads(patch.target):
            raise _OutOfDate
        for lease in sync.admit(node, patch.admission, self.view()) if patch.admission else ():
            self.cluster.save(LEASES, lease)
        body = dict(patch.body)
        if patch.status:
            self.cluster.set_conditions(NODES, name, body.pop("status", {}).get("conditions", []))
        self.cluster.patch(NODES, name, body)
        self.events += patch.events

    def _watch(self, resource: Resource, old: Obj | None, new: Obj | None) -> None:
        if resource not in self._catalog.sources:
            return
        id = id_of(new or old or {})
        old, new = (obj and self._catalog.snapshot(resource, obj) for obj in (old, new))
        changed = self.cache.put(resource, new) if new else self.cache.drop(resource, id)
        if (resource, id) == (CONFIG_MAPS, self._pauses_id):
            self.queue.add(self.plans)
        self.queue.add(map(Key.parse, sorted(self._catalog.keys(resource, old, new, self.cache))))
        self.queue.wake(with_wildcards(changed))
