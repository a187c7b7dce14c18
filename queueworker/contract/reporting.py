"""What a sync tells people. None of this bears on a decision, and each method is optional."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, Literal, NamedTuple

from queueworker.contract.plan import Stall
from queueworker.contract.sync import Source
from queueworker.contract.view import Cache, View
from queueworker.formats.words import Line
from queueworker.kube.objects import Obj

Look = Literal["idle", "done", "due", "busy", "taken", "held", "trouble"]


class Gauge(NamedTuple):
    name: str
    help: str
    labels: dict[str, str]
    value: float


class Reporter:
    def __init__(self, sync: Any) -> None:
        self.sync = sync  # The Sync of its folder, or None if that has none.


class NodeReporter(Reporter):
    """Speaks of one node, in `explain`, the journal and the node's page."""

    bookkeeping: ClassVar[tuple[str, ...]] = ()  # A line of the journal leaves these annotations out.

    def facts(self, node: Obj) -> Obj:
        """Give fields to add to the top of `explain`."""
        return {}

    def fact_lines(self, facts: Obj) -> Iterable[Line]:
        """Put its `facts` into words."""
        return ()

    def reason(self, details: Obj) -> Line | None:
        """Give the one reason why the node waits or has failed, from the details of its sync's Report."""
        return None

    def past(self, context: Any, view: View, node: str, since: str) -> Iterable[Line]:
        """Give what its sync's book has about a node, which may be gone. It begins with a title."""
        return ()

    def explanation(self, details: Obj) -> Iterable[Line]:
        """Put the details of one of its sync's Reports into words."""
        return ()


class FleetReporter(Reporter):
    """Speaks of all nodes, in `status`, `plan`, the metrics and the Nodes page."""

    looks: ClassVar[Mapping[str, Look]] = {}  # For each of its `marks`. Of a node's, the last one wins.
    grouping_labels: ClassVar[tuple[str, ...]] = ()  # The Nodes page offers to group by these.
    document_path: ClassVar[str] = ""  # If this is set, the dashboard serves its `document` there.

    def hints(self, cache: Cache, has_objects: Callable[[Source], bool]) -> Iterable[str]:
        """Tell of settings that look wrong. `has_objects` may ask the API server."""
        return ()

    def reminders(self, view: View) -> Iterable[str]:
        """Tell `status` of what people have set, and should not forget. It must not need the sync's files."""
        return ()

    def prepare(self, context: Any) -> None:
        """Do what is too slow for a page. The dashboard calls this in the background while pages are open."""

    def gist(self, view: View) -> Line | None:
        """Say in one sentence how things stand. Every page asks, so it must not read the whole fleet."""
        return None

    def overview(self, view: View) -> Iterable[Line]:
        """Give its parts of the Nodes page, each beginning with a title. Its view asks no other server."""
        return ()

    def marks(self, view: View) -> dict[str, list[str]]:
        """Give the nodes that have each mark on the Nodes page."""
        return {}

    def gauges(self, cache: Cache, stalls: list[Stall]) -> Iterable[Gauge]:
        """The watcher asks for these, so they must not need the sync's files."""
        return ()

    def document(self, cache: Cache, details: Iterable[Obj]) -> object:
        """Give JSON for other programs. `details` are from the last Report of each of its sync's keys."""
        return None
