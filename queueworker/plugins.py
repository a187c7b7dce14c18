"""The public interface for plugins. docs/plugins.md has examples."""

from importlib import import_module
from typing import TYPE_CHECKING

from queueworker.contract.node_sync import Decision, NodeSync
from queueworker.formats.schema import Seconds

if TYPE_CHECKING:
    from queueworker.syncs.maintenance.plugin.kinds import Check, Message, Notifier, Step, Trigger

__all__ = ["Check", "Decision", "Message", "NodeSync", "Notifier", "Seconds", "Step", "Trigger"]


def __getattr__(name: str) -> object:
    """The names of maintenance are loaded on first use, so that a sync does not depend on it."""
    if name in __all__:
        return getattr(import_module("queueworker.syncs.maintenance.plugin.kinds"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
