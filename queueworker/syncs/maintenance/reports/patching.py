"""How well the fleet is patched: which versions run, and for how long nodes have been due."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator

from queueworker.contract import View
from queueworker.formats.times import format_duration
from queueworker.formats.words import Line, counted
from queueworker.kube.objects import NODES
from .members import Member

_VERSIONS = {"kernel": "kernelVersion", "kubelet": "kubeletVersion", "runtime": "containerRuntimeVersion"}
_MOST_VERSIONS = 5
_DAYS = (1, 7, 30)
_AGES = ("under a day", "1 to 7 days", "7 to 30 days", "over 30 days")


def versions(view: View) -> Iterator[Line]:
    yield Line(0, "Versions", "title")
    infos = [node["status"]["nodeInfo"] for node in view.all(NODES) if "status" in node]
    for name, field in _VERSIONS.items():
        if counts := Counter(info[field] for info in infos if info.get(field)).most_common():
            more = [f"{len(counts) - _MOST_VERSIONS} more versions"] * (len(counts) > _MOST_VERSIONS)
            shown = [f"{count:,} on {version}" for version, count in counts[:_MOST_VERSIONS]]
            yield Line(0, f"{name}: {', '.join(shown + more)}")


def pending(waiting: Iterable[Member], view: View) -> Iterator[Line]:
    yield Line(0, "Pending work", "title")
    ages = {member.name: _seconds_due(member, view) for member in waiting}
    for group, count in sorted(Counter(bisect(_DAYS, seconds / 86400) for seconds in ages.values()).items()):
        yield Line(0, f"due for {_AGES[group]}: {counted(count, 'node')}", "warn" if group > 1 else "")
    if oldest := max(ages, key=ages.__getitem__, default=None):
        age = ages[oldest] // 60 * 60 or max(ages[oldest], 1)
        yield Line(0, f"the longest, {format_duration(age, with_days=True)}:", nodes=(oldest,))


def _seconds_due(member: Member, view: View) -> float:
    """A visit that came to nothing does not begin the count anew."""
    since = member.entry.since
    for visit in reversed(member.visits):
        if visit.ended == "done":
            break
        since = min(since, visit.due)
    return (view.now - since).total_seconds()
