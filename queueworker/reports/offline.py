"""A view for pages that refresh themselves. It leaves the API server and Prometheus alone."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from queueworker.contract import Answers, View
from queueworker.engine.process.context import Context
from queueworker.errors import QueueworkerError
from queueworker.kube.objects import LEASES, Obj, Resource


class Offline(Answers):
    """It stands in for the API client and the shared answers, and counts the questions it declines."""

    def __init__(self, context: Context) -> None:
        self.declined = 0
        self._context = context

    def get(self, resource: Resource, id: str) -> Obj | None:
        if resource != LEASES:
            raise self._decline()
        # Leases are not watched, and budgets need them. They are claimed for a Node write, so until the next
        # of those a copy serves every tab.
        context = self._context
        question = ["lease", id, context.write_queue.runs()]
        lease: Obj | None = context.answers.recent(question, 60, lambda: context.kube.get(resource, id))
        return lease

    def items(self, resource: Resource, namespace: str = "", **query: Any) -> Iterator[Obj]:
        raise self._decline()

    def recent(self, question: object, seconds: float, ask: Callable[[], Any]) -> Any:
        raise self._decline()

    def _decline(self) -> QueueworkerError:
        self.declined += 1
        return QueueworkerError("a page does not ask other servers")


def offline_view(context: Context) -> View:
    offline = Offline(context)
    return replace(context.view(), reader=offline, answers=offline)
