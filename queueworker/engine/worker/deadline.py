"""A time limit for code that may hang."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from queueworker.errors import QueueworkerError
from queueworker.formats.times import format_duration


class _Alarm(BaseException):
    """This is not an Exception, so that nothing on the way up swallows it."""


def _ring(*_: object) -> None:
    raise _Alarm


def listen_for_deadlines() -> None:
    """Call this for each job, since rq resets the signal whenever it handles a job itself."""
    signal.signal(signal.SIGALRM, _ring)


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """It works in the main thread only, since it uses a signal."""
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except _Alarm as alarm:
        message = f"timed out after {format_duration(seconds)} (worker.timeout); the traceback shows where"
        raise QueueworkerError(message) from alarm
