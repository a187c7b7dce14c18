"""The public interface for maintenance plugins. docs/plugins.md has an example."""

from queueworker.syncs.intents import Message
from queueworker.syncs.maintenance.plugin import Check, Notifier, Step, Trigger

__all__ = ["Check", "Message", "Notifier", "Step", "Trigger"]
