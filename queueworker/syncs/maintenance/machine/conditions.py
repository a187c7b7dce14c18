"""The lifecycle conditions that Kubernetes documents for Nodes."""

from collections.abc import Iterator

from queueworker.formats.times import timestamp
from queueworker.kube.objects import Obj, condition_of, pick
from queueworker.syncs.maintenance.file.config import Config
from queueworker.syncs.maintenance.machine.progress import Progress
from queueworker.syncs.maintenance.record import cordons
from queueworker.syncs.maintenance.record.state import IN_MAINTENANCE, REQUIRED

PLANNED, IN_PROGRESS, DRAINING, DRAINED = TYPES = (
    "MaintenancePlanned",
    "MaintenanceInProgress",
    "DrainInProgress",
    "Drained",
)
_WHEN_FALSE = {
    PLANNED: ("NotWaiting", "No profile waits for maintenance"),
    IN_PROGRESS: ("NotInMaintenance", "No profile is in maintenance"),
    DRAINING: ("NotDraining", "No drain is evicting pods"),
    DRAINED: ("NotDrained", "The node may run ordinary pods"),
}
_WHEN_TRUE = ("WaitingForChecks", "WaitingForTurn", "ProfileInMaintenance", "EvictingPods", "DrainCompleted")


def changes(progress: Progress, reports: list[Obj]) -> Iterator[Obj]:
    """Give the entries for a strategic merge patch. One that someone else has set to True is theirs."""
    holding, now = _holding(progress, reports), timestamp(progress.view.now)
    for type in TYPES:
        current = condition_of(progress.stored, type) or {}
        is_true = current.get("status") == "True"
        if (is_true and current.get("reason") not in _WHEN_TRUE) or not (is_true or type in holding):
            continue
        reason, message = holding.get(type, _WHEN_FALSE[type])
        wanted = {"status": str(type in holding), "reason": reason, "message": message}
        if pick(current, *wanted) != wanted:
            since = current.get("lastTransitionTime") if current.get("status") == wanted["status"] else None
            yield {"type": type, **wanted, "lastHeartbeatTime": now, "lastTransitionTime": since or now}


def _holding(progress: Progress, reports: list[Obj]) -> dict[str, tuple[str, str]]:
    found = {}
    for report in reversed(reports):
        if report["state"] == REQUIRED:
            found[PLANNED] = waits_for(progress.config, report)
    for name in progress.in_maintenance():
        found[IN_PROGRESS] = "ProfileInMaintenance", f"Profile {name} is in maintenance"
    for name, chain in cordons.chains_of(progress.node).items():
        if cordons.is_cordoned(progress.node) and "drain" in progress.config.actions(chain.triggers[:1]):
            found[DRAINING] = "EvictingPods", f"Profile {name} is draining the node"
    if cordons.is_drained(progress.node):
        found[DRAINED] = "DrainCompleted", "Every pod that the drain takes has gone"
    return found


def waits_for(config: Config, report: Obj) -> tuple[str, str]:
    """All budgets are named, full or not, or else each turn of the line would change every node's message."""
    ways = [
        t.check for t in config.profiles[report["name"]][REQUIRED].transitions if t.next == IN_MAINTENANCE
    ]
    verdicts = {name: v for t in report["applied"]["transitions"] for name, v in t["chain"]["info"].items()}
    checks = {name: name in way.negated for way in ways for name in way.names}
    budgets = [name for name in checks if config.checks[name].is_budget]
    unmet = [
        f"!{name}" if negated else name
        for name, negated in checks.items()
        if name not in budgets and name in verdicts and verdicts[name]["passed"] == negated
    ]
    if unmet:
        return "WaitingForChecks", f"Profile {report['name']} waits for {', '.join(unmet)}"
    under = f" under {', '.join(budgets)}" if budgets else ""
    return "WaitingForTurn", f"Profile {report['name']} waits for its turn{under}"
