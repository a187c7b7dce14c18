"""Holding requests back: for the optional rate limit, and after a 429 with Retry-After."""

import threading
import time

from queueworker.kube.failures import ApiError

_LONGEST_WAIT = 5  # for a longer Retry-After the request fails at once, and its key backs off instead


class Pacer:
    def __init__(self, per_second: float | None) -> None:
        self._gap = 1 / per_second if per_second else 0
        self._next_turn = 0.0
        self._throttled_until = 0.0
        self._lock = threading.Lock()

    def throttle(self, error: ApiError) -> None:
        self._throttled_until = time.monotonic() + error.retry_after

    def wait_for_turn(self) -> None:
        with self._lock:
            now = time.monotonic()
            if (remaining := self._throttled_until - now) > _LONGEST_WAIT:
                raise ApiError(429, {"message": "it has asked us to wait"}, remaining)
            turn = max(now, self._next_turn, self._throttled_until)
            self._next_turn = turn + self._gap
        if turn > now:
            time.sleep(turn - now)
