"""Reading and setting pauses at the API server, so that they hold even while no watcher runs."""

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

import orjson

from queueworker.contract import AUTHORS, CONFIG_MAP, Key, Pause, Pauses, Refused, moment
from queueworker.contract.pauses import RECENT_DEEDS, deed_about, recent_deeds
from queueworker.formats.times import timestamp, utcnow
from queueworker.kube.failures import retrying_conflicts
from queueworker.kube.objects import CONFIG_MAPS, Obj, json_annotation
from queueworker.kube.patches import annotating, merged

if TYPE_CHECKING:
    from queueworker.kube.client import Kube

FRESH_FOR = 1
_DEEDS_KEPT = 30
_RENEWED_AFTER = 0.8  # One thread renews the answer early, so that the others need not all ask at once.


class Paused(Refused):
    def __init__(self, pause: Pause) -> None:
        super().__init__("paused", str(pause))
        self.scope = pause.scope


class PauseSwitch:
    def __init__(self, kube: "Kube", namespace: str) -> None:
        self._kube = kube
        self._metadata = {"namespace": namespace, "name": CONFIG_MAP}
        self._id = f"{namespace}/{CONFIG_MAP}"
        self._known = (float("-inf"), Pauses())
        self._asked = float("-inf")

    def current(self) -> Pauses:
        """The answer is at most a second old."""
        now = time.monotonic()
        if now - self._known[0] > FRESH_FOR or now - self._asked > _RENEWED_AFTER:
            self._asked = now
            self._known = (now, Pauses(self._kube.get(CONFIG_MAPS, self._id)))
        return self._known[1]

    def check(self, key: Key, more_scopes: Iterable[str] = ()) -> None:
        """Call this before every change. It also raises if the pauses cannot be read."""
        if pause := self.current().stopping(key, more_scopes):
            raise Paused(pause)

    def pause(self, scope: str, reason: str, by: str) -> Pauses:
        """Return once it holds. Until then a role may go by an older answer."""
        since = timestamp(utcnow())
        deed = deed_about("pause", scope, since, cause=reason[:1000], by=by) | {"time": moment(utcnow())}
        pauses = self.note(deed, {scope: reason}, {scope: {"by": by, "since": since}})
        time.sleep(FRESH_FOR)
        return pauses

    def resume(self, scope: str, reason: str, by: str) -> Pauses:
        deed = deed_about("resume", scope, moment(utcnow()), cause=reason[:1000], by=by)
        return self.note(deed, {scope: None}, {scope: None})

    def note(self, deed: Obj, data: Obj | None = None, authors: Obj | None = None) -> Pauses:
        """Leave a deed for the journal, in one write with any change of the pauses."""

        def attempt() -> Obj:
            current = self._kube.get(CONFIG_MAPS, self._id) or {"metadata": self._metadata}
            notes = {
                AUTHORS: merged(json_annotation(current, AUTHORS), authors or {}),
                RECENT_DEEDS: [*recent_deeds(current), deed][-_DEEDS_KEPT:],
            }
            changes = annotating({key: orjson.dumps(value).decode() for key, value in notes.items()})
            return self._kube.save(CONFIG_MAPS, merged(current, changes | {"data": data or {}}))

        return Pauses(retrying_conflicts(attempt))
