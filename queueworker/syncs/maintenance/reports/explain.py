"""Maintenance for people: in `explain` and in the metrics."""

from collections.abc import Iterator

from queueworker.contract.optional import Gauge, Line
from queueworker.contract.plan import Stall
from queueworker.contract.view import Cache
from queueworker.formats.words import pairs
from queueworker.kube.objects import NODES, Obj
from queueworker.syncs.maintenance.checks.rollouts import HALTED
from queueworker.syncs.maintenance.record import state
from queueworker.syncs.maintenance.record.node_record import state_label_tag


def profile_lines(profile: Obj) -> Iterator[Line]:
    yield Line(1, f"profile {profile['name']}: {profile['state']} since {profile['since']}")
    for hold in profile["holds"]:
        text = f"{profile['phase']}, waits for {hold['waitsFor']}: {hold['cause']}; {hold['remedy']}"
        yield Line(2, text.removesuffix("; "), "warn")
    if drain := profile.get("drain"):
        overdue = ", overdue" if drain["overdue"] else ""
        yield Line(2, f"draining since {drain['started']}{overdue}; pods left: {len(drain['pods'])}")
        for pod, reason in drain.get("reasons", {}).items():
            yield Line(3, f"{pod}: {reason}", "warn" if pod in drain["pods"] else "")
        yield from (Line(3, f"volume attached: {volume}", "warn") for volume in drain.get("volumes", ()))
    if action := profile.get("action"):
        yield Line(
            2, f"action {action['action']}: {action['state']}", "bad" if profile["phase"] == "failed" else ""
        )
        yield from (Line(3, f"| {text}") for text in action["output"].splitlines()[-10:])
    for transition in profile["applied"]["transitions"]:
        chain = transition["chain"]
        verdict = "yes" if transition["passed"] else "no"
        if "note" in transition:
            verdict = f"it holds, but {transition['note']}"
        yield Line(2, f"to {transition['target']} when {chain['expression']}: {verdict}")
        for name, check in chain["info"].items():
            text = f"{name} ({check['id']}) is {str(check['passed']).lower()}: {pairs(check['info'])}"
            in_the_way = check.get("inTheWay", False)
            yield Line(
                3,
                text.removesuffix(": ") + ("  <- in the way" if in_the_way else ""),
                "bad" if in_the_way else "",
            )


def gauges(cache: Cache, stalls: list[Stall]) -> Iterator[Gauge]:
    for name in state.STATES:
        count = cache.count(NODES, state_label_tag(name))
        yield Gauge("queueworker_nodes", "Nodes by maintenance state", {"state": name}, count)
    yield Gauge(
        "queueworker_rollout_halted",
        "1 while a rollout halts itself",
        {},
        any(s.cause == HALTED for s in stalls),
    )
    stuck = sum(stall.cause == "drain" for stall in stalls)
    yield Gauge("queueworker_stuck_drains", "Drains past their timeout", {}, stuck)
