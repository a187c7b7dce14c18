"""The parts of a sync that few syncs need. Each method does nothing unless it is overridden."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from queueworker.contract.plan import Stall
from queueworker.contract.view import Cache, View
from queueworker.formats.yamlfile import Finding
from queueworker.kube.objects import Obj


class Refused(Exception):
    """The writer does not send a proposal. Nothing is wrong, and its key decides again."""

    def __init__(self, reason: str, text: str) -> None:
        super().__init__(text)
        self.reason = reason  # This is one word, since it becomes a label of a metric.


class Admitting:
    def admit(self, node: Obj, admission: Obj, view: View) -> list[Obj]:
        """Judge a patch's `admission` again in the writer, whose view includes every earlier one.

        Raise Refused, or give the Leases to save first. Their resourceVersions make that a compare-and-swap.
        """
        return []


class Files(NamedTuple):
    rules: str = ""  # The writer sends a patch only if the worker held the same version of these.
    fingerprint: str = ""  # Every key runs again when this changes.
    rejected: str | None = None  # This says why an edit is not in force.
    warnings: tuple[str, ...] = ()


@dataclass
class Validation:
    files: list[str] = field(default_factory=list)
    profiles: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


class ReadingFiles:
    def files(self) -> Files:
        """Describe the files in force. The first call reads them, and raises UsageError if they are wrong."""
        return Files()

    def reload(self) -> None:
        """Take in any edit of the files that were read."""

    def validate(self, found: Validation, given: Path | None) -> None:
        """Add every problem in its files to `found`. `given` is a file that was named on the command line."""


class Line(NamedTuple):
    """A line for people, the same in the terminal and on a page."""

    depth: int
    text: str
    tone: Literal["", "title", "good", "bad", "warn"] = ""
    nodes: tuple[str, ...] = ()  # A page follows the text with links to these.


class Gauge(NamedTuple):
    name: str
    help: str
    labels: dict[str, str]
    value: float


class Reporting:
    pause_kind: ClassVar[str | None] = None  # With this, a pause named `KIND.NAME` stops a part of its work.

    def pause_names(self) -> list[str] | None:
        """Give the names that such a pause may have, or None if they are not known."""
        return None

    def concerns(self, node: Obj, view: View) -> bool:
        """Say whether `explain` should have a part for it."""
        return True

    def facts(self, node: Obj) -> Obj:
        """Give fields to add to the top of `explain`, whether or not the sync is on."""
        return {}

    def fact_lines(self, facts: Obj) -> Iterable[Line]:
        """Put its `facts` into words."""
        return ()

    def explanation(self, details: Obj) -> Iterable[Line]:
        """Put the details of one of its Reports into words."""
        return ()

    def overview(self, view: View) -> Iterable[Line]:
        """Give its parts of the Nodes page, each beginning with a title. Its view asks no other server."""
        return ()

    def states(self, view: View) -> dict[str, list[str]]:
        """Give the nodes in each of its states, by which the Nodes page marks them."""
        return {}

    def gauges(self, cache: Cache, stalls: list[Stall]) -> Iterable[Gauge]:
        """Give its figures about the whole fleet. The watcher asks, so it must not need the sync's files."""
        return ()
