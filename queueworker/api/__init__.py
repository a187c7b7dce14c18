"""The Python API, exported from `queueworker`."""

from queueworker.api.node_writer import NodeWriter

__all__ = ["NodeWriter"]
