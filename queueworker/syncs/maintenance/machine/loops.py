"""Slows down a profile that comes back from maintenance and sets out again at once, round after round."""

from queueworker.formats.times import format_duration
from queueworker.kube.objects import name_of
from queueworker.syncs.maintenance.machine.progress import Progress
from queueworker.syncs.maintenance.record.state import STATES

_ROUNDS = 3
_FIRST_REST, _LONGEST_REST = 10, 600
_LONGEST_ROUND = 1800  # A slower cycle is taken for a schedule.


class LoopGuard:
    def __init__(self, progress: Progress, profile: str) -> None:
        self._progress = progress
        self._profile = profile
        self._entry = progress.state.profiles[profile]
        self._last = progress.earlier_notes.get("loops", {}).get(profile)
        if self._last and progress.view.now.timestamp() - self._last["at"] < _LONGEST_ROUND:
            progress.notes.setdefault("loops", {})[profile] = self._last

    def holds_back(self, target: str) -> bool:
        """Call this when the profile wants to move. Coming back is never held, since that frees a place."""
        entry, progress = self._entry, self._progress
        if STATES.index(target) <= STATES.index(entry.current):
            return False
        loop = progress.notes.get("loops", {}).get(self._profile) or {"at": None, "rounds": 0}
        if loop["at"] != entry.since.timestamp():
            if entry.previous not in STATES[STATES.index(entry.current) + 1 :]:
                if not entry.entering and entry.current == loop.get("state"):
                    del progress.notes["loops"][self._profile]  # It came to rest in between.
                return False
            loop = {"at": entry.since.timestamp(), "rounds": loop["rounds"] + 1, "state": entry.current}
            progress.notes.setdefault("loops", {})[self._profile] = loop
        if loop["rounds"] < _ROUNDS:
            return False
        rest = min(_FIRST_REST << min(loop["rounds"] - _ROUNDS, 10), _LONGEST_REST)
        if (left := loop["at"] + rest - progress.view.now.timestamp()) <= 0:
            return False
        message = (
            f"Profile {self._profile} of {name_of(progress.stored)} came back and was due again at once, "
            f"{loop['rounds']} times in a row, so it rests for {format_duration(rest)}; "
            "make its way out wait until the node is no longer due"
        )
        progress.warn("MaintenanceLoop", message)
        progress.stall("loop", message)
        progress.again_in(left)
        return True
