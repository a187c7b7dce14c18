"""Maintenance as the engine sees it. docs/architecture.md follows one visit from here."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from queueworker.agent import node_agents
from queueworker.agent.node_agents import NODE_AGENTS
from queueworker.contract import (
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
from queueworker.formats.selectors import Selector
from queueworker.kube.objects import CONFIG_MAPS, NODES, Obj, Resource, dig, labels_of, name_of
from .checks import requested
from .checks.requested import REQUESTS
from .checks.skips import EXCEPTIONS
from .file.disk import ConfigFile
from .gate import Inputs, admissions
from .machine import conditions, fleet_pass, node_pass, requests
from .record import Draft, deeds, history, index, stubs
from .settings import NAME, PAUSE_KIND, Settings, WithMasters
from .work import orders


class MaintenanceSync(Sync):
    name = section = NAME
    Settings = Settings
    pause_kind = PAUSE_KIND
    book = history.BOOK
    pauses_after_a_restore = True

    def __init__(self, settings: Any, namespace: str) -> None:
        super().__init__(settings, namespace)
        self.enabled = settings.file is not None
        self.node_conditions = conditions.TYPES if settings.conditions else ()
        self.files: ConfigFile = ConfigFile(settings, namespace)
        self.sources = (
            Source(NODE_AGENTS, node_agents.keep, optional=True),
            Source(REQUESTS, requested.keep, optional=True),
            Source(EXCEPTIONS, requested.keep, optional=True),
            Source(CONFIG_MAPS, stubs.keep, namespace),
        )

    def consult(self, blocks: Mapping[str, Any]) -> None:
        """The selectors become part of our settings, since the index must be built anew when they change."""
        selectors = getattr(blocks.get("masters"), "selectors", ())
        self.settings = WithMasters.model_construct(**dict(self.settings), masters=selectors)
        self._masters = list(map(Selector, selectors))

    def tags(self, resource: Resource, obj: Obj) -> Iterator[str]:
        if resource == NODES:
            yield from index.tags_of(obj, self.settings.default_profiles)
            yield from [index.MASTER] if any(each.matches(labels_of(obj)) for each in self._masters) else []
        elif resource == CONFIG_MAPS:
            yield from stubs.tags_of(obj)
        elif resource != NODE_AGENTS:
            yield requested.for_node(obj["spec"]["nodeName"])

    def keys(self, resource: Resource, old: Obj | None, new: Obj | None, cache: Cache) -> Iterator[Key]:
        objects = list(filter(None, (old, new)))
        if resource == NODES:
            yield from super().keys(resource, old, new, cache)
        elif resource == CONFIG_MAPS:
            yield from (self.key(obj["data"]["node"]) for obj in objects if stubs.is_stub(obj) and new)
        else:
            yield from (self.key(dig(obj, "spec", "nodeName") or name_of(obj)) for obj in objects)
        # Once it has run, the fleet's key is woken by the tags that it waits on.
        is_ours = resource == CONFIG_MAPS and any(map(stubs.tags_of, objects))
        if is_ours or resource == EXCEPTIONS or (resource == NODES and not (old and new)):
            yield fleet_pass.KEY

    def records(self, resource: Resource, old: Obj | None, new: Obj | None) -> Iterable[Record]:
        if resource in (NODES, CONFIG_MAPS):
            return history.records_between(old, new) if resource == NODES else ()
        found = deeds.of_agent(old, new) if resource == NODE_AGENTS else deeds.of_request(old, new)
        return (Record(DEEDS, deed) for deed in found)

    def decide(self, key: Key, view: View) -> Plan:
        if refusal := self.files.refusal:
            report = Report(refusal, stalls=(Stall("file", refusal),))
            return Plan(
                actions=tuple(self.take_back(key, view)), notes=view.notes.get(key, {}), report=report
            )
        if not key.node:
            return fleet_pass.decide(self.files.config, view, {})
        if not (node := view.get(NODES, key.node)):
            answers = requests.patches(view, key.node, requests.NO_NODE)
            return Plan(actions=tuple(answers), report=Report("no such node"))
        return node_pass.decide(Inputs(self.files.config, view, Draft.of(node), {}))

    def take_back(self, key: Key, view: View) -> Iterable[Patch]:
        return orders.patches(view, key.node, None)

    def call_off(self, pauses: Pauses, reader: Reader) -> Iterable[Patch]:
        return orders.withdrawals(pauses, reader)

    def admit(self, node: Obj, admission: Obj, view: View) -> list[Obj]:
        return admissions.recheck(self.files.config, view, node, admission)
