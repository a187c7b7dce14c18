"""One look at our own steps in a chain: whether the node is well, and whether its workloads are back."""

from dataclasses import dataclass, replace

from queueworker.formats.times import format_duration
from queueworker.formats.words import sentence
from queueworker.kube.objects import Obj
from ..checks.skips import how_to_skip
from ..gate import Deed, Situation, daemons, hold_before, workloads
from ..holds import Awaited, Hold
from ..record import VERIFY, ActionResult, Chain, Notice, parse_time
from .intents import Intent, Look, Note, Timer
from .upgrades import verify_within

_LOOK_EVERY, _LOOK_EVERY_AFTER_A_FAILURE = 2, 10


@dataclass(frozen=True)
class WaitProgress:
    cause: str

    def summary(self) -> str:
        return f"waiting, since {self.cause}"

    def as_json(self) -> Obj:
        return {}


class Wait:
    def __init__(self, now: Situation, chain: Chain) -> None:
        self._now, self._chain, self._verifies = replace(now, chain=chain), chain, chain.triggers[0] == VERIFY

    def hold(self) -> Hold | None:
        return hold_before(Deed.HAND_BACK if self._verifies else Deed.LEAVE, self._now)

    def look(self) -> Look:
        """After `verifyWithin` the visit has failed. It still goes on by itself if the cause goes away."""
        now, chain = self._now, self._chain
        if not (hold := self.hold()):
            what = "has verified the node" if self._verifies else "has seen the workloads come back"
            return Look(None, cause=f"{now.profile} {what}")
        limit, progress = verify_within(now) + (chain.settle or 0), WaitProgress(hold.cause)
        if (now.view.now - parse_time(chain.started)).total_seconds() < limit:
            return Look(hold, progress, [self._note(), Timer(min(_LOOK_EVERY, chain.settle or _LOOK_EVERY))])
        failure = f"after {format_duration(limit)}, {hold.cause}"[:300]
        remedy = f"it goes on by itself once that is mended, or {how_to_skip(now.name)} gives it up"
        hold = Hold(
            hold.name,
            f"the visit has failed on {now.name}: {failure}",
            Awaited.PERSON,
            remedy,
            "verification",
        )
        notice = Notice("VerificationFailed", sentence(str(hold)))
        look = Look(hold, progress, [self._note(), notice, Timer(_LOOK_EVERY_AFTER_A_FAILURE)])
        result = ActionResult(action="verification", failure=failure)
        return (
            look
            if chain.failed
            else look._replace(chain=replace(chain, failed=failure), cause=hold.cause, result=result)
        )

    def _note(self) -> Intent:
        if not self._verifies:
            return Note(
                {workloads.WORKLOADS_BACK: {self._chain.started: workloads.first_not_back(self._now)}}
            )
        return Note({daemons.NODE_WELL: daemons.observation(self._now)} if self._chain.settle else {})
