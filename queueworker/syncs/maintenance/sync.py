"""Maintenance as the engine sees it. docs/reference/architecture.md follows one visit from here."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from queueworker.agent import node_agents
from queueworker.agent.node_agents import NODE_AGENTS
from queueworker.contract import (
    CONFIG_MAP,
    DEEDS,
    Cache,
    Key,
    Patch,
    Pauses,
    Plan,
    Reader,
    Record,
    Report,
    Source,
    Stall,
    Sync,
    View,
)
from queueworker.errors import UsageError
from queueworker.formats.selectors import Selector
from queueworker.kube.objects import CONFIG_MAPS, NODES, Obj, Resource, dig, is_deleting, labels_of, name_of
from .checks import requested
from .checks.expedites import EXPEDITE
from .checks.requested import REQUESTS
from .checks.skips import EXCEPTIONS
from .file import policies
from .file.config import Config
from .file.disk import ConfigFile
from .gate import Inputs, admissions
from .machine import conditions, fleet_pass, node_pass, policy_pass, requests
from .policy import spec
from .policy.spec import POLICIES
from .record import Draft, NodeRecord, Standing, deeds, history, index, standing_on, stubs
from .settings import NAME, PAUSE_KIND, Consulted, Settings
from .work import orders


class MaintenanceSync(Sync):
    name = section = NAME
    Settings = Settings
    pause_kind = PAUSE_KIND
    book = history.BOOK
    pauses_after_a_restore = True

    def __init__(self, settings: Any, namespace: str) -> None:
        super().__init__(settings, namespace)
        self.node_conditions = conditions.TYPES if settings.conditions else ()
        self.files: ConfigFile = ConfigFile(settings, namespace)
        self.sources = (
            Source(NODE_AGENTS, node_agents.keep, optional=True),
            Source(REQUESTS, requested.keep, optional=True),
            Source(EXCEPTIONS, requested.keep, optional=True),
            Source(POLICIES, spec.keep, optional=True),
            Source(CONFIG_MAPS, stubs.keep, namespace),
        )
        self._compiled: dict[object, tuple[Config, Config]] = {}  # Each with the file that it was made from.
        self._no_policy_until = 0.0
        self.stand_in: Config | None = None  # For the file, in a forecast.

    def consult(self, blocks: Mapping[str, Any]) -> None:
        """The selectors become part of our settings, since the index must be built anew when they change."""
        selectors = getattr(blocks.get("masters"), "selectors", ())
        configs = blocks.get("nodeConfig")
        allowed = configs.allowed_namespaces(self.namespace) if configs and configs.enabled else ()
        self.settings = Consulted.model_construct(
            **dict(self.settings), masters=selectors, config_namespaces=allowed
        )
        self._masters = list(map(Selector, selectors))
        self.files = ConfigFile(self.settings, self.namespace)
        self._no_file = policies.without_a_file(self.settings, self.namespace)

    @property
    def file(self) -> Config:
        return self.stand_in or (self.files.config if self.settings.file else self._no_file)

    @staticmethod
    def of(syncs: Iterable[Sync]) -> "MaintenanceSync":
        return next(sync for sync in syncs if isinstance(sync, MaintenanceSync))

    def file_for_a_report(self, view: View) -> tuple[Config, str | None]:
        """It goes on whatever the file holds, and also gives what the reader should know."""
        if not self.settings.file and view.count(POLICIES):
            return self._no_file, None
        file, doubt = self.files.any_config()
        return file if self.files.has_loaded or self.settings.file else self._no_file, doubt

    def config(self, view: View, node: Obj | None = None, file: Config | None = None) -> Config:
        """Give the file with the policies, and with a deleted one if the node is still out for that."""
        file, objects = file or self.file, view.all(POLICIES)
        record = NodeRecord.read(node) if node else None
        gone = record.standing.policy if record and record.holds_place else None
        gone = None if any(name_of(each) == gone and not is_deleting(each) for each in objects) else gone
        if not (objects or gone):
            return file
        key = view.once("policies", lambda: policies.digest_of(objects)), gone
        if key not in self._compiled or self._compiled[key][0] is not file:
            self._compiled = dict(list(self._compiled.items())[-8:])
            self._compiled[key] = file, policies.with_policies(file, objects, gone)
        return self._compiled[key][1]

    def tags(self, resource: Resource, obj: Obj) -> Iterator[str]:
        if resource == NODES:
            yield from index.tags_of(obj, self.settings.default_profiles)
            yield from [index.MASTER] if any(each.matches(labels_of(obj)) for each in self._masters) else []
        elif resource == CONFIG_MAPS:
            yield from stubs.tags_of(obj)
        elif resource in (REQUESTS, EXCEPTIONS):
            is_expedite = obj["spec"].get("type") == EXPEDITE
            yield EXPEDITE if is_expedite else requested.for_node(obj["spec"]["nodeName"])

    def keys(self, resource: Resource, old: Obj | None, new: Obj | None, cache: Cache) -> Iterator[Key]:
        objects = list(filter(None, (old, new)))
        if resource == POLICIES:
            self._no_policy_until = 0
            yield policy_pass.key_of(name_of(objects[0]))
            if policies.digest_of([old] if old else []) != policies.digest_of([new] if new else []):
                yield from (fleet_pass.KEY, *map(self.key, cache.ids(NODES)))
            return
        if resource == NODES and self._has_no_rules(cache) and not any(map(_had_a_policy, objects)):
            return
        if resource == NODES:
            yield from super().keys(resource, old, new, cache)
            for standing in _newly_bad_or_mended(old, new):  # The others may have to go back.
                yield from map(self.key, cache.find(NODES, index.under(str(standing.policy))))
        elif any("nodes" in each.get("spec", ()) for each in objects):
            yield from map(self.key, cache.ids(NODES))
        elif resource == CONFIG_MAPS:
            if name_of(objects[0]) == CONFIG_MAP:
                yield from map(policy_pass.key_of, cache.ids(POLICIES))
            yield from (self.key(obj["data"]["node"]) for obj in objects if stubs.is_stub(obj) and new)
        else:
            yield from (self.key(dig(obj, "spec", "nodeName") or name_of(obj)) for obj in objects)
        # Once it has run, the fleet's key is woken by the tags that it waits on.
        is_ours = resource == CONFIG_MAPS and any(map(stubs.tags_of, objects))
        if is_ours or resource == EXCEPTIONS or (resource == NODES and not (old and new)):
            yield fleet_pass.KEY

    def _has_no_rules(self, cache: Cache) -> bool:
        """Redis is not asked for each Node of a list. A policy's own event ends this memory at once."""
        if (
            not (self.settings.file or self.stand_in)
            and time.monotonic() > self._no_policy_until
            and not cache.count(POLICIES)
        ):
            self._no_policy_until = time.monotonic() + 1
        return not self.stand_in and time.monotonic() <= self._no_policy_until

    def records(self, resource: Resource, old: Obj | None, new: Obj | None) -> Iterable[Record]:
        if resource in (NODES, CONFIG_MAPS, POLICIES):
            return history.records_between(old, new) if resource == NODES else ()
        found = deeds.of_agent(old, new) if resource == NODE_AGENTS else deeds.of_request(old, new)
        return (Record(DEEDS, deed) for deed in found)

    def decide(self, key: Key, view: View) -> Plan:
        if (refusal := self.files.refusal) and not self.stand_in:
            report = Report(refusal, stalls=(Stall("file", refusal),))
            return Plan(
                actions=tuple(self.take_back(key, view)), notes=view.notes.get(key, {}), report=report
            )
        if not key.node:
            return fleet_pass.decide(self.config(view), view, {})
        if key.node.startswith(policy_pass.PREFIX):
            return policy_pass.decide(
                self.config(view), self.file, view, key.node.removeprefix(policy_pass.PREFIX), {}
            )
        if not (node := view.get(NODES, key.node)):
            answers = requests.patches(view, key.node, requests.NO_NODE)
            return Plan(actions=tuple(answers), report=Report("no such node"))
        config = self.config(view, node)
        if not (config.version or config.policy_of(node) or _had_a_policy(node)):
            answers = requests.patches(view, key.node, requests.NO_PROFILE)
            return Plan(
                actions=tuple(answers), report=Report("no policy selects it", applies=bool(config.policies))
            )
        return node_pass.decide(Inputs(config, view, Draft.of(node), {}))

    def take_back(self, key: Key, view: View) -> Iterable[Patch]:
        return orders.patches(view, key.node, None)

    def call_off(self, pauses: Pauses, reader: Reader) -> Iterable[Patch]:
        return orders.withdrawals(pauses, reader)

    def admit(self, node: Obj, admission: Obj, view: View) -> list[Obj]:
        return admissions.recheck(self.config(view, node), view, node, admission)

    def pause_names(self, ids_of: Callable[[Resource], list[str]]) -> list[str] | None:
        try:
            return [*self.file.profiles, *ids_of(POLICIES)] or None
        except UsageError:  # A broken file must not stand in the way of a pause.
            return None


def _newly_bad_or_mended(old: Obj | None, new: Obj | None) -> list[Standing]:
    bad = [standing for node in (old, new) if (standing := standing_on(node)).refusal]
    return bad if old and len(bad) == 1 else []


def _had_a_policy(obj: Obj) -> bool:
    return bool(standing_on(obj).policy)
