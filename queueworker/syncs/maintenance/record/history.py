"""A visit as a row of the history. This is format 1. Its phases count seconds from the admission."""

from collections.abc import Iterator

from queueworker.contract import Record, moment
from queueworker.formats.times import utcnow
from queueworker.kube.objects import Obj, dig, digest, name_of, uid_of
from .node_record import visits_on
from .parts import Visit

BOOK = "visits"
NODE_IS_GONE = "its Node was deleted"
_LEFT_OUT = {"due", "admitted", "drained", "left", "way_in", "ending", "waits_for_pods", "waited_until"}


def row_of(node: Obj, visit: Visit) -> Obj:
    time = moment(visit.admitted)
    row: Obj = {"id": digest([uid_of(node), visit.profile, time])[:12], "time": time, "node": name_of(node)}
    row["waited"] = round((visit.admitted - visit.due).total_seconds(), 1)
    row |= {"drained": round((visit.drained - visit.admitted).total_seconds(), 1)} if visit.drained else {}
    row |= {"until": moment(visit.left)} if visit.left else {}
    details = visit.model_dump(exclude=_LEFT_OUT, exclude_defaults=True)
    return row | details | ({"pods": sorted(visit.pods)} if visit.pods else {})


def ending_without_a_node(row: Obj) -> Obj:
    """From the start of an order until the node is verified, nobody can tell what became of it."""
    phases = set(row.get("phases", ()))
    had_started = {"acting", "acted", "failed"} & phases and not {"recovering", "staying"} & phases
    return {"ended": "lost" if had_started else "interrupted", "endCause": NODE_IS_GONE}


def records_between(old: Obj | None, new: Obj | None) -> Iterator[Record]:
    if old and dig(new, "metadata", "uid") != uid_of(old):
        for row in (row_of(old, visit) for visit in visits_on(old) if not visit.left):
            yield Record(BOOK, row | {"until": moment(utcnow()), "gone": True})
        old = None
    if new and (visits := visits_on(new, unless_as_on=old)):
        known = {(visit.admitted, visit.left) for visit in visits_on(old) if visit.left}
        yield from (Record(BOOK, row_of(new, v)) for v in visits if (v.admitted, v.left) not in known)
