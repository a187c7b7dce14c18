"""What maintenance reads and indexes, and its part in the writer's admissions."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from queueworker.kube import objects
from queueworker.kube.objects import NODES, Obj, Resource, dig, labels_of, pick
from queueworker.syncs.base import Sync
from queueworker.syncs.intents import LeaseClaim, Plan
from queueworker.syncs.maintenance import cordons, node_pass, state, transitions
from queueworker.syncs.maintenance.checks.budgets import NOT_READY
from queueworker.syncs.maintenance.file import ConfigFile
from queueworker.syncs.maintenance.plugin import Step
from queueworker.syncs.view import View

DRAINING = "draining"


class MaintenanceSync(Sync):
    name = "maintenance"

    def __init__(self, path: Path, max_not_ready: float | None) -> None:
        self._arguments = (path, max_not_ready)

    @cached_property
    def file(self) -> ConfigFile:
        """Read on first use: a watcher needs neither the file nor its secrets."""
        return ConfigFile(*self._arguments)

    def reload_if_loaded(self) -> None:
        if "file" in vars(self):
            self.file.reload()

    @property
    def rules(self) -> str:
        return self.file.config.version

    def reads(self, node: Obj) -> object:
        conditions = {c.get("type"): c.get("status") for c in dig(node, "status", "conditions") or ()}
        return [
            pick(node["metadata"], "uid", "labels", "annotations", "finalizers"),
            node["spec"],
            conditions,
        ]

    def terms(self, resource: Resource, obj: Obj) -> Iterator[str]:
        labels = labels_of(obj)
        yield from (state.label_term(*label) for label in labels.items())
        if known := state.readable_state(obj):
            yield from (
                state.state_term(n, e.current) for n, e in known.profiles.items() if e.current in state.STATES
            )
        if not objects.is_ready(obj) and labels.get(state.STATE_LABEL) != state.IN_MAINTENANCE:
            yield NOT_READY
        if cordons.DRAINS in objects.annotations_of(obj):
            yield DRAINING

    def decide(self, node_name: str, view: View) -> Plan:
        node = view.get(NODES, node_name)
        return node_pass.decide(self.file.config, node, view, {}) if node else Plan(summary="no such node")

    def admit(self, node: Obj, admission: Obj, rules: str, view: View) -> list[LeaseClaim] | None:
        config, profile = self.file.config, admission["profile"]
        if config.version != rules:
            return None
        attached = state.Entry(state.format_time(view.now), state.OPERATIONAL, state.OPERATIONAL)
        step = Step(node, profile, state.read_state(node).profiles.get(profile, attached), view)
        return transitions.recheck(config, step, admission["index"], admission["results"])
