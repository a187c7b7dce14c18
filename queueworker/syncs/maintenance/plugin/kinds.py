"""The three kinds of plugin. A plugin's fields are its `config` block."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import ClassVar, NamedTuple

from queueworker.contract import View, Writable
from queueworker.errors import cause_of
from queueworker.formats.schema import Section
from queueworker.kube.objects import Obj, name_of
from ..holds import Awaited, Hold
from ..record import NodeRecord, ProfileState, logs_details
from .fields import Template


@dataclass(frozen=True)
class Step:
    """One profile of one node, during one pass."""

    node: Obj  # It has the edits of earlier triggers.
    record: NodeRecord
    profile: str
    entry: ProfileState  # As the pass found it.
    view: View
    in_maintenance: bool = False  # One of the node's profiles is in maintenance.

    @property
    def state(self) -> str:
        return self.entry.current

    @property
    def now(self) -> datetime:
        return self.view.now

    @property
    def elapsed(self) -> float:
        """Seconds in this state."""
        return (self.now - self.entry.since).total_seconds()

    def template_context(self) -> Obj:
        return {
            "Node": self.node,
            "State": self.state,
            "Profile": self.profile,
            "InMaintenance": self.in_maintenance,
            "LastTransition": self.entry.transition.replace("T", " ").replace("Z", " +0000 UTC"),
            "LogDetails": logs_details(self.node),
        }


@dataclass(frozen=True)
class Verdict:
    passed: bool
    info: Obj = field(default_factory=dict)  # These values explain it to people.
    changes_in: float | None = None  # Time alone may change it after this many seconds.
    wakes_on: tuple[str, ...] = ()  # It may change when another node gains or loses one of these tags.
    alarm: Hold | None = None  # If the check is false and in the way, people are told of it in these words.
    claim: Obj | None = None  # This Lease is saved if the transition wins.
    room: int = 0  # A budget lets this many more nodes go.
    error: str | None = None  # Why the check could not be answered.


@dataclass(frozen=True)
class Message:
    node: str
    profile: str
    state: str
    text: str
    title: str = ""


class Usage(NamedTuple):
    """How much of a budget is in use, in one scope."""

    text: str
    is_full: bool
    holders: Sequence[str] = ()


class Plugin(Section):
    def warnings(self) -> Iterable[str]:
        """What is odd about a config that loads."""
        return ()

    def faults(self) -> Iterable[str]:
        """Why a config must not load, though each of its fields is valid."""
        return ()


class Check(Plugin):
    is_budget: ClassVar[bool] = False  # The writer checks a budget again, one node at a time.
    asks_a_server: ClassVar[bool] = False  # A page cannot ask it, and shows its answer from the last pass.
    holds_orders: ClassVar[bool] = False  # If it has admitted a node, it must still allow its orders.
    is_lifted_by_expedite: ClassVar[bool] = False
    is_the_same_for_all: ClassVar[bool] = (
        False  # So only the first of the waiting nodes needs a timer for it.
    )
    waits_for: ClassVar[Awaited] = Awaited.CHECK  # While it is in the way.

    @abstractmethod
    def check(self, step: Step) -> bool | Verdict:
        """It must not write anything."""

    def usage(self, view: View, members: Mapping[str, list[Obj]]) -> Iterable[Usage]:
        """A budget gives each scope that applies to the nodes of the profiles that use it."""
        return ()


def ask(check: Check, step: Step) -> Verdict:
    try:
        found = check.check(step)
    except Exception as error:  # A plugin may raise anything, and it stops only this profile.
        return Verdict(False, {"error": cause_of(error)}, error=cause_of(error))
    return found if isinstance(found, Verdict) else Verdict(bool(found))


class Budget(Check):
    is_budget = True
    waits_for = Awaited.TURN


class Trigger(Plugin):
    @abstractmethod
    def run(self, step: Step) -> None:
        """Edit `step.node`, and nothing else. It may run again."""


class Notifier(Plugin):
    message: Template
    optional: bool = False

    def compose(self, step: Step) -> Message:
        text = self.message.render(step.template_context())
        return Message(name_of(step.node), step.profile, step.state, text)

    def in_our_words(self, message: Message) -> Message:
        """Prepare a message whose text is ours, such as that of a halt."""
        return replace(message, title=message.text)

    def destination(self) -> str | None:
        """Where it sends to, if other notifiers may send there too."""
        return None

    def send(self, message: Message) -> None:
        """Raise if it was not delivered."""
        raise NotImplementedError

    def deliver(self, message: Message, kube: Writable) -> None:
        """For a notifier that keeps state in the cluster."""
        self.send(message)
