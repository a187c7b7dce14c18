"""What the status of a MaintenancePolicy should be. It reads a few counts, however large the fleet."""

from collections.abc import Iterator

from queueworker.contract import Key, View, scope_of
from queueworker.formats.times import timestamp
from queueworker.formats.words import counted, sentence
from queueworker.kube.objects import NODES, Obj, condition_of, dig
from ..checks.halts import halting_tags, halts
from ..file.config import Config
from ..policy.spec import Policy
from ..policy.turns import rollout_id
from ..record import IN_MAINTENANCE, REQUIRED, index
from ..settings import NAME, PAUSE_KIND


class Status:
    def __init__(self, config: Config, view: View, obj: Obj, policy: Policy, *, is_starting: bool) -> None:
        self._config, self._view, self._obj, self._policy = config, view, obj, policy
        self._is_starting, self._now, name = is_starting, timestamp(view.now), policy.name
        self._counted = {
            "nodes": index.under(name),
            "waiting": index.in_state(name, REQUIRED),
            "inMaintenance": index.in_state(name, IN_MAINTENANCE),
            "failed": index.failed(name),
            "unknown": index.cannot_tell(name),
            "lostToOlder": index.outranked(name),
        }
        self.tags = (*self._counted.values(), index.has_work(name), index.working(name), *halting_tags(name))
        self._halt = next(halts(view, name), None) if config.guards(name, "halt") else None
        self._opens, closes = config.next_window(name, view.now)
        edge = self._opens if self._opens > view.now else closes
        self.changes_in = min((edge - view.now).total_seconds() if edge else config.requeue, config.requeue)

    def wanted(self) -> Obj:
        rollout, generation = self._rollout(), self._obj["metadata"].get("generation")
        counts = {field: self._count(tag) for field, tag in self._counted.items()}
        done = self._count(index.done_in(self._policy.name, rollout["id"])) if rollout else 0
        return counts | {
            "done": done,
            "nextWindow": timestamp(self._opens) if self._opens > self._view.now else "now",
            "rollout": rollout or None,
            "observedGeneration": dig(self._obj, "status", "observedGeneration")
            if self._is_starting
            else generation,
            "conditions": [self._condition(*each) for each in self._conditions(counts)],
        }

    @property
    def gist(self) -> object:
        """Give all that it says but the times."""
        wanted = self.wanted()
        conditions = [each | {"lastTransitionTime": None} for each in wanted["conditions"]]
        return wanted | {"conditions": conditions, "rollout": sorted(wanted["rollout"] or ())}

    def _count(self, tag: str) -> int:
        return self._view.count(NODES, tag) if self._policy.name in self._config.policies else 0

    def _rollout(self) -> Obj:
        """It lasts for as long as some node has work, and has begun once one is out for that."""
        name, stored = self._policy.name, dict(dig(self._obj, "status", "rollout") or {})
        id = rollout_id(self._obj, self._policy.goal)
        due, done = self._count(index.has_work(name)), self._count(index.done_in(name, id))
        if not (due or done or stored.get("id") == id):
            return stored
        rollout = stored if stored.get("id") == id else {"id": id, "goal": self._policy.goal}
        if "began" not in rollout and (done or self._count(index.working(name))):
            rollout |= {"began": self._now, "due": due + done}
        elif not due:
            rollout |= {"ended": self._now, "done": done}
        return rollout | ({"doneAtHalt": done} if self._halt else {})

    def _conditions(self, counts: Obj) -> Iterator[tuple[str, bool, str, str]]:
        policy, halt = self._policy, self._halt
        lost = f"; {counts['lostToOlder']} of the nodes that it selects belong to an older policy" * bool(
            counts["lostToOlder"]
        )
        yield (
            "Valid",
            not policy.problems,
            "Invalid" if policy.problems else "Valid",
            policy.fault or f"It has {counted(counts['nodes'], 'node')}{lost}",
        )
        yield (
            "Halted",
            bool(halt),
            "Halted" if halt else "NotHalted",
            sentence(str(halt or "nothing halts it"))[:2000],
        )
        pause = self._view.pauses.stopping(Key(NAME), [scope_of(PAUSE_KIND, policy.name)])
        is_busy = self._is_starting or counts["waiting"] or counts["inMaintenance"]
        if not is_busy:
            yield "Progressing", False, "Idle", "No node waits or is in maintenance"
        elif pause or halt or policy.problems:
            yield (
                "Progressing",
                False,
                "Paused" if pause else "Halted" if halt else "Invalid",
                "No further node is admitted",
            )
        elif self._opens > self._view.now and not counts["inMaintenance"]:
            yield "Progressing", True, "WaitingForWindow", f"It goes on at {timestamp(self._opens)}"
        else:
            yield "Progressing", True, "RollingOut", "Nodes wait for their turn, or are in maintenance"

    def _condition(self, type: str, holds: bool, reason: str, message: str) -> Obj:
        current = condition_of(self._obj, type) or {}
        since = current.get("lastTransitionTime") if current.get("status") == str(holds) else None
        fields = {"type": type, "status": str(holds), "reason": reason, "message": message}
        generation = self._obj["metadata"].get("generation", 1)
        return fields | {"lastTransitionTime": since or self._now, "observedGeneration": generation}
