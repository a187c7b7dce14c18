"""The masters in `status` and on the Nodes page."""

from collections.abc import Callable, Iterator

from queueworker.contract import Cache, Source, View
from queueworker.contract.reporting import FleetReporter
from queueworker.formats.words import Line
from queueworker.kube.objects import NODES, is_ready, name_of
from queueworker.syncs.masters.sync import CONDITION, MASTER, MastersSync


class Masters(FleetReporter):
    sync: MastersSync

    def hints(self, cache: Cache, has_objects: Callable[[Source], bool]) -> Iterator[str]:
        [target] = self.sync.sources
        # Without Nodes, the cache has only just been dropped.
        if cache.get(target.resource, [target.name]) == [None] and cache.installed(NODES):
            yield (
                f"{target.resource}/{target.name} is not found, so {CONDITION} is not published; "
                "check masters.target, or run `queueworker install` for the default one"
            )

    def overview(self, view: View) -> Iterator[Line]:
        yield Line(0, "Masters", "title")
        for node in view.find(NODES, MASTER):
            ready = is_ready(node)
            yield Line(0, "Ready:" if ready else "NotReady:", "" if ready else "warn", (name_of(node),))
