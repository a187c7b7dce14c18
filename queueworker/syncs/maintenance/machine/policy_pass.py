"""The pass of the key `maintenance/policy:NAME`: the policy's status, and its news for the chat."""

from collections.abc import Mapping
from datetime import datetime
from math import inf

from queueworker.contract import Action, Key, Obstacle, Patch, Plan, Report, Stall, View, Waiter
from queueworker.formats.times import format_duration
from queueworker.formats.words import counted
from queueworker.kube.objects import NODES, Obj, dig, digest, name_of, uid_of, version_of
from queueworker.kube.patches import difference, merged
from ..file import policies
from ..file.config import Config
from ..gate import Inputs
from ..plugin import Message
from ..policy import checking
from ..policy.spec import POLICIES
from ..record import IN_MAINTENANCE, Draft
from ..settings import NAME
from . import membership, messages
from .policy_status import Status

PREFIX = "policy:"  # No node's name has a colon.
_WRITES_EVERY = 3
_CHECKS_EVERY, _CHECKS_A_FAULT_EVERY = 60, 10


def key_of(name: str) -> Key:
    return Key(NAME, PREFIX + name)


def decide(config: Config, file: Config, view: View, name: str, obstacles: Mapping[str, Obstacle]) -> Plan:
    if not (obj := view.get(POLICIES, name)):
        return Plan(report=Report("no such policy"))
    policy, notes = config.policies.get(name) or policies.read(obj, file), view.notes.get(key_of(name), {})
    stored, clock = obj.get("status") or {}, view.now.timestamp()
    checked = checking.checked(policy.spec, view, file.settings, file.namespace, stored.get("checked", {}))
    is_in_force = checked == stored.get("checked")
    policy = policy if is_in_force else policies.read(obj | {"status": {"checked": checked}}, file)
    settling = _settling(config, view, obj, notes.get("settling", {})) if is_in_force else {"left": 1}
    status = Status(config, view, obj, policy, is_starting=bool(settling["left"]))

    # A message goes out in one pass and is recorded in the next, so that one which fails is tried again.
    id, text = _news(name, stored.get("rollout") or {})
    is_new = text and id not in (stored.get("announced"), notes.get("told"))
    message = Message("", name, IN_MAINTENANCE, text)
    notifies = messages.in_our_words(config, uid_of(obj) + id, message) if is_new else []
    errors = [f"{each.notifier}: {obstacles[each.id].cause}" for each in notifies if each.id in obstacles]
    wanted = (
        status.wanted()
        | {"checked": checked}
        | {"announced": stored.get("announced") if notifies else id or None}
    )

    asks_again = inf if not checked else _CHECKS_A_FAULT_EVERY if "problem" in checked else _CHECKS_EVERY
    actions: list[Action] = list(notifies)
    changes, last = difference(stored, merged({}, wanted)), notes.get("write", {"at": 0, "of": None})
    # A dry run's write never lands, and is not to be journalled again and again.
    write = digest([version_of(obj), status.gist, checked, wanted["announced"]])
    rest = last["at"] + _WRITES_EVERY - clock if changes and write != last["of"] else None
    if rest is not None and rest <= 0:
        actions.append(Patch(POLICIES, obj, {"status": changes}, "bring its status up to date", "status"))
        last, rest = {"at": clock, "of": write}, None
    return Plan(
        actions=tuple(actions),
        revise=lambda obstacles: decide(config, file, view, name, obstacles),
        waiters=(Waiter(f"status of {name}", status.tags, 0),),
        error="; ".join(errors) or None,
        again=rest or (_WRITES_EVERY if notifies or settling["left"] else min(status.changes_in, asks_again)),
        notes={"write": last, "told": None if errors else id, "settling": settling},
        report=Report(stalls=(Stall("policy", policy.complaint),) if policy.problems else ()),
    )


def _settling(config: Config, view: View, obj: Obj, earlier: Obj) -> Obj:
    """Count the nodes that have yet to notice an edit. This reads the fleet, so it ends when no more do."""
    generation, clock = obj["metadata"].get("generation"), view.now.timestamp()
    if earlier.get("generation") != generation or not earlier:
        is_known = dig(obj, "status", "observedGeneration") == generation
        earlier = {"generation": generation, "left": 0 if is_known else -1, "at": 0}
    if not earlier["left"] or clock < earlier["at"] + _WRITES_EVERY:
        return earlier
    nodes = (node for node in view.all(NODES) if config.policy_of(node) == name_of(obj))
    left = sum(not membership.is_settled(Inputs(config, view, Draft.of(node), {})) for node in nodes)
    return {"generation": generation, "left": 0 if left == earlier["left"] else left, "at": clock}


def _news(name: str, rollout: Obj) -> tuple[str, str]:
    """Give the id and the text of the latest that there is to tell."""
    if "began" not in rollout:
        return "", ""
    if "ended" not in rollout:
        return (
            f"{rollout['id']} began",
            f"The rollout of {name} has begun, with {counted(rollout['due'], 'node')} due",
        )
    took = (
        datetime.fromisoformat(rollout["ended"]) - datetime.fromisoformat(rollout["began"])
    ).total_seconds()
    summary = f"{counted(rollout['done'], 'node')} done in {format_duration(max(took, 1), with_days=True)}"
    more = f"`queueworker rollout {name} --since 24h` lists them"
    return f"{rollout['id']} ended", f"The rollout of {name} has ended: {summary}; {more}"
