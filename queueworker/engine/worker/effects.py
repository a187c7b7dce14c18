"""Carries out the parts of a plan that are not Node writes, and journals each."""

import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby

from queueworker import logs
from queueworker.contract import Answers, Key, OtherCluster, Plan
from queueworker.contract.actions import Action, Change, Create, Delete, Evict, Notify, Obstacle, Patch
from queueworker.engine.catalog import Catalog
from queueworker.engine.process.pause_switch import PauseSwitch
from queueworker.engine.process.recorder import DRY_RUN, Recorder
from queueworker.engine.process.remote import Remote
from queueworker.engine.store import counters
from queueworker.engine.store.snapshots import RedisCall, Snapshots
from queueworker.engine.worker import evictions
from queueworker.errors import QueueworkerError
from queueworker.kube.client import Kube
from queueworker.kube.failures import Conflict, KubeError, NotFound
from queueworker.kube.objects import NODES, Obj, digest, id_of, uid_of
from queueworker.logs import describe

_EVICT_FOR = 1  # Then the other keys get a turn, and the evictions go on in the key's next run.


class OutOfDate(Exception):
    """The plan rests on something that has changed."""


@dataclass(frozen=True)
class Tools:
    kube: Kube
    catalog: Catalog
    snapshots: Snapshots
    recorder: Recorder
    pauses: PauseSwitch
    answers: Answers
    remotes: Mapping[OtherCluster, Remote]
    evictions_at_once: int


