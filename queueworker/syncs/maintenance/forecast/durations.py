"""How long a visit is taken to last."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median

from queueworker.kube.objects import Obj
from ..gate import Situation
from ..record import NodeRecord, Visit

ASSUMED = 480.0


class Durations:
    """As long as the node's own visits took, or else its profile's, or else as is assumed."""

    def __init__(self, nodes: Iterable[Obj], assumed: float) -> None:
        seconds: dict[str, list[float]] = defaultdict(list)
        for visit in (visit for node in nodes for visit in NodeRecord.read(node).visits):
            seconds[visit.profile] += _seconds_of([visit])
        self.of_profiles = {profile: median(found) for profile, found in seconds.items() if found}
        self.assumed = assumed

    def of(self, now: Situation) -> float:
        own = _seconds_of(visit for visit in now.record.visits if visit.profile == now.profile)
        return median(own) if own else self.of_profiles.get(now.profile, self.assumed)


def _seconds_of(visits: Iterable[Visit]) -> list[float]:
    """How long a person keeps a node says nothing about the next visit."""
    done = (visit for visit in visits if visit.ended == "done" and not visit.asked_by)
    return [visit.seconds_since(visit.admitted, visit.left) for visit in done if visit.left]
