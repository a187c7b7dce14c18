"""How many of a policy's nodes go at once, and in what order."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from queueworker.contract import Query, View, label_tag
from queueworker.kube.objects import NODES, Obj, dig, digest, name_of
from ..checks.budgets import MaxMaintenance
from ..checks.rollouts import Wave
from ..plugin import Budget, Step, Usage, Verdict
from ..record import index, waves
from .spec import POLICIES, NamedWave

_AT_ONCE = 3  # Nodes that fall due together are seen to do so within this many seconds.
_MASTERS_GATHER = 15
_GATHER = 300


class PolicyBudget(MaxMaintenance):
    """It counts each node that the policy selects, even one that is paused or out under other rules."""

    selects: Callable[[Obj], bool]

    @property
    def scope(self) -> tuple[str, str]:
        return index.under(self.profile), f"policy {self.profile}"

    def _judge(self, view: View, group: dict[str, str], own: str | None, named: int | None = 20) -> Verdict:
        verdict = super()._judge(view, group, own, named)
        others = sorted(
            view.once((id(self), "others", *group.items()), lambda: self._others(view, group)) - {own}
        )
        info = verdict.info | {"maintained": verdict.info["maintained"] + len(others)}
        info["holders"] = [*info["holders"], *others[:named]]
        return replace(verdict, passed=verdict.room > len(others), info=info)

    def _others(self, view: View, group: dict[str, str]) -> set[str]:
        """Give the nodes that are out and that it selects, though they do not carry its name."""
        found = set()
        for out in (index.HOLDER, index.UNAVAILABLE):
            having = tuple(index.within(out, label_tag(*pair)) for pair in group.items()) or (out,)
            names = view.select(NODES, Query(having, index.under(self.profile), named=None)).ids
            found |= {name_of(node) for node in view.get_all(NODES, names) if node and self.selects(node)}
        return found


def rollout_id(policy: Obj, goal: str) -> str:
    """Give the id of the rollout under way, or else of the next. So no node waits for the status."""
    stored = dig(policy, "status", "rollout") or {}
    if stored and "ended" not in stored and stored.get("goal", "") == goal:
        return str(stored["id"])
    return digest([dig(policy, "metadata", "uid"), stored.get("id"), goal])[:8]


class SlowStart(Budget):
    goal: str  # The versions that it rolls out.

    def check(self, step: Step) -> Verdict:
        return self._judge(step.view, step.profile)

    def usage(self, view: View, members: Mapping[str, list[Obj]]) -> Iterator[Usage]:
        for profile in members:
            verdict = self._judge(view, profile)
            yield Usage("{working} of {max}".format(**verdict.info), not verdict.passed)

    def _judge(self, view: View, profile: str) -> Verdict:
        policy = view.get(POLICIES, profile) or {}
        id, stored = rollout_id(policy, self.goal), dig(policy, "status", "rollout") or {}
        before_the_halt = stored.get("doneAtHalt", 0) if stored.get("id") == id else 0
        most = 1 + max(view.count(NODES, index.done_in(profile, id)) - before_the_halt, 0)
        working = view.count(NODES, index.working(profile))
        return Verdict(working < most, {"working": working, "max": most})


class NamedWaves(Wave):
    """The named waves, then the rest, then the masters."""

    named: tuple[NamedWave, ...]
    masters: tuple[str, ...]
    given_gather: float | None

    @property
    def texts(self) -> list[str]:
        return [*(wave.nodes.text for wave in self.named), *(waves.LAST + text for text in self.masters)]

    def name_of(self, wave: int) -> str:
        return [*(each.name for each in self.named), "the rest" if self.named else "workers", "masters"][wave]

    def soak_after(self, wave: int) -> float:
        return self.named[wave].soak if wave < len(self.named) else 0

    def gather_for(self, wave: int, step: Step) -> float:
        """The first wave has no other to wait for. A node that was handed back has waited already."""
        if step.record.visits and step.record.visits[-1].ended == "interrupted":
            return 0
        if self.given_gather is not None:
            return min(self.given_gather, _AT_ONCE) if self.named and not wave else self.given_gather
        return _AT_ONCE if not wave else _GATHER if self.named else _MASTERS_GATHER
