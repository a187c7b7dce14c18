"""The changes that a plan can ask for. Each can describe itself for the journal, `plan` and a dry run."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from queueworker.kube.events import Event
from queueworker.kube.objects import NODES, PODS, Obj, Resource, dig, id_of, uid_of
from queueworker.kube.patches import replaced


@dataclass(frozen=True)
class Change:
    """An action as the journal shows it."""

    action: str
    object: str
    cause: str
    before: Any = None
    after: Any = None


@dataclass(frozen=True)
class Obstacle:
    """Why a creation, a message or an eviction did not happen. The sync hears of it in `Plan.revise`."""

    cause: str
    blocked: bool = False  # Something declined it for now, such as a PodDisruptionBudget, which is no error.
    is_ambiguous: bool = False  # Several PodDisruptionBudgets select the pod, and none was named.
    untried: bool = False  # The run's time was up, so the next run should try it.


@dataclass(frozen=True)
class Patch:
    """A merge patch of anything but a Node, valid only at the version of `target` that the sync saw."""

    resource: Resource
    target: Obj
    body: Obj
    cause: str
    subresource: str = ""
    events: tuple[Event, ...] = ()  # These are sent once it has landed.
    despite_pause: bool = False  # This is for a patch that only takes something back.
    otherwise: "Patch | None" = None  # This smaller patch is written if the whole one is refused.

    @property
    def before(self) -> Any:
        """Give the values that it replaces."""
        return replaced(self.target, self.body)

    def change(self) -> Change:
        """Describe it for the journal."""
        return Change("patch", f"{self.resource}/{id_of(self.target)}", self.cause, self.before, self.body)


@dataclass(frozen=True)
class NodePatch:
    """A proposal to the writer, valid while what its sync reads of the Node stays as it is."""

    target: Obj
    body: Obj
    cause: str
    events: tuple[Event, ...] = ()
    status: bool = False  # It is then a strategic merge patch of /status, which can carry annotations too.
    rules: str = ""  # This is `InForce.rules` as it was when the sync decided.
    pause_scopes: tuple[str, ...] = ()  # These stop it, besides the pauses of its sync and its node.
    admission: Obj | None = None  # If this is set, the writer first hands it to the sync's `admit`.

    @cached_property
    def before(self) -> Any:
        """Give the values that it replaces. Of the conditions, it replaces only those that it names."""
        types = {condition["type"] for condition in dig(self.body, "status", "conditions") or ()}
        named = [condition for condition in self.target["status"]["conditions"] if condition["type"] in types]
        return replaced(self.target | {"status": {"conditions": named}}, self.body)

    def change(self) -> Change:
        """Describe it for the journal."""
        return Change("patch", f"{NODES}/{id_of(self.target)}", self.cause, self.before, self.body)


@dataclass(frozen=True)
class Create:
    resource: Resource
    obj: Obj
    cause: str

    def change(self) -> Change:
        """Describe it for the journal."""
        return Change("create", f"{self.resource}/{id_of(self.obj)}", self.cause)


@dataclass(frozen=True)
class Delete:
    resource: Resource
    obj: Obj
    cause: str

    def change(self) -> Change:
        """Describe it for the journal."""
        return Change("delete", f"{self.resource}/{id_of(self.obj)}", self.cause)


class Writable(Protocol):
    """As much of the API client as a notifier needs to keep its own state in the cluster."""

    def get(self, resource: Resource, id: str) -> Obj | None:
        """Read an object, or give None if there is none."""

    def save(self, resource: Resource, obj: Obj) -> Obj:
        """Create an object, or replace the version that it names."""


@dataclass(frozen=True)
class Notify:
    id: str  # A message is sent once for as long as plans repeat this.
    notifier: str
    cause: str
    text: str
    destination: str  # While a destination fails, all messages to it wait together.
    deliver: Callable[[Writable], None]
    pause_scopes: tuple[str, ...] = ()

    def change(self) -> Change:
        """Describe it for the journal."""
        return Change("notify", f"notifier/{self.notifier}", self.cause, after=self.text)


@dataclass(frozen=True)
class Evict:
    pod: Obj
    cause: str
    event: Event | None  # This is sent once the pod has been told to go.
    # An Eviction cannot be conditional on a Node, so this is asked about the live Node just before.
    only_if: Callable[[Obj], bool] | None = None
    force: bool = False  # The pod is then deleted with no grace period, instead of being evicted.
    grace: int | None = None  # These seconds replace the pod's own grace period.
    pause_scopes: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        """Give the key under which its obstacle is reported."""
        return uid_of(self.pod)

    def change(self) -> Change:
        """Describe it for the journal."""
        return Change("force-delete" if self.force else "evict", f"{PODS}/{id_of(self.pod)}", self.cause)


Action = Patch | Create | Delete | Notify | Evict
