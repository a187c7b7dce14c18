"""Budgets that sequence and halt a profile's rollout. Each reads a few counts, however large the fleet."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Annotated

from pydantic import Field

from queueworker.contract import View
from queueworker.formats.times import format_duration
from queueworker.kube.objects import NODES, Obj, digest
from ..plugin import Budget, Step, Usage, Verdict
from ..plugin.fields import Duration, Limit, Period, Selectors, limit_for
from ..record import IN_MAINTENANCE, REQUIRED, NodeRecord, index, waves
from . import skips
from .halts import halt_by, halt_by_failure, halt_of


class RolloutCheck(Budget):
    """A budget that usually holds a node for much longer than a turn in a line takes."""

    def alarm(self, view: View, profile: str) -> Verdict:
        """Give the verdict for the whole rollout, if the check is one that can halt it."""
        return Verdict(True)

    def check(self, step: Step) -> Verdict:
        return step.view.once((id(self), step.profile), lambda: self.alarm(step.view, step.profile))


def _tags_of_skipped(view: View) -> list[str]:
    """A paused node cannot record that it is skipped, so it still has the tags of its wave."""
    names = {skip.node for skip in skips.standing(list(view.all(skips.EXCEPTIONS)), view.now)}
    records = ((node, NodeRecord.read(node)) for node in view.get_all(NODES, sorted(names)) if node)
    return [tag for node, record in records for tag in waves.tags_of(node, record)]


class Wave(RolloutCheck):
    is_lifted_by_expedite = True

    selectors: Annotated[Selectors, Field(min_length=1, max_length=50, alias="order")]
    soak: Duration = 0
    gather: Duration = 0

    @property
    def texts(self) -> list[str]:
        return [selector.text for selector in self.selectors]

    def name_of(self, wave: int) -> str:
        return self.texts[wave] if wave < len(self.selectors) else "the rest"

    def soak_after(self, wave: int) -> float:
        """Nobody waits for the last wave."""
        return self.soak if wave < len(self.selectors) else 0

    def gather_for(self, wave: int, step: Step) -> float:
        return self.gather

    def check(self, step: Step) -> Verdict:
        view, profile, texts = step.view, step.profile, self.texts
        own = waves.wave_of(step.node, texts)
        busy = [waves.busy(profile, texts, wave) for wave in range(own)]
        untagged = view.once((id(self), profile), lambda: self._untagged(view, profile))
        ahead = sum(view.count(NODES, tag) for tag in busy) + sum(wave < own for wave in untagged)
        ahead -= sum(tag in busy for tag in view.once("skipped", lambda: _tags_of_skipped(view)))
        lefts = {wave: view.first_tag(NODES, waves.left(profile, texts, wave)) for wave in range(own)}
        soaks = (
            self.soak_after(n) - waves.seconds_since_left(tag, step.now) for n, tag in lefts.items() if tag
        )
        soaking, gathering = max(soaks, default=0), self.gather_for(own, step) - step.elapsed
        info = {"wave": own + 1, "of": self.name_of(own), "nodesAhead": ahead}
        waits = {"soakSeconds": soaking, "gatherSeconds": gathering}
        info |= {name: round(left) for name, left in waits.items() if left > 0}
        wait = max(soaking, gathering)
        wakes_on = (*busy, *(index.in_state(profile, name) for name in (REQUIRED, IN_MAINTENANCE)))
        return Verdict(not ahead and wait <= 0, info, wait if wait > 0 else None, wakes_on)

    def usage(self, view: View, members: Mapping[str, list[Obj]]) -> Iterator[Usage]:
        texts = self.texts
        for profile in members:
            counts = [view.count(NODES, waves.busy(profile, texts, n)) for n in range(waves.count(texts))]
            turns = (f"is at {self.name_of(n)}, with {count} left" for n, count in enumerate(counts) if count)
            yield Usage(f"{next(turns, 'is idle')} (profile {profile})", False)

    def _untagged(self, view: View, profile: str) -> list[int]:
        """Give the wave of each busy node that lacks a copy of these selectors, as just after an edit."""
        others = [tag for tag in view.tags(NODES, waves.carrying(profile)) if digest(self.texts) not in tag]
        return [waves.wave_of(node, self.texts) for tag in others for node in view.find(NODES, tag)]


class NoneOverdue(RolloutCheck):
    after: Period

    def usage(self, view: View, members: Mapping[str, list[Obj]]) -> Iterator[Usage]:
        for profile in members:
            verdict, limit = self.alarm(view, profile), format_duration(self.after)
            halted = f"halts the rollout, after {limit} or a failed action"
            text = f"allows {limit} in maintenance" if verdict.passed else halted
            limit = index.admitted(profile, view.now - timedelta(seconds=self.after))
            tags = [tag for tag in view.tags(NODES, index.admitted(profile)) if tag < limit]
            names = {name for tag in (*tags, index.failed(profile)) for name in view.ids(NODES, tag)}
            yield Usage(f"{text} (profile {profile})", not verdict.passed, sorted(names))

    def alarm(self, view: View, profile: str) -> Verdict:
        failed, overdue, left = skips.not_skipped(view, index.failed(profile)), [], None
        oldest = view.first_tag(NODES, index.admitted(profile))
        if oldest and not skips.not_skipped(view, oldest):
            later = view.tags(NODES, index.admitted(profile))
            oldest = next((tag for tag in later if skips.not_skipped(view, tag)), None)
        if oldest:
            left = self.after - (view.now.timestamp() - float(oldest.rpartition(":")[2]))
            overdue = view.ids(NODES, oldest) if left < 0 else []
        late = f"has been in maintenance for more than {format_duration(self.after)}"
        halts = [halt_by_failure(view, name, profile) for name in failed[:1]]
        halt = next(iter(halts + [halt_by(name, profile, f"{name} {late}") for name in overdue]), None)
        info = {"overdue": overdue[:20], "failed": failed[:20]}
        wakes_on = (index.in_state(profile, IN_MAINTENANCE), index.failed(profile))
        return Verdict(not halt, info, None if overdue else left, wakes_on, halt)


class MaxWaiting(RolloutCheck):
    max: Limit

    def usage(self, view: View, members: Mapping[str, list[Obj]]) -> Iterator[Usage]:
        for profile in members:
            verdict = self.alarm(view, profile)
            text = "{waiting} of {limit} waiting".format(**verdict.info)
            yield Usage(f"{text} (profile {profile})", not verdict.passed)

    def alarm(self, view: View, profile: str) -> Verdict:
        tags = (index.in_state(profile, REQUIRED), index.member(profile))
        waiting, members = (view.count(NODES, tag) for tag in tags)
        limit = limit_for(self.max, members)
        why = f"more than {self.max} of its nodes need maintenance at once"
        halt = halt_of(profile, why, "find their common cause, or raise `max`")
        return Verdict(waiting <= limit, {"waiting": waiting, "limit": limit}, wakes_on=tags, alarm=halt)
