"""Each node's record of its last visits to maintenance. It is kept on the Node, to outlast Redis."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from pydantic import AwareDatetime, BaseModel, TypeAdapter, ValidationError

from queueworker.kube.objects import Obj, annotations_of
from queueworker.syncs.maintenance.record.state import REQUIRED, ProfileState

if TYPE_CHECKING:
    from queueworker.syncs.maintenance.machine.progress import Progress

VISITS = "queueworker.dev/visits.v1"
DONE = "done"
_KEPT = 5


class Visit(BaseModel):
    profile: str
    due: AwareDatetime
    admitted: AwareDatetime
    drained: AwareDatetime | None = None
    left: AwareDatetime | None = None
    ended: str | None = None


_VISITS = TypeAdapter(list[Visit])


def visits_of(node: Obj) -> list[Visit]:
    """Give them oldest first. A record that someone has spoiled starts afresh."""
    try:
        return _VISITS.validate_json(annotations_of(node).get(VISITS, "[]"))[-_KEPT:]
    except ValidationError:
        return []


def record(progress: "Progress", before: Mapping[str, ProfileState]) -> None:
    """Bring the record up to date with what a pass has done."""
    visits, inside, now = visits_of(progress.node), progress.in_maintenance(), progress.view.now
    if not inside and all(visit.left for visit in visits):
        return
    as_stored = _VISITS.dump_json(visits)
    for name, entry in inside.items():
        if not any(visit.profile == name and not visit.left for visit in visits):
            waited = before[name] if name in before and before[name].current == REQUIRED else entry
            visits.append(Visit(profile=name, due=waited.since, admitted=entry.since))
    for visit in (visit for visit in visits if not visit.left):
        if progress.has_drained and not visit.drained:
            visit.drained = now
        if visit.profile not in inside:
            visit.left, visit.ended = now, progress.endings.get(visit.profile, DONE)
    if _VISITS.dump_json(visits) != as_stored:
        progress.node["metadata"]["annotations"][VISITS] = _VISITS.dump_json(
            visits[-_KEPT:], exclude_none=True
        ).decode()
