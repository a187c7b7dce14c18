"""The lifecycle conditions that Kubernetes documents for Nodes."""

from collections.abc import Iterator, Sequence

from queueworker.formats.times import timestamp
from queueworker.kube.objects import Obj, condition_of, pick
from ..gate import Inputs
from ..holds import Awaited
from ..record import IN_MAINTENANCE, REQUIRED, NodeRecord
from .results import ProfileResult

Answer = tuple[str, str]  # The reason and the message of a condition.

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


def changes(inputs: Inputs, record: NodeRecord, results: Sequence[ProfileResult]) -> Iterator[Obj]:
    """Give the conditions to patch. One that another controller has set to True is left alone."""
    holding, now = _holding(inputs, record, results), timestamp(inputs.view.now)
    for type in TYPES:
        current = condition_of(inputs.stored.node, type) or {}
        is_true = current.get("status") == "True"
        if (is_true and current.get("reason") not in _WHEN_TRUE) or not (is_true or type in holding):
            continue
        reason, message = holding.get(type, _WHEN_FALSE[type])
        wanted = {"status": str(type in holding), "reason": reason, "message": message}
        if pick(current, *wanted) != wanted:
            since = current.get("lastTransitionTime") if current.get("status") == wanted["status"] else None
            yield {"type": type, **wanted, "lastHeartbeatTime": now, "lastTransitionTime": since or now}


def _holding(inputs: Inputs, record: NodeRecord, results: Sequence[ProfileResult]) -> dict[str, Answer]:
    found = {}
    if waiting := [result for result in results if result.now.entry.current == REQUIRED]:
        found[PLANNED] = why_it_waits(waiting[0])
    for name in record.in_maintenance:
        found[IN_PROGRESS] = "ProfileInMaintenance", f"Profile {name} is in maintenance"
    for name, chain in record.chains.items():
        if record.cordoned and "drain" in inputs.config.evictions(chain.triggers[:1]):
            found[DRAINING] = "EvictingPods", f"Profile {name} is draining the node"
    if record.is_drained:
        found[DRAINED] = "DrainCompleted", "Every pod that the drain takes has gone"
    return found


def why_it_waits(result: ProfileResult) -> Answer:
    """Give a reason and a message that stay the same while other nodes take their turns.

    Each change of them is a write. So holds go by their names alone, and all budgets are named, full or not.
    """
    config, profile = result.now.config, result.now.profile
    unmet = {
        "!" * (hold.name in ruling.transition.check.negated) + hold.name: None
        for ruling in result.rulings
        if ruling.guard or ruling.transition.next == IN_MAINTENANCE
        for hold in ruling.holds
        if hold.waits_for != Awaited.TURN or (hold is ruling.guard and hold.stall)
    }
    if unmet:
        return "WaitingForChecks", f"Profile {profile} waits for {', '.join(unmet)}"
    onward = result.now.open_ways(config.profiles[profile][REQUIRED].transitions)
    ways = [way for way in onward if way.next == IN_MAINTENANCE]
    budgets = dict.fromkeys(name for way in ways for name in way.check.names if config.checks[name].is_budget)
    under = f" under {', '.join(budgets)}" if budgets else ""
    return "WaitingForTurn", f"Profile {profile} waits for its turn{under}"
