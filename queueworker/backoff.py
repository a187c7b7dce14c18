"""Keeping a loop alive through failures."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from queueworker import logs
from queueworker.logs import describe


class Backoff:
    """Backs a loop off while it fails. It logs each new error once, and the recovery."""

    def __init__(self, what: str, stop: threading.Event, longest: float = 2) -> None:
        self.error: str | None = None
        self._what = what
        self._stop = stop
        self._longest = longest
        self._failures = 0

    @contextmanager
    def survived(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if describe(error) != self.error:
                self.error = describe(error)
                logs.warning(f"{self._what}-failed", error=self.error)
            self._failures += 1
            # A whole fleet of agents may have lost the API server at the same moment, so they spread out.
            backoff = min(0.1 * 2 ** min(self._failures, 10), self._longest) * random.uniform(0.8, 1)
            self._stop.wait(max(backoff, getattr(error, "retry_after", 0)))
        else:
            self.clear()

    def clear(self) -> None:
        if self.error:
            logs.info(f"{self._what}-recovered")
        self.error, self._failures = None, 0
