"""Which transition wins, and which budgets a node is waiting for."""

from collections.abc import Container
from itertools import combinations

from queueworker.contract.optional import Refused
from queueworker.contract.plan import Stall, Waiter
from queueworker.errors import QueueworkerError
from queueworker.kube.objects import Obj
from queueworker.syncs.maintenance.checks.rollouts import RolloutCheck
from queueworker.syncs.maintenance.file.config import Config, Transition
from queueworker.syncs.maintenance.plugin.kinds import Check, Step, Verdict
from queueworker.syncs.maintenance.record.state import IN_MAINTENANCE, REQUIRED

GUARD = "maintenance.maxNotReady"  # No check can have this name.
_MOST_COMBINED = 8
# A node that someone has asked for stands in line as if it came this much sooner.
_HEAD_START = 10 * 365 * 86400


class Judge:
    """Evaluates the transitions of one profile, running each check once."""

    def __init__(self, config: Config, step: Step) -> None:
        self.verdicts: dict[str, Verdict] = {}
        self.errors: dict[str, str] = {}
        self._config = config
        self._step = step

    def checks_of(self, transition: Transition) -> dict[str, Check]:
        checks = {name: self._config.checks[name] for name in transition.check.names}
        return checks | (
            {GUARD: self._config.guard} if self._config.guard and self.enters(transition) else {}
        )

    def enters(self, transition: Transition) -> bool:
        return transition.next == IN_MAINTENANCE != self._step.state

    def budgets_of(self, transition: Transition) -> list[str]:
        return [name for name, check in self.checks_of(transition).items() if check.is_budget]

    def rivals(self, transition: Transition) -> list[Transition]:
        """Give the earlier transitions by which a full budget keeps the node from this one."""
        if transition.interrupts and transition.next != IN_MAINTENANCE:
            return []  # It may win out of turn.
        rivals = self._config.rivals(self._step.profile, self._step.state, transition)
        return [rival for rival in rivals if rival.next != IN_MAINTENANCE and self.budgets_of(rival)]

    def needs_admission(self, transition: Transition) -> bool:
        return self.enters(transition) or bool(self.budgets_of(transition) or self.rivals(transition))

    def run(self, transition: Transition) -> None:
        for name, check in self.checks_of(transition).items():
            if name in self.verdicts:
                continue
            try:
                found = check.check(self._step)
                self.verdicts[name] = found if isinstance(found, Verdict) else Verdict(bool(found))
            except Exception as error:  # A plugin may raise anything, and it stops only this profile.
                self.errors[name] = str(error) if isinstance(error, QueueworkerError) else repr(error)
                self.verdicts[name] = Verdict(False, {"error": self.errors[name]})

    def results(self, transition: Transition) -> dict[str, bool]:
        return {name: self.verdicts[name].passed for name in self.checks_of(transition)}

    def holds(self, transition: Transition, flipped: Container[str] = ()) -> bool:
        results = {name: not v.passed if name in flipped else v.passed for name, v in self.verdicts.items()}
        return transition.check.holds(results) and (results.get(GUARD, True) or not self.enters(transition))

    def is_certain(self, transition: Transition) -> bool:
        """Say whether its result is the same whatever the checks that failed would have answered."""
        failed = [name for name in self.checks_of(transition) if name in self.errors]
        cases = (names for size in range(len(failed)) for names in combinations(failed, size + 1))
        return len(failed) <= _MOST_COMBINED and all(
            self.holds(transition, c) == self.holds(transition) for c in cases
        )

    def admission(self, transition: Transition) -> Obj:
        """Give what the writer needs to judge the transition again."""
        step = self._step
        for rival in self.rivals(transition):
            self.run(rival)
        return {
            "profile": step.profile,
            "state": step.state,
            "since": step.entry.transition,
            "index": self._config.profiles[step.profile][step.state].transitions.index(transition),
            "results": {name: verdict.passed for name, verdict in self.verdicts.items()},
            "rules": self._config.version,
        }

    def unmet(self, transition: Transition) -> list[str]:
        """Give the checks that keep a transition from holding, without those that make no difference."""
        results = self.results(transition)
        wrong = [name for name, passed in results.items() if passed == (name in transition.check.negated)]
        needed = [name for name in wrong if not self.holds(transition, set(wrong) - {name})]
        return [] if self.holds(transition) else needed or wrong

    def stalls(self, blocking: list[str]) -> list[Stall]:
        verdicts = (self.verdicts[name] for name in blocking)
        return [verdict.stall for verdict in verdicts if verdict.stall and not verdict.passed]

    def barred(self, transition: Transition) -> bool:
        return self._step.in_maintenance and transition.next == IN_MAINTENANCE

    def blocking(self, transition: Transition) -> list[str]:
        """Give the checks of other nodes whose change the transition waits for, alone or together."""
        checks, holds = self.checks_of(transition), self.holds(transition)
        waiting = self._step.state == REQUIRED
        shared = [
            name
            for name, check in checks.items()
            if check.is_budget or (waiting and self.verdicts[name].wakes_on)
        ][:_MOST_COMBINED]
        enough: list[set[str]] = []
        for names in (set(names) for size in range(len(shared)) for names in combinations(shared, size + 1)):
            if not any(fewer < names for fewer in enough) and self.holds(transition, names) != holds:
                enough.append(names)
        # Of checks that must all change, one is enough to wait for. Nodes whose wave is far off would
        # otherwise stand in the line of every budget, and each free place would wake them all in turn.
        slow = {name for name in shared if isinstance(checks[name], RolloutCheck)}
        return [name for name in shared if any(name in (names & slow or names) for names in enough)]

    def waiters(self, blocking: list[str]) -> list[Waiter]:
        """Everyone in a line has the same verdict, so if the first cannot pass, nobody can."""
        since = self._step.entry.since.timestamp() - (
            _HEAD_START if self._config.is_requested(self._step) else 0
        )
        return [
            Waiter(f"{name}={verdict.passed}", verdict.wakes_on, since, verdict.changes_in)
            for name in blocking
            for verdict in [self.verdicts[name]]
        ]

    def timers(self) -> list[float | None]:
        """Budgets are left out: their time wakes only the first in line."""
        checks = self._config.checks
        return [
            v.changes_in for name, v in self.verdicts.items() if name != GUARD and not checks[name].is_budget
        ]

    def reports(self, transitions: list[Transition]) -> list[Obj]:
        reports, decided = [], False
        for transition in transitions:
            report = self._report(transition)
            if report["chain"]["passed"] and transition.next == self._step.state:
                report["note"] = "it is in that state already, so no trigger runs"
            elif report["chain"]["passed"] and self.barred(transition):
                report["note"] = "another profile is in maintenance"
            elif report["passed"] and decided:
                report["note"] = "an earlier transition wins"
            decided = decided or report["passed"]
            reports.append(report)
        return reports

    def _report(self, transition: Transition) -> Obj:
        info = {
            name: {"id": self._config.type_names.get(name, "setting"), "passed": v.passed, "info": v.info}
            for name in self.checks_of(transition)
            for v in [self.verdicts[name]]
        }
        # A transition that stays wins by keeping the node where it is, so nothing is in its way.
        for name in self.unmet(transition) if transition.next != self._step.state else ():
            info[name]["inTheWay"] = True
        error = "; ".join(self.errors[name] for name in info if name in self.errors)
        holds = not error and self.holds(transition)
        chain = {"passed": holds, "expression": transition.check.text, "info": info}
        passed = holds and not self.barred(transition)
        return {"passed": passed, "target": transition.next, "error": error, "chain": chain}


