"""What one profile's share of a pass has come to, and how `explain` and /api/v1/info show that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from queueworker.kube.objects import Obj
from queueworker.syncs.maintenance.gate.guards import PAUSE
from queueworker.syncs.maintenance.gate.situation import Situation
from queueworker.syncs.maintenance.gate.transitions import Ruling
from queueworker.syncs.maintenance.holds import Awaited, Hold
from queueworker.syncs.maintenance.machine.messages import Messages
from queueworker.syncs.maintenance.machine.moves import Choice
from queueworker.syncs.maintenance.machine.phases import Phase
from queueworker.syncs.maintenance.record.state import IN_MAINTENANCE, REQUIRED
from queueworker.syncs.maintenance.work.intents import Intents
from queueworker.syncs.maintenance.work.looks import Look


@dataclass(frozen=True)
class Failure:
    stage: str  # One of check, enter, trigger and notification.
    cause: str


@dataclass(frozen=True)
class ProfileResult:
    now: Situation  # Its draft has the edits of every step that has finished, and of none that has failed.
    phase: Phase
    intents: Intents
    stopped: Hold | None  # The gate let the profile do nothing at all.
    look: Look | None
    messages: Messages
    choice: Choice | None
    failure: Failure | None

    @property
    def rulings(self) -> Sequence[Ruling]:
        return self.choice.rulings if self.choice else ()

    @property
    def trouble(self) -> Hold | None:
        """What keeps the profile from running, as opposed to what it is waiting for."""
        if self.failure:
            return Hold("error", self.failure.cause, Awaited.PERSON, "mend that, and it goes on by itself")
        return self.stopped

    @property
    def holds(self) -> list[Hold]:
        """Every reason why the node does not go on. A node that is not due has none."""
        if hold := self.trouble or (self.look and self.look.hold):
            return [hold]
        if (
            not self.choice
            or self.choice.interrupting
            or (self.choice.winner and not self.choice.winner.stays)
        ):
            return []
        state = self.now.entry.current
        onward = [
            ruling
            for ruling in self.rulings
            if ruling.guard
            or state == IN_MAINTENANCE
            or (state, ruling.transition.next) == (REQUIRED, IN_MAINTENANCE)
        ]
        return list({hold.name: hold for ruling in onward for hold in ruling.holds}.values())

    def as_json(self) -> Obj:
        """`name`, `state` and `applied` are as sapcc/maintenance-controller has them."""
        now, due_in = self.now, self.messages.due_in
        applied = {
            "next": now.record.profiles[now.profile].current,
            "error": self.failure.cause if self.failure else "",
            "transitions": list(_transitions(self.rulings)),
        }
        shown: Obj = {"name": now.profile, "state": now.entry.current, "since": now.entry.transition}
        shown |= {
            "phase": type(self.phase).__name__.lower(),
            "holds": [hold.as_json() for hold in self.holds],
        }
        shown |= {"applied": applied} | (
            self.look.progress.as_json() if self.look and self.look.progress else {}
        )
        if self.stopped and self.stopped.name == PAUSE:
            shown["paused"] = self.stopped.cause
        if due_in:
            shown["notifications"] = {
                name: {"dueInSeconds": s and round(max(s, 0))} for name, s in due_in.items()
            }
        return shown


def _transitions(rulings: Sequence[Ruling]) -> Iterator[Obj]:
    decided = False
    for ruling in rulings:
        type_names, unmet = ruling.now.config.type_names, [] if ruling.stays else ruling.unmet
        info = {
            name: {"id": type_names[name], "passed": verdict.passed, "info": verdict.info}
            | ({"inTheWay": True} if name in unmet else {})
            for name, verdict in ruling.verdicts.items()
        }
        checks_pass = not ruling.errors and ruling.passes()
        passed = checks_pass and not (ruling.guard or ruling.is_ignored)
        shown: Obj = {
            "passed": passed,
            "target": ruling.transition.next,
            "error": "; ".join(ruling.errors.values()),
        }
        shown["chain"] = {"passed": checks_pass, "expression": ruling.transition.check.text, "info": info}
        if checks_pass and ruling.stays:
            shown["note"] = "it is in that state already, so no trigger runs"
        elif checks_pass and (ruling.guard or decided):
            shown["note"] = ruling.guard.cause if ruling.guard else "an earlier transition wins"
        decided = decided or passed
        yield shown
