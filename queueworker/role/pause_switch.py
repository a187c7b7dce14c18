"""The pauses in force, read from the API server so that they hold even while no watcher runs."""

import time

from queueworker.kube.objects import CONFIG_MAPS
from queueworker.syncs.pauses import CONFIG_MAP, Pauses
from queueworker.syncs.view import Reader

_FRESH_FOR = 1


class PauseSwitch:
    def __init__(self, reader: Reader, namespace: str) -> None:
        self._reader = reader
        self._id = f"{namespace}/{CONFIG_MAP}"
        self._known = (float("-inf"), Pauses())

    def current(self) -> Pauses:
        """At most a second old. Ask before every change: if it cannot be read, this raises."""
        if time.monotonic() - self._known[0] > _FRESH_FOR:
            self._known = (time.monotonic(), Pauses(self._reader.get(CONFIG_MAPS, self._id)))
        return self._known[1]
