"""Links from Machines to their Nodes."""

from queueworker.syncs.machines.sync import MachinesSync

__all__ = ["MachinesSync"]
