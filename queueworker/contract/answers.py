"""Answers that cost someone else a call. They are shared between keys and workers for a few seconds."""

import time
from collections.abc import Callable
from typing import Any, Protocol

from queueworker import logs
from queueworker.errors import QueueworkerError, cause_of
from queueworker.kube.objects import Obj, digest

_REST_AFTER_FAILURE = 3
_MOST_KEPT = 20_000


class Shelf(Protocol):
    """Where other processes find an answer until it expires."""

    def get(self, question: str) -> tuple[Obj, float] | None:
        """Give a stored answer, unless it has expired."""

    def put(self, question: str, answer: Obj, seconds: float) -> None:
        """Store an answer for that long."""


class Answers:
    def __init__(self, shelf: Shelf | None = None, clock: Callable[[], float] = time.monotonic) -> None:
        self._shelf, self._clock = shelf, clock
        self._known: dict[str, tuple[Obj, float]] = {}

    def recent(self, question: object, seconds: float, ask: Callable[[], Any]) -> Any:
        """Question and answer are JSON. A failure is kept too, for as long as the server has asked."""
        id = digest(question)
        answer, expires = self._known.get(id, ({}, 0))
        if expires <= self._clock():
            answer, left = (self._shelf and self._shelf.get(id)) or self._ask(id, seconds, ask)
            if len(self._known) > _MOST_KEPT:
                self._known.clear()
            self._known[id] = (answer, self._clock() + left)
        if "error" in answer:
            raise QueueworkerError(answer["error"])
        return answer["value"]

    def _ask(self, id: str, seconds: float, ask: Callable[[], Any]) -> tuple[Obj, float]:
        try:
            answer = {"value": ask()}
        except Exception as error:
            answer = {"error": logs.redact(cause_of(error))}
            seconds = max(getattr(error, "retry_after", 0), _REST_AFTER_FAILURE)
        if self._shelf and seconds:
            self._shelf.put(id, answer, seconds)
        return answer, seconds
