"""What workers and writers both do beside their work: reload files, save the history, pause on a restore."""

from queueworker.backoff import Backoff
from queueworker.engine.process import restores
from queueworker.engine.process.context import Context
from queueworker.engine.process.role import Role
from queueworker.kube.objects import Obj, digest

_LOOK_EVERY = 0.5
_KEEP_EVERY = 1


class DecidingRole(Role):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._settings_text = repr(context.settings)
        self._syncs = list(context.catalog.syncs.values())
        self._keeping, self._pausing = Backoff("history", self.stop, longest=5), Backoff("restore", self.stop)
        for sync in self._syncs:
            sync.files.in_force()  # This reads the files, and may refuse the start.

    def begin(self) -> None:
        self.in_background(Backoff("reload", self.stop), self._reload, _LOOK_EVERY)
        self.in_background(self._pausing, lambda: restores.pause_if_noticed(self.context), _KEEP_EVERY)
        if not self.context.settings.dry_run:
            self.in_background(self._keeping, self._keep_history, _KEEP_EVERY)

    def wind_down(self) -> None:
        self.context.keeper.save_all_held()

    def _keep_history(self) -> None:
        if not self.context.tenure.rival():
            self.context.keeper.tick()

    def _reload(self) -> None:
        for sync in self._syncs:
            sync.files.reload()

    def state(self) -> Obj:
        files = [sync.files.in_force() for sync in self._syncs]
        unsaved = self._keeping.error and f"the history cannot be saved: {self._keeping.error}"
        return {
            "problem": self.backoff.error or self._pausing.error or unsaved,
            "rules": "".join(each.rules for each in files) or None,
            "fingerprint": digest([self._settings_text, [each.fingerprint for each in files]]),
            "rejected": next((each.rejected for each in files if each.rejected), None),
            "warnings": [text for each in files for text in each.warnings],
        }
