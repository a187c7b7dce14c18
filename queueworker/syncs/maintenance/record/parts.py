"""The values in our own annotations. Their fields are stored formats, at version 1."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, model_validator
from pydantic.alias_generators import to_camel

from queueworker.agent.node_agents import PREPARE
from queueworker.formats.schema import Section
from queueworker.kube.objects import digest
from .state import IN_MAINTENANCE, OPERATIONAL, REQUIRED, ProfileState, checked_time

Ending = Literal["done", "interrupted", "failed", "still due", "rolled back", "skipped", "released by hand"]

GAVE_UP = "its drain was blocked for too long"  # A policy's visit may end for this cause.

# We put these two into chains ourselves: wait until the node is well, and until its workloads are back.
VERIFY, RECOVER = OWN_STEPS = ("(verify)", "(recover)")


class _Stored(
    BaseModel, frozen=True, alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True
):
    pass


@dataclass(frozen=True)
class Chain:
    """Triggers that have yet to finish, because the first of them is a drain or an action on the node."""

    triggers: Annotated[list[str], Field(min_length=1)]
    started: Annotated[str, AfterValidator(checked_time)]
    during: str  # When the profile entered its state. The chain is void once the profile has moved on.
    # The state to move to afterwards, or None if the triggers are those for entering the present one.
    # It is never in-maintenance, because only an admission leads there.
    next: Annotated[str, Field(pattern=f"^({OPERATIONAL}|{REQUIRED})$")] | None = None
    # The UID of the NodeAgent that is to get the order. A new object would not know whether it has run.
    agent: str | None = None
    failed: str | None = None  # Why the action has failed, or what our own step has waited for in vain.
    boot: str | None = None  # The order is meant for this boot of the node.
    settle: float | None = None  # To be verified, the node must stay Ready for this many seconds.

    @property
    def failed_action(self) -> str | None:
        return None if self.triggers[0] in OWN_STEPS else self.failed


class Place(Section, validate_by_name=True, serialize_by_alias=True):
    """A node's place in the budgets. It is written with the admission, and removed when the node leaves.

    It repeats what other annotations say, so that a hand edit of one of those can be undone.
    """

    profiles: dict[str, ProfileState]  # The entries that are in maintenance.
    chains: dict[str, Chain] = Field(default_factory=dict, alias="drains")
    labels: dict[str, str] = Field(default_factory=dict)  # Those that chose its budgets when it was admitted.
    cordoned: bool = False  # We have cordoned the node.
    restored: bool = False  # Someone took its entry out of the state annotation, and we put it back.

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        for entry in self.profiles.values():
            checked_time(entry.transition)
        if {entry.current for entry in self.profiles.values()} != {IN_MAINTENANCE}:
            raise ValueError("a place is for profiles that are in maintenance")
        return self


class Drained(NamedTuple):
    """A drain has emptied the node."""

    trigger: str
    spoiled: bool = False  # Someone has uncordoned the node since, so pods may be back on it.


class Workload(_Stored, frozen=True):
    kind: str
    id: str
    ready: int = 0
    wanted: int = 0
    template: str | None = None  # A digest.
    selector: str = ""  # For its pods.
    owner: str | None = None  # Its UID, if it is of a kind that we cannot read.


class Survey(_Stored, frozen=True):
    """How the node and its workloads were before the visit touched them."""

    boot: str | None = None
    was_ready: bool = True
    daemons: dict[str, str] = Field(default_factory=dict)  # Each that was ready, with a digest of its status.
    workloads: list[Workload] = Field(default_factory=list)


class Unsent(_Stored, frozen=True):
    id: str
    profile: str
    text: str


class Change(_Stored, frozen=True):
    old: str
    new: str


class Upgrade(_Stored, frozen=True):
    """What the visit under way changes. Once it is being applied, no edit of the policy alters it."""

    id: str
    goal: str
    changes: dict[str, Change]  # By component.
    step: Literal["planned", "prepared", "applied", "confirmed", "closed", "undoing", "undone"] = "planned"
    goes_back: bool = False  # It takes back a version that has failed on another node.

    @property
    def is_unconfirmed(self) -> bool:
        """Nothing may call off its work, or the node would be left on a version that nobody has verified."""
        return self.step in ("applied", "undoing")

    def __str__(self) -> str:
        return ", ".join(f"{name} {change.new}" for name, change in self.changes.items())


class Refusal(_Stored, frozen=True):
    """The policy's versions have failed on this node, which halts the policy."""

    cause: str
    was_applied: bool
    at: AwareDatetime


