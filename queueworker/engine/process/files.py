"""Keeps the files of the syncs current in a worker or a writer."""

from queueworker.backoff import Backoff
from queueworker.engine.process.context import Context
from queueworker.engine.process.role import Role
from queueworker.kube.objects import Obj, digest

_LOOK_EVERY = 0.5


class DecidingRole(Role):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._settings_text = repr(context.settings)
        self._syncs = list(context.catalog.syncs.values())
        for sync in self._syncs:
            sync.files.in_force()  # A bad file stops the start: there is no last good one to fall back on.

    def begin(self) -> None:
        self.in_background(Backoff("reload", self.stop), self._reload, _LOOK_EVERY)

    def _reload(self) -> None:
        for sync in self._syncs:
            sync.files.reload()

    def state(self) -> Obj:
        files = [sync.files.in_force() for sync in self._syncs]
        return {
            "rules": "".join(each.rules for each in files) or None,
            "fingerprint": digest([self._settings_text, [each.fingerprint for each in files]]),
            "rejected": next((each.rejected for each in files if each.rejected), None),
            "warnings": [text for each in files for text in each.warnings],
        }
