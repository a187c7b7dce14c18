"""Plays the queue: which keys are due, and the lines for budgets. engine/queue/lua has the real one."""

from bisect import bisect_left, insort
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
        self._lines: dict[_Line, list[tuple[float, Key]]] = defaultdict(list)  # Each is kept in order.
        self._places: dict[Key, dict[_Line, float]] = {}
        self._woken_by: dict[str, set[_Line]] = defaultdict(set)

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
        wanted, before = {(each.line, each.wakes_on): each for each in waiters}, self._places.get(key, {})
        led = {line for line in before if self._first(line) == [key]}
        for line, since in before.items():
            del self._lines[line][bisect_left(self._lines[line], (since, key))]
            has_moved = line not in wanted or wanted[line].since > since
            self.add(self._first(line) if line in led and has_moved else ())
        self._places[key] = {line: waiter.since for line, waiter in wanted.items()}
        for line, waiter in wanted.items():
            insort(self._lines[line], (waiter.since, key))
            for tag in waiter.wakes_on:
                self._woken_by[tag].add(line)
            if self._first(line) == [key]:
                self.add([key] if line not in led else ())
                self.add_later(key, waiter.wakes_in and waiter.wakes_in + 0.005)

    def is_first(self, key: Key, waiter: Waiter) -> bool:
        return self._first((waiter.line, waiter.wakes_on)) == [key]

    def fail(self, key: Key, error: str) -> None:
        """A failing key lets the others in its lines pass."""
        self.failing[key] = error
        self.add(first for line in self._places.get(key, ()) for first in self._first(line))

    def wake(self, tags: Collection[str]) -> None:
        """Add the first key of each line that waits on one of these tags."""
        lines = {line for tag in tags for line in self._woken_by.get(tag, ())}
        self.add(sorted(first for line in lines for first in self._first(line)))

    def _first(self, line: _Line) -> list[Key]:
        return next(([key] for _, key in self._lines[line] if key not in self.failing), [])

    def _ring(self, key: Key, runs: int) -> None:
        if self._runs[key] == runs:
            self.add([key])