class Effects:
    def __init__(self, tools: Tools, key: Key, done_before: Iterable[str]) -> None:
        self.done: dict[str, None] = {}  # These are the ids of what must not be repeated, in order.
        self.calls: list[RedisCall] = []
        self._tools, self._kube, self._recorder = tools, tools.kube, tools.recorder
        self._key = key
        self._done_before = set(done_before)

    def carry_out(self, actions: Iterable[Action]) -> dict[str, Obstacle]:
        """Give what did not work, where the sync may do without it."""
        patched: dict[str, Obj] = {}
        tried: dict[str, Obstacle | None] = {}
        self._evict_until: float | None = None
        for action in _in_bursts(actions, self._tools.evictions_at_once):
            match action:
                case Patch(target=target):
                    latest = replace(action, target=patched.get(uid_of(target), target))
                    patched[uid_of(target)] = self._patch(latest)
                case Delete():
                    self._delete(action)
                case Create():
                    tried[id_of(action.obj)] = self._create(action)
                case Notify():
                    tried[action.id] = self._notify(action)
                case list():
                    tried |= self._evict(action)
        return {id: obstacle for id, obstacle in tried.items() if obstacle}

    def announce(self, plan: Plan) -> None:
        for warning in plan.warnings:
            if not self._was_done(digest(warning)) and self._recorder.emit(warning):
                self.done[digest(warning)] = None
        for count in (count for count in plan.counts if self._first_time(count.id)):
            try:
                self.calls += (call for amount in count.amounts() for call in counters.add(*amount))
            except QueueworkerError as error:  # A metric is no reason to hold a node up.
                logs.warning("not-counted", key=str(self._key), error=str(error))

    def rehearse(self, plan: Plan) -> Plan:
        """A dry run journals each change once. A Node patch goes to the writer once, to be counted."""

        def is_new(change: Change) -> bool:
            return self._first_time(digest(replace(change, after=None)))  # `after` may hold the time.

        events = [Change("event", warning.reason, warning.message) for warning in plan.warnings]
        for change in filter(is_new, [*(action.change() for action in plan.actions), *events]):
            self._recorder.record(self._key, change, DRY_RUN)
        is_wanted = plan.node_patch and is_new(plan.node_patch.change())
        return plan if is_wanted else replace(plan, node_patch=None)

    def _patch(self, patch: Patch) -> Obj:
        source = self._tools.catalog.sources.get(patch.resource)
        if not (source and source.cluster):
            return self._patch_with(self._kube, patch)
        with self._tools.remotes[source.cluster].writing() as kube:
            return self._patch_with(kube, patch)

    def _patch_with(self, kube: Kube, patch: Patch) -> Obj:
        if not patch.despite_pause:
            self._tools.pauses.check(self._key)
        try:
            updated = kube.patch(patch.resource, patch.target, patch.body, patch.subresource)
        except (Conflict, NotFound) as error:
            if not (current := kube.get(patch.resource, id_of(patch.target))):
                raise OutOfDate from error
            self._remember(patch, current)
            raise
        except KubeError as error:
            self._failed(patch, Obstacle(str(error)))
            if patch.otherwise and not error.transient:
                self._patch(replace(patch.otherwise, target=patch.target))
            raise
        for event in patch.events:
            self._recorder.emit(event)
        self._remember(patch, updated)
        self._recorder.record(self._key, patch.change())
        return updated

    def _remember(self, patch: Patch, obj: Obj) -> None:
        self._tools.snapshots.note_written(patch.resource, self._tools.catalog.snapshot(patch.resource, obj))

    def _create(self, create: Create) -> Obstacle | None:
        self._tools.pauses.check(self._key)
        try:
            self._kube.create(create.resource, create.obj)
        except Conflict as error:
            raise OutOfDate from error
        except KubeError as error:
            return self._failed(create, Obstacle(str(error)))
        self._recorder.record(self._key, create.change())
        return None

    def _delete(self, delete: Delete) -> None:
        self._tools.pauses.check(self._key)
        options = {"preconditions": {"uid": uid_of(delete.obj)}}
        with suppress(NotFound, Conflict):
            self._kube.request("DELETE", delete.resource.path(id_of(delete.obj)), options)
            self._recorder.record(self._key, delete.change())

    def _notify(self, notify: Notify) -> Obstacle | None:
        if self._was_done(notify.id):
            return None
        self._tools.pauses.check(self._key, notify.pause_scopes)
        try:
            # Only a failure is remembered, and then no worker calls that destination for a while.
            self._tools.answers.recent(["notify", notify.destination], 0, lambda: notify.deliver(self._kube))
        except Exception as error:
            return self._failed(notify, Obstacle(describe(error)))
        self.done[notify.id] = None
        self._recorder.record(self._key, notify.change())
        return None

    def _evict(self, burst: list[Evict]) -> dict[str, Obstacle | None]:
        """They are sent together, so one look at the Node is the last look for each."""
        self._evict_until = self._evict_until or time.monotonic() + _EVICT_FOR
        if time.monotonic() > self._evict_until:
            return {each.id: Obstacle("there was no time left in this run", untried=True) for each in burst}
        if conditions := [each.only_if for each in burst if each.only_if]:
            node = self._kube.get(NODES, self._key.node)
            if not (node and all(holds(node) for holds in conditions)):
                raise OutOfDate
        self._tools.pauses.check(self._key, [scope for each in burst for scope in each.pause_scopes])
        with ThreadPoolExecutor(len(burst)) as pool:
            return dict(zip((each.id for each in burst), pool.map(self._remove, burst), strict=True))

    def _remove(self, evict: Evict) -> Obstacle | None:
        try:
            if evictions.remove(self._kube, evict):
                if evict.event:
                    self._recorder.emit(evict.event)
                self._recorder.record(self._key, evict.change())
        except evictions.Blocked as blocked:
            return self._failed(evict, blocked.obstacle)
        except KubeError as error:
            return self._failed(evict, Obstacle(str(error)))
        return None

    def _failed(self, action: Action, obstacle: Obstacle) -> Obstacle:
        """A failure that repeats is journalled once, or it would soon push everything else out."""
        change, result = action.change(), f"{'blocked' if obstacle.blocked else 'failed'}: {obstacle.cause}"
        if self._first_time(digest([change.object, result])):
            self._recorder.record(self._key, change, result)
        return obstacle

    def _first_time(self, id: str) -> bool:
        was_done, self.done[id] = self._was_done(id), None
        return not was_done

    def _was_done(self, id: str) -> bool:
        if id in self._done_before:
            self.done[id] = None
        return id in self.done


def _in_bursts(actions: Iterable[Action], size: int) -> Iterator[Action | list[Evict]]:
    for _, group in groupby(actions, type):
        alike = list(group)
        found = [each for each in alike if isinstance(each, Evict)]
        yield from (found[start : start + size] for start in range(0, len(found), size)) if found else alike
