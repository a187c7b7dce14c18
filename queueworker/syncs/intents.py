"""What a sync wants done. The worker and the writer do it."""

from dataclasses import dataclass

from queueworker.kube.events import Event
from queueworker.kube.objects import Obj, Resource


@dataclass(frozen=True)
class Patch:
    """A merge patch of `target`, valid only at the version that the sync saw."""

    resource: Resource
    target: Obj
    body: Obj
    cause: str
    subresource: str = ""
    events: tuple[Event, ...] = ()  # sent once it has landed


@dataclass(frozen=True)
class NodePatch:
    """A proposal to the writer, valid while the fields that its sync reads stay as they are."""

    node: Obj
    body: Obj
    cause: str
    events: tuple[Event, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Plan:
    patches: tuple[Patch, ...] = ()  # applied in order
    node_patch: NodePatch | None = None
    warnings: tuple[Event, ...] = ()  # sent once for as long as they hold
    error: str | None = None  # fails the key, after the rest is carried out
    again: float | None = None  # seconds until the next run
    summary: str = ""  # the state of things, for people
