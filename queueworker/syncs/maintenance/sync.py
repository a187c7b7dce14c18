"""Maintenance as the engine sees it. docs/architecture.md follows one visit from here."""

from collections.abc import Iterable
from typing import Any

from queueworker.agent import node_agents
from queueworker.agent.node_agents import NODE_AGENTS
from queueworker.contract import DEEDS, Cache, Key, Patch, Plan, Record, Report, Source, Sync, View
from queueworker.kube.objects import NODES, Obj, Resource, name_of
from .checks import requested
from .checks.requested import REQUESTS
from .file.disk import ConfigFile
from .gate import Inputs, admissions
from .machine import conditions, node_pass, requests
from .record import Draft, deeds, history, index
from .settings import NAME, PAUSE_KIND, Settings
from .work import orders


class MaintenanceSync(Sync):
    name = section = NAME
    Settings = Settings
    pause_kind = PAUSE_KIND
    book = history.BOOK
    pauses_after_a_restore = True
    sources = (
        Source(NODE_AGENTS, node_agents.keep, optional=True),
        Source(REQUESTS, requested.keep, optional=True),
    )

    def __init__(self, settings: Any, namespace: str) -> None:
        super().__init__(settings, namespace)
        self.enabled = settings.file is not None
        self.node_conditions = conditions.TYPES if settings.conditions else ()
        self.files: ConfigFile = ConfigFile(settings, namespace)

    def tags(self, resource: Resource, obj: Obj) -> Iterable[str]:
        if resource == REQUESTS:
            return [requested.for_node(obj["spec"]["nodeName"])]
        return index.tags_of(obj, self.settings.default_profiles) if resource == NODES else ()

    def keys(self, resource: Resource, old: Obj | None, new: Obj | None, cache: Cache) -> Iterable[Key]:
        if resource == NODES:
            return super().keys(resource, old, new, cache)
        objects = filter(None, (old, new))
        return {self.key(o["spec"]["nodeName"] if resource == REQUESTS else name_of(o)) for o in objects}

    def records(self, resource: Resource, old: Obj | None, new: Obj | None) -> Iterable[Record]:
        if resource == NODES:
            return history.records_between(old, new)
        found = deeds.of_request(old, new) if resource == REQUESTS else deeds.of_agent(old, new)
        return (Record(DEEDS, deed) for deed in found)

    def decide(self, key: Key, view: View) -> Plan:
        if not (node := view.get(NODES, key.node)):
            answers = requests.patches(view, key.node, requests.NO_NODE)
            return Plan(actions=tuple(answers), report=Report("no such node"))
        return node_pass.decide(Inputs(self.files.config, view, Draft.of(node), {}))

    def take_back(self, key: Key, view: View) -> Iterable[Patch]:
        return orders.patches(view, key.node, None)

    def admit(self, node: Obj, admission: Obj, view: View) -> list[Obj]:
        return admissions.recheck(self.files.config, view, node, admission)
