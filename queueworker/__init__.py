"""Keeps the nodes of a Kubernetes cluster in order. The names below are the whole Python API."""

from importlib import import_module
from typing import TYPE_CHECKING

from queueworker.errors import QueueworkerError, WriteFailed, WriteOutcomeUnknown, WriteWithdrawn

if TYPE_CHECKING:
    from queueworker.api import ConfigOK, NodeWriter

__all__ = [
    "ConfigOK",
    "NodeWriter",
    "QueueworkerError",
    "WriteFailed",
    "WriteOutcomeUnknown",
    "WriteWithdrawn",
]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `queueworker --help` does not wait for the clients.
    if name in __all__:
        return getattr(import_module("queueworker.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
