"""What one profile's share of a pass has come to, and how `explain` and /api/v1/info show that."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from queueworker.kube.objects import Obj
from ..gate import PAUSE, Ruling, Situation
from ..holds import Awaited, Hold
from ..record import IN_MAINTENANCE, OPERATIONAL, REQUIRED
from ..work import Intent, Look
from .messages import Messages
from .moves import Choice
from .phases import Phase


class Failure(NamedTuple):
    stage: str  # One of check, enter, trigger and notification.
    cause: str


class ProfileResult(NamedTuple):
    now: Situation  # Its draft has the edits of every step that has finished, and of none that has failed.
    phase: Phase
    intents: Sequence[Intent] = ()
    stopped: Hold | None = None  # The gate let the profile do nothing at all.
    look: Look | None = None
    messages: Messages | None = None
    choice: Choice | None = None
    failure: Failure | None = None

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
        choice, state = self.choice, self.now.entry.current
        if not choice or choice.interrupting or (choice.winner and not choice.winner.stays):
            return []
        wanted = {REQUIRED: [IN_MAINTENANCE], IN_MAINTENANCE: [OPERATIONAL, REQUIRED]}.get(state, [])
        onward = [ruling for ruling in self.rulings if ruling.guard or ruling.transition.next in wanted]
        return list({hold.name: hold for ruling in onward for hold in ruling.holds}.values())

    def as_json(self) -> Obj:
        """`name`, `state` and `applied` are as sapcc/maintenance-controller has them."""
        now, error = self.now, self.failure.cause if self.failure else ""
        applied: Obj = {"next": now.record.profiles[now.profile].current, "error": error}
        shown: Obj = {"name": now.profile, "state": now.entry.current, "since": now.entry.transition}
        shown |= {"phase": self.phase, "holds": [hold.as_json() for hold in self.holds]}
        shown["applied"] = applied | {"transitions": list(_transitions(self.rulings))}
        if self.stopped and self.stopped.name == PAUSE:
            shown["paused"] = self.stopped.cause
        for name, due_in in self.messages.due_in.items() if self.messages else ():
            shown.setdefault("notifications", {})[name] = {"dueInSeconds": due_in and round(max(due_in, 0))}
        return shown | (self.look.progress.as_json() if self.look and self.look.progress else {})


def _transitions(rulings: Sequence[Ruling]) -> Iterator[Obj]:
    decided = False
    for ruling in rulings:
        types, way = ruling.now.config.type_names, ruling.transition
        info = {n: {"id": types[n], "passed": v.passed, "info": v.info} for n, v in ruling.verdicts.items()}
        for name in () if ruling.stays else ruling.unmet:
            info[name]["inTheWay"] = True
        checks_pass = not ruling.errors and ruling.passes()
        passed = checks_pass and not (ruling.guard or ruling.is_ignored)
        shown: Obj = {"passed": passed, "target": way.next, "error": "; ".join(ruling.errors.values())}
        shown["chain"] = {"passed": checks_pass, "expression": way.check.text, "info": info}
        if checks_pass and ruling.stays:
            shown["note"] = "it is in that state already, so no trigger runs"
        elif checks_pass and (ruling.guard or decided):
            shown["note"] = ruling.guard.cause if ruling.guard else "an earlier transition wins"
        decided = decided or passed
        yield shown
