"""One profile's rollout as it stands."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from itertools import islice

from queueworker.agent.node_agents import NODE_AGENTS, components_of
from queueworker.contract import View
from queueworker.errors import QueueworkerError
from queueworker.formats.times import timestamp
from queueworker.kube.objects import Obj, dig, name_of, pick
from ..checks.agent import RebootRequired, trouble_with
from ..checks.expedites import expedite_of, expedites
from ..checks.requested import REQUESTS, seconds_left
from ..checks.rollouts import NoneOverdue, Wave
from ..file.config import Config, Transition
from ..gate import Deed, Situation, holds_before, judge, noted_answers
from ..holds import Hold
from ..record import IN_MAINTENANCE, OPERATIONAL, REQUIRED, Draft
from .members import Member, beginning, by_profile

_NEXT = 5


class Summary:
    def __init__(self, config: Config, view: View, profile: str, members: list[Member]) -> None:
        self._config, self._view, self.profile, self.members = config, view, profile, members
        self._began = beginning(members, view.now)
        self._wave = next(iter(config.checks_in(profile, Wave).values()), None)
        self.inside = [member for member in members if member.entry.current == IN_MAINTENANCE]
        self.waiting = [member for member in members if member.entry.current == REQUIRED]
        standing = (each for each in view.all(REQUESTS) if seconds_left(each, view.now) > 0)
        requested = {each["spec"]["nodeName"] for each in standing}
        self.waiting.sort(key=lambda m: (bool(m.record.standing.blocked), m.entry.since, m.name))
        self.waiting.sort(key=lambda m: (m.wave, m.name not in requested))
        if expedites(view):
            self.waiting.sort(key=lambda m: not expedite_of(view, m.node))

    @cached_property
    def unknown(self) -> set[str]:
        """The nodes that are not known to be patched, since no agent can tell."""
        at_rest = [member for member in self.members if member.entry.current == OPERATIONAL]
        unknown = {member.name for member in at_rest if member.record.standing.cannot_tell}
        if self._config.checks_in(self.profile, RebootRequired) and self._view.installed(NODE_AGENTS):
            unknown |= {m.name for m in at_rest if trouble_with(self._agents.get(m.name), m.node)}
        return unknown

    @cached_property
    def _agents(self) -> dict[str, Obj]:
        return {name_of(agent): agent for agent in self._view.all(NODE_AGENTS)}

    def _versions(self) -> Obj:
        """Count the nodes that run each version of the components that the policy names."""
        policy = self._config.policies.get(self.profile)
        found = (
            [components_of(self._agents.get(m.name)) for m in self.members]
            if policy and policy.versions
            else []
        )
        return {
            name: {
                "wanted": wanted,
                "nodes": dict(
                    Counter(dig(each, name, "version") or "unknown" for each in found).most_common()
                ),
            }
            for name, wanted in (policy.versions.items() if policy else ())
        }

    @cached_property
    def overdue(self) -> list[str]:
        """The nodes that have been in maintenance for too long, or whose action has failed."""
        limits = [check.after for check in self._config.checks_in(self.profile, NoneOverdue).values()]
        limit, now = min([self._config.settings.overdue_after, *limits]), self._view.now
        failed = {m.name for m in self.inside if any(chain.failed for chain in m.record.chains.values())}
        failed |= {m.name for m in self.members if m.record.standing.refusal}
        return sorted(
            failed | {m.name for m in self.inside if m.record.seconds_since(m.entry.since, now) > limit}
        )

    def report(self, forecast: Obj | None) -> Obj:
        profile, wave, holds = (
            self.profile,
            self._wave,
            sorted(self._holds(), key=lambda hold: hold.is_routine),
        )
        by_wave = self._by_wave(self.members)
        strays = [] if profile in self._config.profiles else self.members
        return {
            "profile": profile,
            "began": self._began and timestamp(self._began),
            **self._counts(self.members),
            "waves": [{"wave": wave.name_of(n)} | self._counts(by_wave[n]) for n in by_wave] if wave else [],
            "strays": sorted(m.name for m in strays if m.has_the_profile),
            "holders": sorted(member.name for member in self.inside),
            "overdue": self.overdue,
            "versions": self._versions(),
            "unknownNodes": sorted(self.unknown),
            "holds": [h.as_json() | {"check": h.name, "text": str(h), "passes": h.is_routine} for h in holds],
            **self._outlook(holds, forecast),
        }

    def waves(self) -> dict[str, list[str]]:
        by_wave = self._by_wave(self.members).items()
        return {self._wave.name_of(n) if self._wave else "": [m.name for m in each] for n, each in by_wave}

    @cached_property
    def done(self) -> set[str]:
        """The nodes that the present or last rollout has finished."""
        began = self._began
        return {
            m.name
            for m in (self.members if began else ())
            if m.entry.current == OPERATIONAL
            and any(v.ended == "done" and began and v.due >= began for v in m.visits)
        } - self.unknown

    def _by_wave(self, members: list[Member]) -> dict[int, list[Member]]:
        found = defaultdict(list)
        for member in members:
            found[member.wave].append(member)
        return dict(sorted(found.items()))

    def _counts(self, members: list[Member]) -> Obj:
        states = [member.entry.current for member in members]
        done = sum(member.name in self.done for member in members)
        waiting, inside = states.count(REQUIRED), states.count(IN_MAINTENANCE)
        counts = {"done": done, "waiting": waiting, "inMaintenance": inside}
        counts["unknown"] = sum(member.name in self.unknown for member in members)
        return counts | {"notDue": len(members) - sum(counts.values())}

    def _way_in(self, member: Member) -> Transition | None:
        rules = self._config.profiles.get(self.profile, {})
        ways = (t for name in (REQUIRED, OPERATIONAL) if name in rules for t in rules[name].transitions)
        return next(
            (way for way in self._situation(member).open_ways(ways) if way.next == IN_MAINTENANCE), None
        )

    def _holds(self) -> list[Hold]:
        """Ask the gate what keeps the nodes out that are next. Each hold is given once."""
        if not (self.waiting and (way := self._way_in(self.waiting[0]))):
            return []
        first = self.waiting[0]
        holds = list(holds_before(Deed.RUN, self._situation(first)))
        for member in self._by_wave(self.waiting[:_NEXT])[first.wave]:
            now = self._situation(member)
            [ruling] = judge(now, [way := self._way_in(member) or way])
            if ruling.errors:  # Where a server cannot be asked, as from a page, the last pass answers.
                noted = noted_answers(self._view.last_notes(now.key), self.profile)
                [ruling] = judge(now, [way], {**ruling.verdicts, **pick(noted, *ruling.errors)})
            with suppress(QueueworkerError):  # Nor can a page look at pods, as some guards do.
                ruling = ruling.guarded()
            for hold in ruling.holds:
                if all(hold.name != h.name and hold.cause != h.cause for h in holds):
                    holds.append(hold)
        return holds

    def _situation(self, member: Member) -> Situation:
        stored = Draft(member.node, member.record)
        now = Situation(self._config, self._view, stored, {}, stored, self.profile, member.entry)
        return replace(now, in_maintenance=bool(member.record.in_maintenance))

    def _outlook(self, holds: list[Hold], forecast: Obj | None) -> Obj:
        """The forecast may be a little older than the rest of the report."""
        if not (self.waiting or self.inside):
            return {"next": [], "secondsLeft": 0.0, "cannotTell": None}
        own = next(
            (each for each in dig(forecast, "profiles") or () if each["profile"] == self.profile), None
        )
        if not (forecast and own):
            return {
                "next": [],
                "secondsLeft": None,
                "cannotTell": "there is no recent forecast; `queueworker forecast` makes one",
            }
        waiting = {member.name for member in self.waiting}
        coming = (
            v["node"] for v in forecast["visits"] if v["profile"] == self.profile and v["node"] in waiting
        )
        found = {"next": list(islice(coming, _NEXT)), "secondsLeft": None, "cannotTell": None}
        if stuck := [hold.name for hold in holds if not hold.is_routine]:
            return found | {"cannotTell": f"it waits for {', '.join(stuck)}"}
        if not own["end"]:
            return found | {"cannotTell": "no visit would end; `queueworker forecast` says why"}
        seconds = max((datetime.fromisoformat(own["end"]) - self._view.now).total_seconds(), 1)
        left_out = sum(each["profile"] == self.profile for each in forecast["blocked"])
        assumed = own["secondsEach"] if own["isAssumed"] else None
        return found | {
            "secondsLeft": round(seconds, 1),
            "assumedSecondsEach": assumed,
            "neverDone": left_out,
        }


def summaries(config: Config, view: View) -> list[Summary]:
    fleet = sorted(by_profile(view, config).items())
    return view.once("summaries", lambda: [Summary(config, view, name, nodes) for name, nodes in fleet])
