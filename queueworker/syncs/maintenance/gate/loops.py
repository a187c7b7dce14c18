"""Counts how often in a row a profile has come back from maintenance and been due again at once."""

from typing import NamedTuple

from queueworker.kube.objects import Obj, dig
from ..record import STATES
from .situation import Situation

_ROUNDS = 3
_FIRST_REST, _LONGEST_REST = 10, 600
_LONGEST_ROUND = 1800  # A slower cycle is taken for a schedule.


class Rest(NamedTuple):
    rounds: int
    seconds: float
    left: float


def note(now: Situation, *, is_due: bool) -> Obj:
    """Give the count for the next pass."""
    count = _with_this_round(now) if is_due else _earlier(now)
    return {"loops": {now.profile: count}} if count or _earlier(now) else {}


def rest(now: Situation) -> Rest | None:
    """Give the rest that the profile must finish before it moves towards maintenance again."""
    count = _with_this_round(now)
    if not (count and count["at"] == now.entry.since.timestamp() and count["rounds"] >= _ROUNDS):
        return None
    seconds = min(_FIRST_REST << min(count["rounds"] - _ROUNDS, 10), _LONGEST_REST)
    left = count["at"] + seconds - now.view.now.timestamp()
    return Rest(count["rounds"], seconds, left) if left > 0 else None


def _earlier(now: Situation) -> Obj | None:
    """`at` is when the profile last came back, and `state` the state that it came back to."""
    count: Obj | None = dig(now.notes, "loops", now.profile)
    return count if count and now.view.now.timestamp() - count["at"] < _LONGEST_ROUND else None


def _with_this_round(now: Situation) -> Obj | None:
    entry, count = now.entry, _earlier(now)
    if count and count["at"] == entry.since.timestamp():
        return count
    if entry.previous in STATES[STATES.index(entry.current) + 1 :]:  # It has only just come back.
        rounds = count["rounds"] + 1 if count else 1
        return {"at": entry.since.timestamp(), "rounds": rounds, "state": entry.current}
    has_rested = not entry.entering and entry.current == dig(count, "state")
    return None if has_rested else count
