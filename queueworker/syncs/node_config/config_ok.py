"""The ConfigOK condition, for whatever applies configuration to a node by its own means."""

import json
from typing import Any

from queueworker.client.caller import Caller
from queueworker.engine.settings import block_of
from queueworker.errors import UsageError, WriteFailed
from queueworker.kube.objects import Obj, annotations_of
from queueworker.kubelet_config import records
from queueworker.syncs.node_config.condition import STATUSES
from queueworker.syncs.node_config.settings import SECTION

_LONGEST = 2000


class ConfigOK(Caller):
    """Each method returns once its report is stored on the Node. The condition follows from that."""

    def __init__(self, node: str, **options: Any) -> None:
        """The options are those of NodeWriter."""
        super().__init__(**options)
        self._node = node

    def set(self, message: str, reason: str, status: str | bool) -> None:
        """Replace the base. A sync failure that is set stays on top of it."""
        status = str(status).capitalize()
        if status not in ("", *STATUSES):
            raise UsageError(f'"{status}" is not a status; use True, False or Unknown')
        fields = {"message": message[:_LONGEST], "reason": reason[:_LONGEST], "status": status}
        report = json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
        self._annotate(self._node, {records.REPORT: report}, "config report")

    def set_sync_failure(self, cause: str) -> None:
        self._annotate(self._node, {records.FAILURE: str(cause)[:_LONGEST]}, "config report")

    def clear_sync_failure(self) -> None:
        self._annotate(self._node, {records.FAILURE: None}, "config report")

    def _find(self, name: str) -> Obj:
        node = super()._find(name)
        if not block_of(self._context.settings, SECTION).enabled:
            raise UsageError("nodeConfig.enabled is false, so nothing would publish the report")
        if records.SOURCE in annotations_of(node):
            why = "it has an assigned config, so the sync owns ConfigOK"
            raise WriteFailed(name, f"{why}; `queueworker config clear {name}` hands it back")
        return node
