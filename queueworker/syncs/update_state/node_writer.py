"""A node's update state, written through the writer."""

from typing import Any, Literal, TypeVar

from queueworker import logs
from queueworker.agent import updates
from queueworker.client.caller import Caller
from queueworker.errors import QueueworkerError, UsageError
from queueworker.syncs.update_state.annotations import MAX_REASON, PREFIX

Cause = TypeVar("Cause", bound=BaseException | str)


class NodeWriter(Caller):
    """Each method returns once its write has landed, and raises `WriteFailed` otherwise."""

    def __init__(self, *, via: Literal["redis", "cluster"] = "redis", **options: Any) -> None:
        """With `via="cluster"` it needs no Redis, only the credentials of the node's agent."""
        if via not in ("redis", "cluster"):
            raise UsageError(f'via is "{via}"; use "redis" or "cluster"')
        super().__init__(**options)
        self._via = via

    def set_working(self, node: str) -> None:
        self._set(node, "working", state="Working")

    def set_done(self, node: str, config: str) -> None:
        if not config:
            raise UsageError("the config's name is empty; name the config that the node now runs")
        self._set(node, "done", state="Done", currentConfig=config, reason="")

    def set_degraded(self, node: str, error_or_text: BaseException | str) -> None:
        reason = str(error_or_text)[:MAX_REASON]
        if not reason and isinstance(error_or_text, BaseException):
            reason = type(error_or_text).__name__
        logs.info(f"Marking degraded due to: {' '.join(reason.split())}", node=node)
        self._set(node, "degraded", state="Degraded", reason=reason)

    def set_degraded_quietly(self, node: str, error_or_text: Cause) -> Cause:
        """Hand back what was given, so that a failed write cannot hide the original error."""
        try:
            self.set_degraded(node, error_or_text)
        except QueueworkerError as error:
            logs.warning(f"Error while setting degraded: {error}", node=node)
        return error_or_text

    def set_ssh_accessed(self, node: str) -> None:
        self._set(node, "ssh-accessed", ssh="accessed")

    def _set(self, node: str, command: str, **values: str) -> None:
        self._annotate(node, {PREFIX + key: value for key, value in values.items()}, f"node {command}")

    def _send(self, node_name: str, annotations: dict[str, str | None], cause: str) -> None:
        if self._via == "cluster":
            updates.send(self._context.kube, node_name, annotations, self._timeout)
        else:
            super()._send(node_name, annotations, cause)
