"""Admissions: moves that use up a budget.

Workers decide side by side, so two of them may see the same free place. The writer therefore judges the
budgets of each such move again, one move at a time, counting every earlier one.
"""

from collections.abc import Iterable

from queueworker.contract import Refused, View
from queueworker.errors import QueueworkerError
from queueworker.kube.objects import Obj
from ..file.config import Config, Transition
from ..holds import Awaited
from ..plugin import Verdict
from ..record import IN_MAINTENANCE, Draft, ProfileState
from .guards import Deed, holds_before
from .situation import Situation
from .transitions import Ruling, judge


def is_needed(winner: Ruling) -> bool:
    return bool(Deed.ENTER in winner.deeds or winner.budgets or _rivals(winner.now, winner.transition))


def request(winner: Ruling, judged: Iterable[Ruling]) -> Obj:
    """Give what the writer needs to judge the winning transition again."""
    now = winner.now
    verdicts = {name: verdict for ruling in judged for name, verdict in ruling.verdicts.items()}
    for rival in judge(now, _rivals(now, winner.transition), verdicts):
        verdicts |= rival.verdicts
    return {
        "profile": now.profile,
        "state": now.entry.current,
        "since": now.entry.transition,
        "index": now.rules.transitions.index(winner.transition),
        "results": {name: verdict.passed for name, verdict in verdicts.items()},
        "rules": now.config.version,
        "policy": now.policy and now.policy.version,
    }


def recheck(config: Config, view: View, node: Obj, admission: Obj) -> list[Obj]:
    """Raise Refused, or give the Leases to claim. Checks that are no budgets keep the worker's answers."""
    if admission["rules"] != config.version:
        raise Refused("rules", "the maintenance file changed meanwhile")
    policy = config.policies.get(admission["profile"])
    if admission.get("policy") != (policy and policy.version):
        raise Refused("rules", "the policy changed meanwhile")
    stored, entry = Draft.of(node), ProfileState(admission["since"], admission["state"], admission["state"])
    now = Situation(config, view, stored, {}, stored, admission["profile"], entry)
    transition, results = now.rules.transitions[admission["index"]], admission["results"]
    known = {name: Verdict(passed) for name, passed in results.items() if not config.checks[name].is_budget}
    *rivals, ruling = rulings = judge(now, [*_rivals(now, transition), transition], known)
    if errors := {name: error for each in rulings for name, error in each.errors.items()}:
        raise QueueworkerError("; ".join(f"check {name}: {error}" for name, error in errors.items()))
    if not ruling.passes() or any(rival.passes() for rival in rivals):
        changed = {name for each in rulings for name, v in each.verdicts.items() if v.passed != results[name]}
        raise Refused("budget", f"{', '.join(sorted(changed))} had no room by the time the writer came to it")
    for hold in (hold for deed in ruling.deeds for hold in holds_before(deed, now)):
        if hold.waits_for == Awaited.TURN:
            raise Refused("budget", hold.cause)
    claims = [verdict.claim for verdict in ruling.verdicts.values() if verdict.claim]
    return list({str(claim["metadata"]): claim for claim in claims}.values())


def _rivals(now: Situation, transition: Transition) -> list[Transition]:
    """Give the earlier transitions that win instead while a budget is full, as in `!room: stay`."""
    if transition.interrupts and transition.next != IN_MAINTENANCE:
        return []  # An interrupt is judged without the transitions before it.
    return [
        rival
        for rival in now.open_ways(now.config.rivals(now.profile, now.entry.current, transition))
        if rival.next != IN_MAINTENANCE and any(now.config.checks[name].is_budget for name in rival.names)
    ]
