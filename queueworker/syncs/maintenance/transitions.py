"""Which transition wins, and which budgets a node is waiting for."""

from collections.abc import Iterable, Mapping
from itertools import combinations

from queueworker.errors import QueueworkerError
from queueworker.kube.objects import Obj
from queueworker.syncs.intents import LeaseClaim, Wait
from queueworker.syncs.maintenance.config import Config, Transition
from queueworker.syncs.maintenance.plugin import Check, Step, Verdict
from queueworker.syncs.maintenance.state import IN_MAINTENANCE

GUARD = "maintenance.maxNotReady"  # no check can have this name
_MOST_BUDGETS = 8  # considered in combination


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

    def run(self, transition: Transition) -> None:
        for name, check in self.checks_of(transition).items():
            if name in self.verdicts:
                continue
            try:
                found = check.check(self._step)
                self.verdicts[name] = found if isinstance(found, Verdict) else Verdict(bool(found))
            except Exception as error:  # a plugin may raise anything, and it stops only this profile
                self.errors[name] = str(error) if isinstance(error, QueueworkerError) else repr(error)
                self.verdicts[name] = Verdict(False, {"error": self.errors[name]})

    def results(self, transition: Transition) -> dict[str, bool]:
        return {name: self.verdicts[name].passed for name in self.checks_of(transition)}

    def holds(self, transition: Transition, flipped: Iterable[str] = ()) -> bool:
        results = self.results(transition)
        results |= {name: not results[name] for name in flipped}
        return transition.check.holds(results) and results.get(GUARD, True)

    def waits(self, transition: Transition) -> list[Wait]:
        """The fewest budgets that alone keep a transition from winning."""
        budgets = self.budgets_of(transition)[:_MOST_BUDGETS]
        choices = (names for size in range(len(budgets)) for names in combinations(budgets, size + 1))
        blocking = next((names for names in choices if self.holds(transition, names)), ())
        since = self._step.entry.since.timestamp()
        return [Wait(n, self.verdicts[n].holders, since, self.verdicts[n].changes_in) for n in blocking]

    def timers(self) -> list[float | None]:
        """Budgets are left out: their time wakes only the first in line."""
        checks = self._config.checks
        return [
            v.changes_in for name, v in self.verdicts.items() if name != GUARD and not checks[name].is_budget
        ]

    def report(self, transition: Transition, *, barred: bool) -> Obj:
        info = {
            name: {"id": self._config.type_names.get(name, "setting"), "passed": v.passed, "info": v.info}
            for name in self.checks_of(transition)
            for v in [self.verdicts[name]]
        }
        error = "; ".join(self.errors[name] for name in info if name in self.errors)
        holds = not error and self.holds(transition)
        chain = {"passed": holds, "expression": transition.check.text, "info": info}
        return {"passed": holds and not barred, "target": transition.next, "error": error, "chain": chain}


def recheck(config: Config, step: Step, index: int, results: Mapping[str, bool]) -> list[LeaseClaim] | None:
    """The writer's word on an admission: the worker's results, with each budget judged anew."""
    transition = config.profiles[step.profile][step.state].transitions[index]
    judge = Judge(config, step)
    budgets = judge.budgets_of(transition)
    judge.verdicts = {name: Verdict(passed) for name, passed in results.items() if name not in budgets}
    judge.run(transition)
    if judge.errors:
        raise QueueworkerError("; ".join(f"check {name}: {error}" for name, error in judge.errors.items()))
    if not judge.holds(transition):
        return None
    claims = {str(v.claim.lease["metadata"]): v.claim for v in judge.verdicts.values() if v.claim}
    return list(claims.values())
