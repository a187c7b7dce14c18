"""The pauses in force, read from the API server so that they hold even while no watcher runs."""

import time
from collections.abc import Iterable

from queueworker.contract import CONFIG_MAP, Key, Pause, Pauses, Reader, Refused
from queueworker.kube.objects import CONFIG_MAPS

FRESH_FOR = 1
_RENEWED_AFTER = 0.8  # One thread renews the answer early, so that the others need not all ask at once.


class Paused(Refused):
    def __init__(self, pause: Pause) -> None:
        super().__init__("paused", str(pause))
        self.scope = pause.scope


class PauseSwitch:
    def __init__(self, reader: Reader, namespace: str) -> None:
        self._reader = reader
        self._id = f"{namespace}/{CONFIG_MAP}"
        self._known = (float("-inf"), Pauses())
        self._asked = float("-inf")

    def current(self) -> Pauses:
        """The answer is at most a second old."""
        now = time.monotonic()
        if now - self._known[0] > FRESH_FOR or now - self._asked > _RENEWED_AFTER:
            self._asked = now
            self._known = (now, Pauses(self._reader.get(CONFIG_MAPS, self._id)))
        return self._known[1]

    def check(self, key: Key, more_scopes: Iterable[str] = ()) -> None:
        """Call this before every change. It also raises if the pauses cannot be read."""
        if pause := self.current().stopping(key, more_scopes):
            raise Paused(pause)
