"""Checks by which a policy's visit goes on, or is called off."""

from queueworker.formats.times import format_duration
from ..checks.halts import halts
from ..holds import Awaited, Hold
from ..plugin import Check, Step, Verdict
from ..record import parse_time


class Valid(Check):
    complaint: str
    unchecked: bool

    def check(self, step: Step) -> Verdict:
        if self.unchecked and not self.complaint:
            return Verdict(False, {"problem": "its versions have yet to be checked against the cluster"})
        return Verdict(not self.complaint, alarm=Hold("valid", self.complaint, Awaited.PERSON))


class Never(Check):
    def check(self, step: Step) -> bool:
        return False


class Assumed(Check):
    """It stands for a check of a file that a forecast does not have."""

    asks_a_server = True

    def check(self, step: Step) -> bool:
        return True


class NotHalted(Check):
    def check(self, step: Step) -> bool:
        return not any(halts(step.view, step.profile))


class CameForWork(Check):
    """Otherwise a request has brought the node out, past every rule that its work must obey."""

    def check(self, step: Step) -> bool:
        visit = step.record.visit_of(step.profile)
        return bool(visit and not visit.asked_by)


class WaitedForPods(Check):
    def check(self, step: Step) -> bool:
        visit = step.record.visit_of(step.profile)
        return bool(visit and (visit.waits_for_pods or visit.waited_until))


class DrainIsStuck(Check):
    drain: str  # The name of its trigger.
    after: float

    def check(self, step: Step) -> Verdict:
        chain = step.record.chains.get(step.profile)
        if not (chain and chain.triggers[0] == self.drain):
            return Verdict(False)
        left = self.after - step.record.seconds_since(parse_time(chain.started), step.now)
        return Verdict(left < 0, {"after": format_duration(self.after)}, abs(left))
