"""What a sync may read: cached objects, a few live ones, and the time."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from queueworker.contract.answers import Answers
from queueworker.contract.key import Key
from queueworker.contract.pauses import Pauses
from queueworker.contract.plan import Waiter
from queueworker.errors import QueueworkerError
from queueworker.formats.times import utcnow
from queueworker.kube.objects import PODS, Obj, Resource

T = TypeVar("T")

# An object that is too odd to store or to index has this as a field of its snapshot, or as a tag.
UNREADABLE = "unreadable"


def label_tag(key: str, value: str) -> str:
    """Every Node is indexed under its labels."""
    return f"label:{key}={value}"


def with_wildcards(tags: Iterable[str]) -> set[str]:
    """A waiter may ask for any value of a label, which it writes as `KEY=*`."""
    return {each for tag in tags for each in (tag, tag.partition("=")[0] + "=*")}


class Query(NamedTuple):
    """Asks for the objects that have all of some tags."""

    having: tuple[str, ...]
    lacking: str | None = None  # Objects with this tag are left out.
    besides: frozenset[str] = frozenset()  # So are those with these ids.
    named: int | None = 0  # The answer gives this many of the ids, or all.


class Selection(NamedTuple):
    size: int
    ids: list[str]  # These are the first, in order.


class Failure(NamedTuple):
    """Why a key's last run, or its write, has failed."""

    error: str
    status: int | None  # The API server's, if the error is its answer.


class Cache(Protocol):
    """Snapshots by id, and an index from tags to ids. Redis holds one, and so can memory."""

    def installed(self, resource: Resource) -> bool:
        """Say whether the cluster serves the resource."""

    def get(self, resource: Resource, ids: Sequence[str]) -> list[Obj | None]:
        """Give a snapshot, or None, for each id."""

    def ids(self, resource: Resource) -> list[str]:
        """Give the id of every snapshot."""

    def all(self, resource: Resource) -> Iterable[Obj]:
        """Give every snapshot."""

    def find(self, resource: Resource, tag: str) -> list[str]:
        """Give the ids under a tag, in order."""

    def count(self, resource: Resource, tag: str | None = None) -> int:
        """Count the objects under a tag, or all of them."""

    def select(self, resource: Resource, query: Query) -> Selection:
        """Count the objects that a query asks for, and name the first."""

    def tags(self, resource: Resource, prefix: str) -> Iterator[str]:
        """Give the tags in use that begin with a prefix, in order."""


class Reader(Protocol):
    """The reading half of the API client."""

    def get(self, resource: Resource, id: str) -> Obj | None:
        """Read an object, or give None if there is none."""

    def items(self, resource: Resource, namespace: str = "", **query: Any) -> Iterator[Obj]:
        """List objects, page by page."""


@dataclass
class View:
    """Remembers its answers, so that the keys of one job share them. Make a new one to see changes."""

    cache: Cache
    reader: Reader
    now: datetime = field(default_factory=utcnow)
    pauses: Pauses = field(default_factory=Pauses)
    answers: Answers = field(default_factory=Answers)
    notes: Mapping[Key, Obj] = field(default_factory=dict)  # Each key's last plan left these.
    last_failure: Callable[[Key], Failure | None] = lambda _: None
    last_notes: Callable[[Key], Obj] = lambda _: {}  # A report asks this, since it has no `notes`.
    is_first: Callable[[Key, Waiter], bool] = lambda *_: True  # Of the line that the waiter names.
    known: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def installed(self, resource: Resource) -> bool:
        """Say whether the cluster serves a watched resource."""
        return self.once(("installed", resource), lambda: self.cache.installed(resource))

    def get(self, resource: Resource, id: str) -> Obj | None:
        """Give an object's snapshot, which has only the fields that the syncs keep."""
        obj = self.once((resource, id), lambda: self.cache.get(resource, [id])[0])
        if obj and UNREADABLE in obj:
            raise QueueworkerError(f"{resource}/{id} cannot be read: {obj[UNREADABLE]}")
        return obj

    def get_all(self, resource: Resource, ids: Collection[str]) -> list[Obj | None]:
        """Give several snapshots, in one round trip."""
        missing = [id for id in ids if (resource, id) not in self.known]
        for id, obj in zip(missing, self.cache.get(resource, missing), strict=True):
            self.known[resource, id] = obj
        return [self.known[resource, id] for id in ids]

    def all(self, resource: Resource) -> list[Obj]:
        """Give every snapshot. This is for reports, since a decision must not cost more in a larger fleet."""
        return self.once(("all", resource), lambda: list(self.cache.all(resource)))

    def find(self, resource: Resource, tag: str) -> Iterator[Obj]:
        """Give the snapshots under a tag. The index may lag behind them, so test what matters again."""
        ids = self.ids(resource, tag)
        return filter(None, self.get_all(resource, ids) if ids else ())

    def ids(self, resource: Resource, tag: str) -> list[str]:
        """Give the ids under a tag, in order."""
        return self.once(("ids", resource, tag), lambda: self.cache.find(resource, tag))

    def count(self, resource: Resource, tag: str | None = None) -> int:
        """Count the objects under a tag, or all of them."""
        return self.once(("count", resource, tag), lambda: self.cache.count(resource, tag))

    def select(self, resource: Resource, query: Query) -> Selection:
        """Count the objects under several tags at once, without fetching all their ids."""
        return self.once((resource, query), lambda: self.cache.select(resource, query))

    def tags(self, resource: Resource, prefix: str) -> list[str]:
        """Give the tags in use that begin with a prefix."""
        return self.once(("tags", resource, prefix), lambda: list(self.cache.tags(resource, prefix)))

    def first_tag(self, resource: Resource, prefix: str) -> str | None:
        """Give the first such tag in order, at a cost that does not grow with their number."""
        return self.once(("first", resource, prefix), lambda: next(self.cache.tags(resource, prefix), None))

    def pods_on(self, node: str) -> list[Obj]:
        """Ask the API server for a node's pods, which are too many to watch."""
        selector = f"spec.nodeName={node}"
        return self.once(("pods", node), lambda: list(self.reader.items(PODS, fieldSelector=selector)))

    def live(self, resource: Resource, id: str) -> Obj | None:
        """Ask the API server for what is not watched, or to confirm that something is really gone."""
        return self.once(("live", resource, id), lambda: self.reader.get(resource, id))

    def once(self, question: Hashable, answer: Callable[[], T]) -> T:
        """Work something out once for all the keys that share this view."""
        if question not in self.known:
            self.known[question] = answer()
        return cast(T, self.known[question])
