"""What maintenance reads and indexes, and its part in the writer's admissions."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from queueworker.agent import node_agents
from queueworker.agent.node_agents import NODE_AGENTS
from queueworker.contract.actions import Patch
from queueworker.contract.key import Key
from queueworker.contract.optional import Files, Gauge, Line, Validation
from queueworker.contract.plan import Plan, Report, Stall
from queueworker.contract.sync import Source, Sync
from queueworker.contract.view import Cache, View
from queueworker.errors import UsageError
from queueworker.formats import yamlfile
from queueworker.kube.objects import NODES, Obj, Resource, name_of
from queueworker.syncs.maintenance.checks import requested
from queueworker.syncs.maintenance.checks.requested import REQUESTS
from queueworker.syncs.maintenance.file import loader
from queueworker.syncs.maintenance.file.disk import ConfigFile
from queueworker.syncs.maintenance.gate import admissions
from queueworker.syncs.maintenance.gate.situation import Inputs
from queueworker.syncs.maintenance.machine import conditions, node_pass, requests
from queueworker.syncs.maintenance.record import index
from queueworker.syncs.maintenance.record.draft import Draft
from queueworker.syncs.maintenance.reports import explain, overview
from queueworker.syncs.maintenance.settings import NAME, PAUSE_KIND, Settings
from queueworker.syncs.maintenance.work import orders


class MaintenanceSync(Sync):
    name = section = NAME
    Settings = Settings
    pause_kind = PAUSE_KIND
    sources = (
        Source(NODE_AGENTS, node_agents.keep, optional=True),
        Source(REQUESTS, requested.keep, optional=True),
    )

    def __init__(self, settings: Any, namespace: str) -> None:
        super().__init__(settings, namespace)
        self.enabled = settings.file is not None
        self.node_conditions = conditions.TYPES if settings.conditions else ()

    @cached_property
    def file(self) -> ConfigFile:
        """It is read on first use, since a watcher needs neither the file nor its secrets."""
        return ConfigFile(self.settings.file, self.settings, self.namespace)

    def tags(self, resource: Resource, obj: Obj) -> Iterable[str]:
        if resource == REQUESTS:
            return [requested.for_node(obj["spec"]["nodeName"])]
        return index.tags_of(obj, self.settings.default_profiles) if resource == NODES else ()

    def keys(self, resource: Resource, old: Obj | None, new: Obj | None, cache: Cache) -> Iterable[Key]:
        if resource == NODES:
            return super().keys(resource, old, new, cache)
        objects = filter(None, (old, new))
        return {
            self.key(obj["spec"]["nodeName"] if resource == REQUESTS else name_of(obj)) for obj in objects
        }

    def decide(self, key: Key, view: View) -> Plan:
        if not (node := view.get(NODES, key.node)):
            return Plan(
                actions=tuple(requests.patches(view, key.node, requests.NO_NODE)),
                report=Report("no such node"),
            )
        return node_pass.decide(Inputs(self.file.config, view, Draft.of(node), {}))

    def take_back(self, key: Key, view: View) -> Iterable[Patch]:
        return orders.patches(view, key.node, None)

    def admit(self, node: Obj, admission: Obj, view: View) -> list[Obj]:
        return admissions.recheck(self.file.config, view, node, admission)

    def files(self) -> Files:
        file = self.file
        return Files(file.config.version, file.config.fingerprint, file.rejected, tuple(file.warnings))

    def reload(self) -> None:
        if "file" in vars(self):
            self.file.reload()

    def validate(self, found: Validation, given: Path | None) -> None:
        if path := given or self.settings.file:
            found.files.append(str(path))
            loaded = loader.load(yamlfile.read_bytes(path), str(path), self.settings)
            found.findings += loaded.findings
            found.profiles += loaded.config.profiles if loaded.config else ()

    def pause_names(self) -> list[str] | None:
        try:
            return list(self.file.config.profiles) if self.enabled else None
        except UsageError:  # A broken file must not stand in the way of a pause.
            return None

    def explanation(self, details: Obj) -> Iterable[Line]:
        yield from (Line(1, text, "bad") for text in details.get("unknownProfiles", ()))
        yield from (line for profile in details["profiles"] for line in explain.profile_lines(profile))

    def overview(self, view: View) -> Iterable[Line]:
        return overview.lines(self.file.config, view)

    def states(self, view: View) -> dict[str, list[str]]:
        return overview.states(self.file.config if self.pause_names() else None, view)

    def gauges(self, cache: Cache, stalls: list[Stall]) -> Iterable[Gauge]:
        return explain.gauges(cache, stalls)
