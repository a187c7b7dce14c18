"""One profile's rollout as it stands."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from statistics import fmean

from queueworker.contract.key import Key
from queueworker.contract.pauses import scope_of
from queueworker.contract.view import View
from queueworker.formats.times import timestamp
from queueworker.formats.words import pairs
from queueworker.kube.objects import Obj, dig
from queueworker.syncs.maintenance.checks.clock import TimeWindow
from queueworker.syncs.maintenance.checks.node import HasLabel
from queueworker.syncs.maintenance.checks.rollouts import NoneOverdue, Wave
from queueworker.syncs.maintenance.file.config import Config, Transition
from queueworker.syncs.maintenance.machine.transitions import Judge
from queueworker.syncs.maintenance.plugin.kinds import Step, Verdict
from queueworker.syncs.maintenance.record import cordons, waves
from queueworker.syncs.maintenance.record.state import (
    IN_MAINTENANCE,
    OPERATIONAL,
    PAUSE_KIND,
    REQUIRED,
    CorruptState,
)
from queueworker.syncs.maintenance.record.visits import DONE
from queueworker.syncs.maintenance.reports import estimate
from queueworker.syncs.maintenance.reports.members import Member, beginning

_NEXT = 5


class Summary:
    def __init__(
        self, config: Config, view: View, profile: str, members: list[Member], requested: set[str]
    ) -> None:
        self._config, self._view, self._profile, self._members = config, view, profile, members
        self._began = beginning(members, view.now)
        is_known = profile in config.profiles
        self._wave = next(iter(config.checks_in(profile, Wave).values()), None) if is_known else None
        limits = (
            [check.after for check in config.checks_in(profile, NoneOverdue).values()] if is_known else []
        )
        self._overdue_after = min([config.settings.overdue_after, *limits])
        order = self._wave.texts if self._wave else []
        self._waves = {member.name: waves.wave_of(member.node, order) for member in members}
        self.inside = [member for member in members if member.entry.current == IN_MAINTENANCE]
        self.waiting = [member for member in members if member.entry.current == REQUIRED]
        self.waiting.sort(key=lambda m: (self._waves[m.name], m.name not in requested, m.entry.since, m.name))

    def report(self) -> Obj:
        by_wave = defaultdict(list)
        for member in self._members:
            by_wave[self._waves[member.name]].append(member)
        named = (
            [{"wave": self._wave.name_of(n)} | self._counts(by_wave[n]) for n in sorted(by_wave)]
            if self._wave
            else []
        )
        holds = list(self._holds())
        return {
            "profile": self._profile,
            "began": self._began and timestamp(self._began),
            **self._counts(self._members),
            "waves": named,
            "strays": []
            if self._profile in self._config.profiles
            else sorted(m.name for m in self._members if self._profile in self._config.profiles_of(m.node)),
            "holders": sorted(member.name for member in self.inside),
            "overdue": sorted(member.name for member in self.inside if self._is_overdue(member)),
            "holds": holds,
            "next": [member.name for member in self._next()],
            **self._estimate(holds),
        }

    def _counts(self, members: list[Member]) -> Obj:
        states = [member.entry.current for member in members]
        done = sum(member.entry.current == OPERATIONAL and self._is_done(member) for member in members)
        waiting, inside = states.count(REQUIRED), states.count(IN_MAINTENANCE)
        return {
            "done": done,
            "waiting": waiting,
            "inMaintenance": inside,
            "notDue": len(members) - done - waiting - inside,
        }

    def _is_done(self, member: Member) -> bool:
        return any(
            visit.ended == DONE and self._began and visit.due >= self._began for visit in member.visits
        )

    def _is_overdue(self, member: Member) -> bool:
        try:
            has_failed = any(chain.failed for chain in cordons.chains_of(member.node).values())
        except CorruptState:
            has_failed = False
        return has_failed or self._seconds_since(member.entry.since) > self._overdue_after

    def _next(self) -> list[Member]:
        return self.waiting[:_NEXT]

    def _way_in(self) -> Transition | None:
        rules = self._config.profiles.get(self._profile, {})
        ways = (t for name in (REQUIRED, OPERATIONAL) if name in rules for t in rules[name].transitions)
        return next((transition for transition in ways if transition.next == IN_MAINTENANCE), None)

    def _holds(self) -> Iterator[Obj]:
        """Say what keeps the nodes out that are next. Each check is named once, for the first of them."""
        if not (self.waiting and (way := self._way_in())):
            return
        key, named = Key("maintenance", self.waiting[0].name), set()
        if pause := self._view.pauses.stopping(key, [scope_of(PAUSE_KIND, self._profile)]):
            yield {"check": "pause", "text": str(pause), "passes": False}
        for member in (m for m in self._next() if self._waves[m.name] == self._waves[key.node]):
            judge = Judge(self._config, Step(member.node, self._profile, member.entry, self._view))
            judge.run(way)
            self._fill_in(judge, member)
            for name in (name for name in judge.unmet(way) if name not in named):
                named.add(name)
                verdict, check = judge.verdicts[name], judge.checks_of(way)[name]
                # Only time or a turn in the line lets a rollout go on without anybody's help.
                passes = (
                    check.is_budget or verdict.changes_in is not None or isinstance(check, TimeWindow)
                ) and not verdict.stall
                text = (
                    verdict.stall.text
                    if verdict.stall
                    else f"{name} is {str(verdict.passed).lower()}: {pairs(verdict.info)}"
                )
                yield {"check": name, "text": text, "passes": passes and name not in judge.errors}

    def _fill_in(self, judge: Judge, member: Member) -> None:
        """Where a check cannot be asked from here, as on a page, the node's last pass answers."""
        details = self._view.last_details(Key("maintenance", member.name)) if judge.errors else None
        for profile in (each for each in dig(details, "profiles") or () if each["name"] == self._profile):
            found = {
                name: v for t in profile["applied"]["transitions"] for name, v in t["chain"]["info"].items()
            }
            for name in judge.errors.keys() & found.keys():
                judge.verdicts[name] = Verdict(
                    found[name]["passed"], found[name]["info"] | {"asOf": dig(details, "updated")}
                )
                del judge.errors[name]

    def _estimate(self, holds: list[Obj]) -> Obj:
        visits = [visit for member in self._members for visit in member.visits if visit.ended == DONE]
        recent = [visit for visit in visits if self._began and visit.due >= self._began] or visits
        seconds, why_not = None, None
        if not (self.waiting or self.inside):
            seconds = 0.0
        elif stuck := [hold["check"] for hold in holds if not hold["passes"]]:
            why_not = f"it waits for {', '.join(stuck)}"
        elif not (recent and (way := self._way_in())):
            why_not = "no node has finished yet"
        else:
            seconds = self._seconds_left(
                way, fmean((v.left - v.admitted).total_seconds() for v in recent if v.left)
            )
            why_not = "its window never opens" if seconds is None else None
        return {"secondsLeft": seconds and round(seconds, 1), "cannotTell": why_not}

    def _seconds_left(self, way: Transition, visit: float) -> float | None:
        checks, by_wave = {name: self._config.checks[name] for name in way.check.names}, defaultdict(list)
        for member in self.inside + self.waiting:
            by_wave[self._waves[member.name]].append(member)
        seconds = 0.0
        for _, nodes in sorted(by_wave.items()):
            step = Step(nodes[0].node, self._profile, nodes[0].entry, self._view)
            labels = {
                name: c.check(step).passed
                for name, c in checks.items()
                if isinstance(c, HasLabel) and not c.is_budget
            }
            budgets = estimate.binding(self._config, way, labels) or estimate.binding(self._config, way, {})
            if self._wave:  # The first wave has done part of its waiting already, and the others have not.
                seconds += self._wave.soak if seconds else self._wave.check(step).changes_in or 0
            seconds += estimate.seconds_for(nodes, self._members, budgets, visit, self._view.now)
        windows = [
            c for name, c in checks.items() if isinstance(c, TimeWindow) and name not in way.check.negated
        ]
        return estimate.within_windows(seconds, windows if self.waiting else [], self._view.now)

    def _seconds_since(self, moment: datetime) -> float:
        return (self._view.now - moment).total_seconds()
