"""Errors whose text is written for the user: one line with the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class QueueworkerError(Exception):
    exit_code = 1
    retry_after = 0.0  # Trying again makes no sense before this many seconds have passed.


class UsageError(QueueworkerError):
    """The arguments or the settings are wrong; trying again cannot help."""

    exit_code = 2


class WriteFailed(QueueworkerError):
    """A Node write was not confirmed. Unless a subclass says otherwise, it was refused."""

    def __init__(self, node: str, cause: str) -> None:
        super().__init__(node, cause)
        self.node = node
        self.cause = cause

    def __str__(self) -> str:
        return f'Unable to update node "{self.node}": {self.cause}'


class WriteWithdrawn(WriteFailed):
    """Time ran out and the write was taken back: it has not landed and never will."""


class WriteOutcomeUnknown(WriteFailed):
    """The write may have landed, or may still land."""


def cause_of(error: Exception) -> str:
    """Ours are written for people. Any other is a bug, or comes from a plugin."""
    return str(error) if isinstance(error, QueueworkerError) else repr(error)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Give a suggestion to append to a message, or nothing."""
    names = {name.lower(): name for name in known}
    close = get_close_matches(word.lower(), names, n=1)
    return f' (did you mean "{names[close[0]]}"?)' if close else ""


def check_known(kind: str, name: str, known: list[str]) -> None:
    if name not in known:
        listed = f"; there are {', '.join(known)}" if 0 < len(known) <= 8 else ""
        raise UsageError(f'there is no {kind} "{name}"{did_you_mean(name, known)}{listed}')
