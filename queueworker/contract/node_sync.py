"""The small contract for a sync in someone else's package, and its bridge to the full one."""

from abc import abstractmethod
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import EntryPoint
from typing import Any

from queueworker.contract.actions import NodePatch
from queueworker.contract.editing import editable, editing, edits
from queueworker.contract.key import Key
from queueworker.contract.plan import Plan, Report
from queueworker.contract.sync import Sync
from queueworker.contract.view import View
from queueworker.formats.schema import Section
from queueworker.kube.objects import NODES


@dataclass(frozen=True)
class Decision:
    reason: str = ""  # `explain` shows this, and `plan` and the journal give it as the cause of a change.
    again: float | None = None  # The node is decided again after this many seconds, even if nothing changes.


class NodeSync(Section):
    """Keeps something about each node in order. Its fields are its block of the settings."""

    @abstractmethod
    def decide(self, node: dict[str, Any], now: datetime) -> Decision | None:
        """Edit `node` until it is as it should be. This runs often, so it must change nothing else."""


class PluginSync(Sync):
    def __init__(self, name: str, plugin: NodeSync, namespace: str) -> None:
        super().__init__(plugin, namespace)
        self.name, self.enabled = name, True

    def decide(self, key: Key, view: View) -> Plan:
        """Let the plugin edit a copy of the Node, and propose the difference."""
        if not (node := view.get(NODES, key.node)):
            return Plan()
        with editing(edited := editable(node), self.name):
            decision = self.settings.decide(edited, view.now) or Decision()
        body, reason = edits(node, edited), str(decision.reason)[:1000]
        return Plan(
            node_patch=NodePatch(node, body, reason or f"{self.name} wants it") if body else None,
            again=None if decision.again is None else min(max(float(decision.again), 0.1), 86400),
            report=Report(reason or ("a change is due" if body else "nothing to change")),
        )


def plugin_from(entry_point: EntryPoint, base: Any) -> Any:
    try:
        found = entry_point.load()
    except Exception as error:
        raise ValueError(f"the plugin {entry_point.name} cannot be imported: {error}") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        wanted = f"queueworker.plugins.{base.__name__}"
        raise ValueError(f"the plugin {entry_point.name} is not a subclass of {wanted}")
    if lacking := getattr(found, "__abstractmethods__", ()):
        raise ValueError(f"the plugin {entry_point.name} lacks the method {', '.join(lacking)}")
    return found
