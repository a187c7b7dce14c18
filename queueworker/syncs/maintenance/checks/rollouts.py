"""Budgets that order and halt a whole profile's rollout. Each reads a few counts, however large the fleet."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Annotated

from pydantic import Field

from queueworker.contract.plan import Stall
from queueworker.contract.view import View
from queueworker.formats.times import format_duration
from queueworker.kube.objects import NODES, Obj, digest
from queueworker.syncs.maintenance.plugin.fields import Duration, Limit, Period, Selectors, limit_for
from queueworker.syncs.maintenance.plugin.kinds import Check, Step, Usage, Verdict
from queueworker.syncs.maintenance.record import index, waves
from queueworker.syncs.maintenance.record.state import IN_MAINTENANCE, REQUIRED

HALTED = "halted"


class RolloutCheck(Check):
    is_budget = True


def _halt(profile: str, why: str) -> Stall:
    return Stall(HALTED, f"the rollout of {profile} is halted: {why}")


class Wave(RolloutCheck):
    order: Annotated[Selectors, Field(min_length=1, max_length=50)]
    soak: Duration = 0
    gather: Duration = 0

    @property
    def texts(self) -> list[str]:
        return [selector.text for selector in self.order]

    def name_of(self, wave: int) -> str:
        return self.texts[wave] if wave < len(self.order) else "the rest"

    def check(self, step: Step) -> Verdict:
        view, profile, order = step.view, step.profile, self.texts
        own = waves.wave_of(step.node, order)
        unstamped = view.once((id(self), profile), lambda: self._unstamped(view, profile))
        ahead = sum(view.count(NODES, waves.busy(profile, order, wave)) for wave in range(own))
        ahead += sum(wave < own for wave in unstamped)
        lefts = filter(None, (view.first_tag(NODES, waves.left(profile, order, wave)) for wave in range(own)))
        soaking = max((self.soak - waves.seconds_since_left(tag, step.now) for tag in lefts), default=0)
        gathering = self.gather - step.elapsed
        info = {"wave": own + 1, "of": self.name_of(own), "nodesAhead": ahead}
        info |= {
            f"{what}Seconds": round(left)
            for what, left in (("soak", soaking), ("gather", gathering))
            if left > 0
        }
        wait = max(soaking, gathering)
        wakes_on = [waves.busy(profile, order, wave) for wave in range(own)]
        wakes_on += [index.in_state(profile, name) for name in (REQUIRED, IN_MAINTENANCE)]
        return Verdict(not ahead and wait <= 0, info, wait if wait > 0 else None, tuple(wakes_on))

    def usage(self, view: View, members: Mapping[str, list[Obj]]) -> Iterator[Usage]:
        for profile in members:
            counts = [
                view.count(NODES, waves.busy(profile, self.texts, wave))
                for wave in range(len(self.order) + 1)
            ]
            turn = next(
                (
                    f"is at {self.name_of(wave)}, with {count} left"
                    for wave, count in enumerate(counts)
                    if count
                ),
                "is idle",
            )
            yield Usage(f"{turn} (profile {profile})", False)

    def _unstamped(self, view: View, profile: str) -> list[int]:
        """Give the waves of nodes that do not carry this order yet, as just after it was edited."""
        stamps = [tag for tag in view.tags(NODES, waves.stamp(profile)) if digest(self.texts) not in tag]
        return [waves.wave_of(node, self.texts) for tag in stamps for node in view.find(NODES, tag)]


class NoneOverdue(RolloutCheck):
    after: Period

    def check(self, step: Step) -> Verdict:
        return step.view.once((id(self), step.profile), lambda: self._judge(step.view, step.profile))

    def usage(self, view: View, members: Mapping[str, list[Obj]]) -> Iterator[Usage]:
        for profile in members:
            verdict, limit = self._judge(view, profile), format_duration(self.after)
            text = (
                f"allows {limit} in maintenance"
                if verdict.passed
                else f"halts the rollout, after {limit} or a failed action"
            )
            limit = index.admitted(profile, view.now - timedelta(seconds=self.after))
            tags = [tag for tag in view.tags(NODES, index.admitted(profile)) if tag < limit]
            names = {name for tag in (*tags, index.failed(profile)) for name in view.ids(NODES, tag)}
            yield Usage(f"{text} (profile {profile})", not verdict.passed, sorted(names))

    def _judge(self, view: View, profile: str) -> Verdict:
        failed, overdue, left = view.ids(NODES, index.failed(profile)), [], None
        if oldest := view.first_tag(NODES, index.admitted(profile)):
            left = self.after - (view.now.timestamp() - float(oldest.rpartition(":")[2]))
            overdue = view.ids(NODES, oldest) if left < 0 else []
        causes = [f"an action has failed on {name}" for name in failed]
        causes += [
            f"{name} has been in maintenance for more than {format_duration(self.after)}" for name in overdue
        ]
        return Verdict(
            not causes,
            {"overdue": overdue[:20], "failed": failed[:20]},
            changes_in=None if overdue else left,
            wakes_on=(index.in_state(profile, IN_MAINTENANCE), index.failed(profile)),
            stall=_halt(profile, causes[0]) if causes else None,
        )


class MaxWaiting(RolloutCheck):
    max: Limit

    def check(self, step: Step) -> Verdict:
        return self._judge(step.view, step.profile)

    def usage(self, view: View, members: Mapping[str, list[Obj]]) -> Iterator[Usage]:
        for profile in members:
            verdict = self._judge(view, profile)
            yield Usage(
                "{waiting} of {limit} waiting".format(**verdict.info) + f" (profile {profile})",
                not verdict.passed,
            )

    def _judge(self, view: View, profile: str) -> Verdict:
        tags = (index.in_state(profile, REQUIRED), index.member(profile))
        waiting, members = (view.count(NODES, tag) for tag in tags)
        limit = limit_for(self.max, members)
        halt = _halt(profile, f"more than {self.max} of its nodes need maintenance at once")
        return Verdict(waiting <= limit, {"waiting": waiting, "limit": limit}, wakes_on=tags, stall=halt)
