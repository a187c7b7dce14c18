"""Whether a person has taken a node over."""

from datetime import datetime, timedelta
from typing import NamedTuple

from queueworker.contract import View
from queueworker.formats.times import parse_duration, timestamp
from queueworker.kube.objects import NODES, Obj, Resource, is_deleting
from .requested import for_node

EXCEPTIONS = Resource("queueworker.dev/v1alpha1", "maintenanceexceptions")
NO_CRD = (
    "the CRD MaintenanceException is missing or off limits; apply helm/crds/, or run `queueworker install`"
)


class Skip(NamedTuple):
    node: str
    by: str
    reason: str
    until: datetime

    @classmethod
    def of(cls, exception: Obj) -> "Skip":
        spec, until = exception["spec"], end_of(exception)
        return cls(spec["nodeName"], spec.get("requestor", "someone"), spec.get("reason", ""), until)

    def __str__(self) -> str:
        what = f"{self.node} is skipped by {self.by} until {timestamp(self.until)}"
        return f"{what}: {self.reason}" if self.reason else what


def end_of(exception: Obj) -> datetime:
    began = datetime.fromisoformat(exception["metadata"]["creationTimestamp"])
    return began + timedelta(seconds=parse_duration(exception["spec"]["duration"]))


def how_to_skip(node: str) -> str:
    return f"`queueworker skip {node} --for 3d --reason TEXT`"


def standing(exceptions: list[Obj], now: datetime) -> list[Skip]:
    """Give those that have not lapsed, the one that lasts longest last."""
    found = (Skip.of(each) for each in exceptions if each["spec"]["type"] == "Skip" and not is_deleting(each))
    return sorted((skip for skip in found if skip.until > now), key=lambda skip: skip.until)


def skip_of(view: View, node: str) -> Skip | None:
    return next(reversed(standing(list(view.find(EXCEPTIONS, for_node(node))), view.now)), None)


def not_skipped(view: View, tag: str) -> list[str]:
    """A skipped node loses its tags with its next write. But a paused one gets no write."""
    return [name for name in view.ids(NODES, tag) if not skip_of(view, name)]
