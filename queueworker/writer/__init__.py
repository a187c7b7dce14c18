"""The only consumer of `node-writes`, and the only code that changes a Node."""

from queueworker.writer.writer import Writer

__all__ = ["Writer"]
