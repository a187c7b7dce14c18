"""A queue that comes to rest. A real one looks again for ever, but in a forecast nobody mends anything."""

from collections import Counter

from queueworker.contract import Key
from queueworker.world.clock import Clock
from queueworker.world.queue import Queue

_A_POLL = 60  # A timer below this only looks for a change in what is not watched.
# A key's first polls keep their times. The next come a minute apart, and the rest ever more rarely.
_EXACT, _STEADY = 8, 45
_DAY = 86400
_CHANCES = 8  # After this many longer timers during which no visit has ended, a key gets no more.


class PatientQueue(Queue):
    def __init__(self, clock: Clock) -> None:
        super().__init__(clock)
        self.polls: Counter[Key] = Counter()  # Since the key's node last changed.
        self.waits: Counter[Key] = Counter()  # Since any visit last ended.

    def add_later(self, key: Key, seconds: float | None) -> None:
        if seconds is None:
            return
        if seconds >= _A_POLL:
            self._set(key, seconds, self.waits, is_worth_it=self.waits[key] < _CHANCES)
        else:
            polls = min(self.polls[key], 100)
            slower = min(seconds * 2 ** max(polls - _EXACT, 0), _A_POLL) * 4 ** max(polls - _STEADY, 0)
            self._set(key, slower, self.polls, is_worth_it=slower < _DAY)

    def _set(self, key: Key, seconds: float, counter: Counter[Key], *, is_worth_it: bool) -> None:
        def ring(runs: int = self._runs[key]) -> None:
            if self._runs[key] == runs:
                counter[key] += 1
                self.add([key])

        if is_worth_it:
            self._clock.after(seconds, ring)
