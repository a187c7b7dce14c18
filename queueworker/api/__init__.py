"""The Python API, exported from `queueworker`."""

from queueworker.api.config_ok import ConfigOK
from queueworker.api.node_writer import NodeWriter

__all__ = ["ConfigOK", "NodeWriter"]
