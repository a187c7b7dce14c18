"""List and watch the cluster, keep trimmed snapshots in Redis, and turn relevant changes into keys."""

from watchers.watcher import Watcher

__all__ = ["Watcher"]
