"""Time that passes only when it is told to."""

import heapq
from collections.abc import Callable
from datetime import datetime, timedelta
from itertools import count


class Clock:
    def __init__(self, now: datetime) -> None:
        self.now = now
        self._alarms: list[tuple[datetime, int, Callable[[], object]]] = []
        self._tie_breakers = count()

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        due = self.now + timedelta(seconds=seconds)
        heapq.heappush(self._alarms, (due, next(self._tie_breakers), action))

    def advance(self, limit: datetime) -> bool:
        """Jump to the next alarm and run it. If there is none before the limit, stop there and give False."""
        if not self._alarms or self._alarms[0][0] > limit:
            self.now = limit
            return False
        due, _, action = heapq.heappop(self._alarms)
        self.now = max(self.now, due)
        action()
        return True
