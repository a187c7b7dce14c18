"""One profile's rollout as it stands."""

from collections import defaultdict
from datetime import datetime
from statistics import fmean

from queueworker.contract.view import View
from queueworker.formats.times import timestamp
from queueworker.kube.objects import Obj, pick
from queueworker.syncs.maintenance.checks.clock import TimeWindow
from queueworker.syncs.maintenance.checks.node import HasLabel
from queueworker.syncs.maintenance.checks.rollouts import NoneOverdue, Wave
from queueworker.syncs.maintenance.file.config import Config, Transition
from queueworker.syncs.maintenance.gate.guards import Deed, holds_before
from queueworker.syncs.maintenance.gate.situation import Situation
from queueworker.syncs.maintenance.gate.transitions import judge, noted_answers
from queueworker.syncs.maintenance.holds import Hold
from queueworker.syncs.maintenance.record import waves
from queueworker.syncs.maintenance.record.draft import Draft
from queueworker.syncs.maintenance.record.state import IN_MAINTENANCE, OPERATIONAL, REQUIRED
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
        selectors = self._wave.texts if self._wave else []
        self._waves = {member.name: waves.wave_of(member.node, selectors) for member in members}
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
        holds = self._holds()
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
            "holds": [
                {"check": hold.name, "text": str(hold), "passes": hold.lifts_by_itself} | hold.as_json()
                for hold in holds
            ],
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
            visit.ended == "done" and self._began and visit.due >= self._began for visit in member.visits
        )

    def _is_overdue(self, member: Member) -> bool:
        has_failed = any(chain.failed for chain in member.record.chains.values())
        return has_failed or self._seconds_since(member.entry.since) > self._overdue_after

    def _next(self) -> list[Member]:
        return self.waiting[:_NEXT]

    def _way_in(self) -> Transition | None:
        rules = self._config.profiles.get(self._profile, {})
        ways = (t for name in (REQUIRED, OPERATIONAL) if name in rules for t in rules[name].transitions)
        return next((transition for transition in ways if transition.next == IN_MAINTENANCE), None)

    def _holds(self) -> list[Hold]:
        """Ask the gate what keeps the nodes out that are next. Each hold is given once."""
        if not (self.waiting and (way := self._way_in())):
            return []
        first = self.waiting[0]
        found: dict[str, Hold] = {}
        for member in (m for m in self._next() if self._waves[m.name] == self._waves[first.name]):
            now = self._situation(member)
            [ruling] = judge(now, [way])
            if (
                ruling.errors
            ):  # Where a server cannot be asked from here, as on a page, the last pass answers.
                noted = noted_answers(self._view.last_notes(now.key), self._profile)
                [ruling] = judge(now, [way], {**ruling.verdicts, **pick(noted, *ruling.errors)})
            stopped = holds_before(Deed.RUN, now) if member is first else ()
            for hold in (*stopped, *ruling.guarded().holds):
                found.setdefault(hold.name, hold)
        return list(found.values())

    def _situation(self, member: Member) -> Situation:
        stored, is_out = Draft(member.node, member.record), bool(member.record.in_maintenance)
        return Situation(
            self._config, self._view, stored, {}, stored, self._profile, member.entry, None, is_out
        )

    def _estimate(self, holds: list[Hold]) -> Obj:
        visits = [visit for member in self._members for visit in member.visits if visit.ended == "done"]
        recent = [visit for visit in visits if self._began and visit.due >= self._began] or visits
        seconds, why_not = None, None
        if not (self.waiting or self.inside):
            seconds = 0.0
        elif stuck := [hold.name for hold in holds if not hold.lifts_by_itself]:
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
            step = self._situation(nodes[0]).step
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
