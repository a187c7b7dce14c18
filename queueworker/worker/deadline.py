"""A time limit for code that may hang."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from queueworker.errors import QueueworkerError
from queueworker.formats.times import format_duration


class _Alarm(BaseException):
    """Not an Exception, so that nothing on the way up swallows it."""


def _ring(*_: object) -> None:
    raise _Alarm


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """For the main thread only."""
    signal.signal(signal.SIGALRM, _ring)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except _Alarm as alarm:
        limit = format_duration(seconds)
        raise QueueworkerError(
            f"timed out after {limit} (worker.timeout); the traceback shows where"
        ) from alarm
