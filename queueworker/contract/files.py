"""The files of a sync that has some, besides its block of the settings."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from queueworker.formats.yamlfile import Finding


class InForce(NamedTuple):
    rules: str = ""  # The writer sends a patch only if the worker held the same version of these.
    fingerprint: str = ""  # Every key runs again when this changes.
    rejected: str | None = None  # This says why an edit is not in force.
    warnings: tuple[str, ...] = ()


@dataclass
class Validation:
    files: list[str] = field(default_factory=list)
    profiles: list[str] = field(default_factory=list)
    policies: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


class Files:
    """As it stands here, there are none."""

    def in_force(self) -> InForce:
        """The first call reads the files, and raises UsageError if they are wrong."""
        return InForce()

    def reload(self) -> None:
        """Take in any edit of the files that were read."""

    def public_copy(self) -> str | None:
        """Give what is in force, without its secrets. The writer keeps that in the cluster."""
        return None

    def borrow(self, copy: Callable[[], str | None], *, always: bool) -> None:
        """Let a report go by the `public_copy` in the cluster: always, or if our own file does not load."""

    def validate(self, found: Validation, given: Path | None) -> None:
        """Add every problem to `found`. `given` is a file that was named on the command line."""
