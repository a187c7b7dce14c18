"""Keeps the maintenance file of a worker or a writer current."""

from collections.abc import Callable

from queueworker.kube.objects import Obj
from queueworker.role.lifecycle import Role, Setbacks

_LOOK_EVERY = 0.5


class Rules:
    def __init__(self, role: Role) -> None:
        """Raises if the file does not load: at the start there is no last good one to fall back on."""
        self._role = role
        sync = role.context.catalog.maintenance
        self.file = sync and sync.file

    def follow(self, after_each_look: Callable[[bool], None] = lambda reloaded: None) -> None:
        if file := self.file:
            setbacks = Setbacks("reload", self._role.stop)
            self._role.in_background(setbacks, lambda: after_each_look(file.reload()), _LOOK_EVERY)

    def state(self) -> Obj:
        return {"rules": self.file.config.version, "rejected": self.file.rejected} if self.file else {}