class Standing(_Stored, frozen=True):
    """What is known of the node between its visits."""

    blocked: list[str] = []  # The drain of each of these profiles would be held, so the node goes last.
    orders: list[AwareDatetime] = []  # The admissions of its last visits in which an action ran.
    still_due: str | None = None  # Its agent asked for another reboot at once, in the boot with this id.
    soaking: list[str] = []  # The next wave of each of these profiles waits to see that it stays well.
    skipped: bool = False
    marks: list[str] = []  # We have added these keys for other controllers, and will remove them.
    unsent: list[Unsent] = []
    # Watchers read no policy, so the rest is here for the index.
    policy: str | None = None
    outranks: list[str] = []  # These younger policies select the node too.
    has_work: bool = False  # Its policy has work for it, or is still at that.
    is_requested: bool = False
    done_in: str | None = None  # The id of the rollout in which its work was done.
    cannot_tell: bool = False  # One of the versions that its policy asks for is not known.
    goal: str = ""  # The next two are about these versions of the policy, and end with them.
    refusal: Refusal | None = None
    came_from: dict[str, str] = {}  # The versions that it ran before it was brought to those.
    upgrade: Upgrade | None = None

    @property
    def retry_id(self) -> str:
        """`retry` writes this to the NodeAgent, so it lifts only what the person has seen."""
        return digest(
            [self.orders, self.still_due, *([self.refusal.cause, self.refusal.at] if self.refusal else [])]
        )


class WayIn(_Stored, frozen=True):
    """The check that admitted a node, those of the earlier transitions, and what their names answered."""

    check: str
    rivals: list[str] = []
    results: dict[str, bool] = {}


class ActionResult(_Stored, frozen=True):
    """How one action on the node has ended."""

    action: str
    failure: str | None = None
    output: str = ""  # The end of it.


class Visit(_Stored, frozen=True):
    """One stay in maintenance. While it lasts, `left` and `ended` are None."""

    profile: str
    due: AwareDatetime
    admitted: AwareDatetime
    drained: AwareDatetime | None = None
    left: AwareDatetime | None = None
    ended: str | None = None
    # The rest is for the history. On the Node, only the latest visit keeps it.
    cause: str | None = None  # Why the node was due.
    asked_by: str | None = None
    phases: dict[str, float] | None = None  # How many seconds after the admission each first began.
    before: dict[str, str] | None = None  # The node's versions.
    after: dict[str, str] | None = None
    pods: list[str] | None = None  # Those that were evicted. Once the visit is over, only their number stays.
    evicted: int | None = None
    actions: list[ActionResult] | None = None
    end_cause: str | None = None
    # The rest is not for the history.
    waits_for_pods: bool | None = None  # Its policy's `waitForPods` holds the drain, so no time limit runs.
    waited_until: AwareDatetime | None = None
    way_in: WayIn | None = None
    ending: str | None = None  # How it will have ended, once its workloads are back.

    @property
    def has_acted(self) -> bool:
        """A download does not count."""
        return any(not result.failure and result.action != PREPARE for result in self.actions or ())

    @property
    def drain_seconds(self) -> float | None:
        return self.seconds_since(self.admitted, self.drained) if self.drained else None

    def seconds_since(self, moment: datetime, now: datetime) -> float:
        """A wait for `waitForPods` does not count, nor what came before it."""
        return 0 if self.waits_for_pods else (now - max(moment, self.waited_until or moment)).total_seconds()

    def brief(self) -> "Visit":
        kept = {"profile", "due", "admitted", "drained", "left", "ended", "asked_by", "waited_until"}
        return Visit(**self.model_dump(include=kept))
