"""Judging a transition of the file: its checks, and then the guards."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from queueworker.formats.times import timestamp
from queueworker.formats.words import pairs
from queueworker.kube.objects import Obj, dig
from ..checks.rollouts import RolloutCheck
from ..file.config import Transition
from ..holds import Awaited, Hold
from ..plugin import Verdict
from ..record import IN_MAINTENANCE, REQUIRED, STATES
from .guards import Deed, holds_before
from .situation import Situation

Verdicts = Mapping[str, Verdict]

_MOST_COMBINED = 8  # Every combination of this many checks is tried, and no more.


class Ruling(NamedTuple):
    """What the checks of one transition have answered."""

    now: Situation
    transition: Transition
    verdicts: Verdicts
    guard: Hold | None = None  # It is None until `guarded` has asked.

    @property
    def stays(self) -> bool:
        return self.transition.next == self.now.entry.current

    @property
    def is_ignored(self) -> bool:
        """In maintenance, a transition to the same state is skipped. Elsewhere it wins over later ones."""
        return self.stays and self.transition.next == IN_MAINTENANCE

    @property
    def deeds(self) -> list[Deed]:
        if STATES.index(self.transition.next) <= STATES.index(self.now.entry.current):
            return []
        return [Deed.ENTER, Deed.ADVANCE] if self.transition.next == IN_MAINTENANCE else [Deed.ADVANCE]

    @property
    def errors(self) -> dict[str, str]:
        return {name: verdict.error for name, verdict in self.verdicts.items() if verdict.error is not None}

    @property
    def budgets(self) -> list[str]:
        return [name for name in self.verdicts if self.now.config.checks[name].is_budget]

    def guarded(self) -> "Ruling":
        now = replace(self.now, is_next=self.passes())
        holds = (hold for deed in self.deeds for hold in holds_before(deed, now))
        return self._replace(guard=next(holds, None))

    def passes(self, flipped: Collection[str] = ()) -> bool:
        """Say whether the checks allow it, or would if these gave the other answer."""
        results = {name: bool(verdict.passed) != (name in flipped) for name, verdict in self.verdicts.items()}
        return self.transition.holds(results)

    @property
    def is_certain(self) -> bool:
        """The checks that could not be answered make no difference to it."""
        unknown = list(self.errors)
        cases = (self.passes(flipped) == self.passes() for flipped in _subsets(unknown))
        return len(unknown) <= _MOST_COMBINED and all(cases)

    @property
    def unmet(self) -> list[str]:
        """The checks that are in the way.

        The node's own checks are judged as if every budget had room. So with `!master || one_master`,
        a master waits for that budget, and not for the day when it is no master.
        """
        if self.passes():
            return []
        negated = self.transition.check.negated
        wrong = [name for name, verdict in self.verdicts.items() if verdict.passed == (name in negated)]
        if len(wrong) == 1:
            return wrong
        full = [name for name in wrong if name in self.budgets]
        own = self._needed([name for name in wrong if name not in full], given=full)
        needed = {*own, *self._needed(full, given=own)}
        return [name for name in wrong if name in needed or not needed]

    @property
    def holds(self) -> list[Hold]:
        """Every reason why the transition cannot be taken. One that stays has nothing in its way."""
        return [] if self.stays else [*map(self.hold_of, self.unmet), *filter(None, [self.guard])]

    def hold_of(self, name: str) -> Hold:
        verdict = self.verdicts[name]
        if verdict.alarm and not verdict.passed:
            return replace(verdict.alarm, name=name)
        cause = f"{name} is {str(verdict.passed).lower()}: {pairs(verdict.info)}".removesuffix(": ")
        if verdict.error is not None:
            return Hold(name, cause, Awaited.PERSON, "mend what the check asks, or its config")
        waits_for = self.now.config.checks[name].waits_for
        if waits_for == Awaited.CHECK and verdict.changes_in is None:
            return Hold(name, cause, waits_for, f"make {name} {str(not verdict.passed).lower()}")
        return Hold(name, cause, Awaited.NODE if waits_for == Awaited.CHECK else waits_for)

    @property
    def lines(self) -> list[str]:
        """The checks about other nodes that would change the outcome, alone or together.

        The node waits in a line for each of them. All in one line have the same verdict, so only the first
        is ever woken.
        """
        checks, is_waiting = self.now.config.checks, self.now.entry.current == REQUIRED
        shared = [n for n, v in self.verdicts.items() if checks[n].is_budget or (is_waiting and v.wakes_on)]
        enough: list[set[str]] = []
        for names in _subsets(shared[:_MOST_COMBINED]):
            if not any(fewer < names for fewer in enough) and self.passes(names) != self.passes():
                enough.append(names)
        # Of checks that must all change, one is enough to wait for. Nodes whose wave is far off would
        # otherwise stand in the line of every budget, and each free place would wake them all in turn.
        slow = {name for name in shared if isinstance(checks[name], RolloutCheck)}
        return [name for name in shared if any(name in (names & slow or names) for names in enough)]

    def _needed(self, names: list[str], given: list[str]) -> list[str]:
        """Give the checks that must change once `given` have, or all of them if any one would be enough."""
        if self.passes(given):
            return []
        return [name for name in names if not self.passes({*given, *names} - {name})] or names


def judge(now: Situation, ways: Iterable[Transition], known: Verdicts | None = None) -> list[Ruling]:
    """Run each check once, unless its verdict is `known`."""
    verdicts, rulings = dict(known or {}), []
    for transition in ways:
        for name in transition.names:
            verdicts[name] = verdicts.get(name) or now.ask(name)
        rulings.append(Ruling(now, transition, {name: verdicts[name] for name in transition.names}))
    return rulings


def note_answers(now: Situation, verdicts: Verdicts) -> Obj:
    """Keep what other servers have answered about a waiting node, for reports that cannot ask them."""
    remote = {n: [v.passed, v.info] for n, v in verdicts.items() if now.config.checks[n].asks_a_server}
    is_wanted = remote and now.entry.current == REQUIRED
    return {"answers": {now.profile: remote}, "answered": timestamp(now.view.now)} if is_wanted else {}


def noted_answers(notes: Obj, profile: str) -> dict[str, Verdict]:
    answers, dated = dig(notes, "answers", profile) or {}, {"asOf": notes.get("answered")}
    return {name: Verdict(passed, info | dated) for name, (passed, info) in answers.items()}


def _subsets(names: list[str]) -> Iterator[set[str]]:
    """Smallest first."""
    return (set(some) for size in range(len(names)) for some in combinations(names, size + 1))
