"""Whether a person has let a node go ahead of its window and its wave."""

from datetime import datetime
from typing import NamedTuple

from queueworker.contract import View
from queueworker.formats.selectors import Selector
from queueworker.formats.times import timestamp
from queueworker.kube.objects import Obj, is_deleting, labels_of, name_of
from .skips import EXCEPTIONS, end_of

EXPEDITE = "Expedite"  # The exception's type, and its index tag.


class Expedite(NamedTuple):
    node: str | None
    selector: Selector | None
    by: str
    reason: str
    until: datetime

    @classmethod
    def of(cls, exception: Obj) -> "Expedite":
        spec = exception["spec"]
        try:
            selector = Selector(spec["nodes"]) if "nodes" in spec else None
        except ValueError:  # The API server lets a few wrong selectors through. Those select nothing.
            selector = None
        who_and_why = spec.get("requestor", "someone"), spec.get("reason", "")
        return cls(spec.get("nodeName"), selector, *who_and_why, end_of(exception))

    def covers(self, node: Obj) -> bool:
        return self.selector.matches(labels_of(node)) if self.selector else self.node == name_of(node)

    def __str__(self) -> str:
        what = f"the nodes {self.selector.text} are" if self.selector else f"{self.node or 'no node'} is"
        return f"{what} expedited by {self.by} until {timestamp(self.until)}: {self.reason}".removesuffix(
            ": "
        )


def expedites(view: View) -> list[Expedite]:
    """Give those that have not lapsed, the one that lasts longest first."""

    def read() -> list[Expedite]:
        found = (Expedite.of(each) for each in view.find(EXCEPTIONS, EXPEDITE) if not is_deleting(each))
        return sorted((each for each in found if each.until > view.now), key=lambda e: e.until, reverse=True)

    return view.once(EXPEDITE, read)


def expedite_of(view: View, node: Obj) -> Expedite | None:
    return next((each for each in expedites(view) if each.covers(node)), None)
