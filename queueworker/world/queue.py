"""Plays the queue: which keys are due, and the lines for budgets. engine/queue/lua has the real one."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import partial
from itertools import islice

from queueworker.contract import Key, Waiter
from queueworker.world.clock import Clock

_Line = tuple[str, tuple[str, ...]]  # Its name, and the tags that wake its first key.


class Queue:
    def __init__(self, clock: Clock) -> None:
        self.failing: dict[Key, str] = {}
        self._clock = clock
        self._due: dict[Key, None] = {}
        self._runs: dict[Key, int] = defaultdict(int)
        self._lines: dict[_Line, dict[Key, float]] = defaultdict(dict)

    def add(self, keys: Iterable[Key]) -> None:
        self._due |= dict.fromkeys(keys)

    def add_later(self, key: Key, seconds: float | None) -> None:
        """The timer lapses if the key runs before then, since each run asks for its own."""
        if seconds is not None:
            self._clock.after(seconds, partial(self._ring, key, self._runs[key]))

    def take(self, most: int) -> list[Key]:
        keys = list(islice(self._due, most))
        for key in keys:
            del self._due[key]
            self._runs[key] += 1
        return keys

    def stand_in_lines(self, key: Key, waiters: Iterable[Waiter]) -> None:
        wanted = {(waiter.line, waiter.wakes_on): waiter for waiter in waiters}
        for line in [line for line, keys in self._lines.items() if key in keys and line not in wanted]:
            was_first = self._first(line) == [key]
            del self._lines[line][key]
            self.add(self._first(line) if was_first else ())
        for line, waiter in wanted.items():
            has_joined, self._lines[line][key] = key not in self._lines[line], waiter.since
            if self._first(line) == [key]:
                self.add([key] if has_joined else ())
                self.add_later(key, waiter.wakes_in and waiter.wakes_in + 0.005)

    def fail(self, key: Key, error: str) -> None:
        """A failing key lets the others in its lines pass."""
        self.failing[key] = error
        self.add(first for line, keys in self._lines.items() if key in keys for first in self._first(line))

    def wake(self, tags: Collection[str]) -> None:
        """Add the first key of each line that waits on one of these tags."""
        for line in self._lines:
            self.add(self._first(line) if any(tag in tags for tag in line[1]) else ())

    def _first(self, line: _Line) -> list[Key]:
        able = [(since, key) for key, since in self._lines[line].items() if key not in self.failing]
        return [min(able)[1]] if able else []

    def _ring(self, key: Key, runs: int) -> None:
        if self._runs[key] == runs:
            self.add([key])