def recheck(config: Config, step: Step, admission: Obj) -> list[Obj]:
    """The writer's word on an admission: the worker's results, with each budget judged anew."""
    if admission["rules"] != config.version:
        raise Refused("rules", "the maintenance file changed meanwhile")
    transition, results = (
        config.profiles[step.profile][step.state].transitions[admission["index"]],
        admission["results"],
    )
    judge = Judge(config, step)
    rivals = judge.rivals(transition)
    budgets = [name for each in (*rivals, transition) for name in judge.budgets_of(each)]
    judge.verdicts = {name: Verdict(passed) for name, passed in results.items() if name not in budgets}
    for each in (*rivals, transition):
        judge.run(each)
    if judge.errors:
        raise QueueworkerError("; ".join(f"check {name}: {error}" for name, error in judge.errors.items()))
    if not judge.holds(transition) or any(map(judge.holds, rivals)):
        changed = [
            name for name in dict.fromkeys(budgets) if judge.verdicts[name].passed != results.get(name)
        ]
        raise Refused("budget", f"{', '.join(changed)} had no room by the time the writer came to it")
    verdicts = [judge.verdicts[name] for name in judge.budgets_of(transition)]
    return list({str(v.claim["metadata"]): v.claim for v in verdicts if v.claim}.values())
