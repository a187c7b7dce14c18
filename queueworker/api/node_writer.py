"""A node's update state, written through the writer."""

from typing import TypeVar

from queueworker import logs
from queueworker.api.caller import Caller
from queueworker.errors import QueueworkerError, UsageError
from queueworker.syncs import update_state

Cause = TypeVar("Cause", bound=BaseException | str)


class NodeWriter(Caller):
    """Each method returns once its write has landed, and raises `WriteFailed` otherwise."""

    def set_working(self, node: str) -> None:
        self._annotate(node, update_state.working(), "node working")

    def set_done(self, node: str, config: str) -> None:
        if not config:
            raise UsageError("the config's name is empty; name the config that the node now runs")
        self._annotate(node, update_state.done(config), "node done")

    def set_degraded(self, node: str, error_or_text: BaseException | str) -> None:
        reason = str(error_or_text)
        if not reason and isinstance(error_or_text, BaseException):
            reason = type(error_or_text).__name__
        logs.info(
            f"Marking degraded due to: {' '.join(reason[: update_state.MAX_REASON].split())}", node=node
        )
        self._annotate(node, update_state.degraded(reason), "node degraded")

    def set_degraded_quietly(self, node: str, error_or_text: Cause) -> Cause:
        """Hands back what it was given, so that a failed write cannot hide the original error."""
        try:
            self.set_degraded(node, error_or_text)
        except QueueworkerError as error:
            logs.warning(f"Error while setting degraded: {error}", node=node)
        return error_or_text

    def set_ssh_accessed(self, node: str) -> None:
        self._annotate(node, update_state.ssh_accessed(), "node ssh-accessed")
