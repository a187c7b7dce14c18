"""What a sync puts on the dashboard's timeline, and what people can do there. Times are in Unix seconds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, tzinfo
from typing import Any, Literal, NamedTuple

from queueworker.contract.reporting import FleetReporter
from queueworker.contract.view import View
from queueworker.formats.words import Line

Stage = Literal["drain", "work", "check", "held", "failed"]


class Bar(NamedTuple):
    """A time for which one node was out, is out, or will be."""

    node: str
    start: float
    end: float
    tense: Literal["past", "present", "future"]
    outcome: str = ""  # A word or two.
    trouble: str = ""
    stages: Mapping[str, float] = {}  # When each of its `TimelineReporter.stages` began, after `start`.
    is_request: bool = False


class Band(NamedTuple):
    owner: str
    kind: Literal["window", "freeze"]
    start: float
    end: float
    text: str


class Target(NamedTuple):
    """What a command is about. With none of these, it is about everything."""

    node: str = ""
    selector: str = ""
    scope: str = ""  # As a pause has it, like `sync.config`.


class Control(NamedTuple):
    """A command that a page can carry out."""

    name: str
    effect: str
    run: Callable[[Any, Target, str, float], object]  # It gets the context, a reason and a duration.
    lasts: str = ""  # The duration to suggest, if it takes one.
    takes_a_selector: bool = False


class TimelineReporter(FleetReporter):
    stages: Mapping[str, Stage] = {}
    controls: Sequence[Control] = ()

    def zone(self, view: View) -> tzinfo:
        """Give the time zone in which people think of the fleet's nights."""
        return UTC

    def bars(self, context: Any, view: View, start: float, end: float) -> tuple[list[Bar], list[str]]:
        """Give those that reach into this time, and notes on what may be missing."""
        return [], []

    def lanes(self, view: View) -> dict[str, list[str]]:
        """Give the nodes of each lane, in the order in which they are worked on."""
        return {}

    def bands(self, view: View, start: float, end: float) -> Iterable[Band]:
        return ()

    def scopes(self, view: View) -> dict[str, list[str]]:
        """Give the nodes that each pause of its sync's own kind would stop."""
        return {}

    def plans(self, view: View, *, in_full: bool) -> Iterable[Line]:
        """Say what is to come. Each part begins with a title."""
        return ()

    def table(self, context: Any, view: View, start: float, end: float) -> list[Sequence[object]]:
        """Give a header, and a row for each bar that is not in the future."""
        return [()]
