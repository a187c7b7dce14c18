"""The consumer of `sync`: reads, calls a sync, and carries out its plan."""

from queueworker.worker.worker import Worker

__all__ = ["Worker"]
