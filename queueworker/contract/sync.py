"""A sync reads the cluster through a View and returns a Plan. It never writes: the engine does that.

So one code path serves the workers, `plan`, `explain`, a dry run and the writer's second look.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from queueworker.contract.actions import Patch
from queueworker.contract.files import Files
from queueworker.contract.key import Key
from queueworker.contract.pauses import Pauses
from queueworker.contract.plan import Plan
from queueworker.contract.records import HISTORY_LABEL, Record
from queueworker.contract.view import Cache, Reader, View
from queueworker.formats.schema import Section
from queueworker.kube.failures import ApiError
from queueworker.kube.objects import CONFIG_MAPS, NODES, Obj, Resource, name_of, without_version


@dataclass(frozen=True)
class OtherCluster:
    """A cluster besides that of the Nodes. While it is away, only the syncs that watch it wait."""

    name: str  # Messages call it this.
    settings: str  # Messages send people to these when its kubeconfig cannot be used.
    kubeconfig: Path | None  # With None, it is a context of our own kubeconfig.
    context: str | None


@dataclass(frozen=True)
class Source:
    """Something to watch besides Nodes. Syncs that name the same resource share one watch."""

    resource: Resource
    keep: Callable[[Obj], Obj]  # This gives the fields that the sync reads. A change elsewhere is ignored.
    namespace: str = ""
    name: str = ""  # If this is set, no other object of the resource is watched.
    optional: bool = False  # If this is set, a resource that we may not list counts as not installed.
    cluster: OtherCluster | None = None  # It is watched and patched there. `View.live` does not reach it.

    def is_absent(self, error: ApiError) -> bool:
        """Say whether a list failed because there is nothing to watch."""
        return error.status == 404 or (self.optional and error.status == 403)

    @property
    def query(self) -> dict[str, str]:
        """Give the parameters of its list and its watch."""
        query = {"fieldSelector": f"metadata.name={self.name}"} if self.name else {}
        return query | ({"labelSelector": f"!{HISTORY_LABEL}"} if self.resource == CONFIG_MAPS else {})


class Refused(Exception):
    """The writer does not send a proposal. Nothing is wrong, and its key decides again."""

    def __init__(self, reason: str, text: str) -> None:
        super().__init__(text)
        self.reason = reason  # This is one word, since it becomes a label of a metric.


class Sync:
    """What it tells people is apart from this, in reporting.py."""

    name: str  # This is the first part of its keys.
    section: ClassVar[str] = ""  # This names its block of the settings file, if it has one.
    Settings: ClassVar[type[Section]] = Section
    sources: tuple[Source, ...] = ()
    node_conditions: tuple[str, ...] = ()  # Snapshots keep the reason and message of these conditions only.
    pause_kind: ClassVar[str | None] = None  # With this, a pause named `KIND.NAME` stops a part of its work.
    book: ClassVar[str] = ""  # With this, the history has a book of that name for its `records`.
    pauses_after_a_restore: ClassVar[bool] = False  # Its work must not be repeated without a person's word.
    files = Files()

    def __init__(self, settings: Any, namespace: str) -> None:
        """`settings` is its own block, and `namespace` is where queueworker keeps its objects."""
        self.settings = settings
        self.namespace = namespace
        self.enabled: bool = getattr(settings, "enabled", True)

    def consult(self, blocks: Mapping[str, Any]) -> None:
        """This is called once, with every block of the settings by its name."""

    @abstractmethod
    def decide(self, key: Key, view: View) -> Plan:
        """Say what should change. It may run at any time and more than once, so it goes by state alone."""

    def take_back(self, key: Key, view: View) -> Iterable[Patch]:
        """A paused key is asked this instead of `decide`. It calls off what others have yet to do."""
        return ()

    def call_off(self, pauses: Pauses, reader: Reader) -> Iterable[Patch]:
        """The same for the command `pause`, which must hold even if no worker runs."""
        return ()

    def pause_names(self, ids_of: Callable[[Resource], list[str]]) -> list[str] | None:
        """Give the names that a pause of its `pause_kind` may have, or None if they are not known."""
        return None

    def admit(self, node: Obj, admission: Obj, view: View) -> list[Obj]:
        """Judge a patch's `admission` again in the writer, whose view includes every earlier one.

        Raise Refused, or give the Leases to save first. Their resourceVersions make that a compare-and-swap.
        """
        return []

    def reads(self, node: Obj) -> object:
        """Give all that a decision takes from a Node's snapshot, or None if the Node is of no concern.

        The key runs when this changes, and the writer sends a patch only while this is unchanged.
        """
        return without_version(node)

    def key(self, node_name: str) -> Key:
        """Give the key that decides about a node."""
        return Key(self.name, node_name)

    def keys(self, resource: Resource, old: Obj | None, new: Obj | None, cache: Cache) -> Iterable[Key]:
        """Give the keys to run after an object has changed. A resync asks with `old` as None."""
        if resource == NODES and (old and self.reads(old)) != (new and self.reads(new)):
            yield self.key(name_of(new or old or {}))

    def tags(self, resource: Resource, obj: Obj) -> Iterable[str]:
        """Give the tags to index an object under, so that `View.find` need not read the whole fleet."""
        return ()

    def records(self, resource: Resource, old: Obj | None, new: Obj | None) -> Iterable[Record]:
        """Give what is to be remembered of a change. After a loss of Redis, every `old` is None."""
        return ()
