"""A policy's work on a node: which of its steps are needed, and what follows when one fails.

prepare, drain, apply, reboot, (verify), confirm, uncordon, (recover)
         after a failure:  undo, reboot, (verify), check, uncordon, (recover)
"""

import orjson

from queueworker.agent.node_agents import APPLY, CHECK, CONFIRM, KUBELET_CONFIG, PREPARE, REBOOT, UNDO
from queueworker.kube.objects import digest, uid_of
from queueworker.kube.patches import annotating, merged
from queueworker.kubelet_config import records
from ..gate import Situation
from ..record import RECOVER, VERIFY, Notice, Refusal, Upgrade

_AFTER = {PREPARE: "prepared", APPLY: "applied", CONFIRM: "confirmed", CHECK: "undone"}


def step_of(now: Situation, trigger: str) -> str:
    return trigger.removeprefix(f"{now.profile}/")


def before(now: Situation, trigger: str) -> tuple[Situation, bool]:
    """Say whether a trigger is needed, and record what it will be about."""
    step, upgrade = step_of(now, trigger), now.record.standing.upgrade
    if step == PREPARE:
        return _planned(now)
    if step == "drain":
        is_undoing = upgrade and upgrade.step == "undoing"
        return now, not now.record.drained and (now.needs_a_reboot if is_undoing else now.needs_a_drain)
    if step == REBOOT:
        return now, bool(now.record.drained) and now.needs_a_reboot
    if step == APPLY and upgrade:
        return _with_its_config(now, upgrade), True
    return now, step not in (APPLY, CONFIRM) or bool(upgrade)


def _planned(now: Situation) -> tuple[Situation, bool]:
    """It is asked on the way in, and again after the drain, which can take long.

    Versions that the policy has got meanwhile wait for another visit, or they would bypass the slow start.
    """
    assert now.policy
    upgrade, visit, goal = now.record.standing.upgrade, now.record.visit_of(now.profile), now.policy.goal
    if visit and not visit.asked_by and not (upgrade and upgrade.goal == goal):
        if upgrade and not now.needs_a_reboot:
            now = now.on(now.draft.ending(now.profile, "interrupted", "its policy's versions were changed"))
        return _with(now, None), False
    is_prepared = upgrade and (upgrade.step, upgrade.goal) == ("prepared", goal)
    if not (upgrade and is_prepared and upgrade.changes == now.changes):
        id = digest([uid_of(now.node), now.view.now])
        fields = {"id": id, "goal": goal, "changes": now.changes, "goes_back": now.goes_back}
        upgrade = Upgrade.model_validate(fields) if now.changes else None
    return _with(now, upgrade), bool(upgrade and upgrade.step == "planned")


def handed_over(now: Situation) -> Situation:
    """What befalls the node in a requester's hands is not the upgrade's fault."""
    upgrade = now.record.standing.upgrade
    is_confirmed = upgrade and upgrade.step == "confirmed"
    return _with(now, upgrade.model_copy(update={"step": "closed"})) if upgrade and is_confirmed else now


def after(now: Situation, action: str) -> Situation:
    """Record that an action has succeeded."""
    if not (upgrade := now.record.standing.upgrade) or action not in _AFTER:
        return now
    now = _with(now, upgrade.model_copy(update={"step": _AFTER[action]}))
    if action == CONFIRM:
        came_from = {
            name: change.old for name, change in upgrade.changes.items()
        } | now.record.standing.came_from
        is_current = now.policy and upgrade.goal == now.policy.goal and not upgrade.goes_back
        now = now.keeping(now.record.with_standing(came_from=came_from if is_current else {}))
    if action == CONFIRM and upgrade.goes_back:
        refusal = now.record.standing.refusal
        why = refusal.cause if refusal else "the policy's versions have failed on another node"
        cause = f"it is back on {upgrade}, since {why}"
        return now.on(now.draft.ending(now.profile, "rolled back", cause))
    if action == CHECK:
        visit = now.record.visit_of(now.profile)
        cause = (visit and visit.end_cause) or ""
        return now.on(now.draft.ending(now.profile, "failed" if upgrade.goes_back else "rolled back", cause))
    return now


def settle(now: Situation) -> float | None:
    upgrade = now.record.standing.upgrade
    return now.policy.spec.settle if now.policy and upgrade and upgrade.is_unconfirmed else None


def after_a_failure(
    now: Situation, trigger: str, failure: str, output: str
) -> tuple[Situation, list[str]] | None:
    """Give the triggers that take the place of those that are left, if the failure is an upgrade's."""
    upgrade, step = now.record.standing.upgrade, step_of(now, trigger)
    if not (now.policy and upgrade) or upgrade.step in ("undoing", "undone"):
        return None
    if step != PREPARE and step != APPLY and upgrade.step not in ("applied", "confirmed"):
        return None
    last_words = f' and "{output.splitlines()[-1][-200:]}"' if output.strip() else ""
    what = f"the {'rollback' if upgrade.goes_back else 'upgrade'} of {now.name} to {upgrade}"
    cause = f"{what} has failed at {step.removeprefix('upgrade/').strip('()')}: {failure}{last_words}"[:700]
    refusal = Refusal(cause=cause, was_applied=step != PREPARE, at=now.view.now)
    record = now.record.with_chain(now.profile, None).with_standing(still_due=None)
    if upgrade.goal == now.policy.goal:
        record = record.with_standing(refusal=refusal, came_from={})
    # Until the rollback has been verified, the visit has only failed.
    draft = now.draft.keeping(record).because(cause).ending(now.profile, "failed", cause)
    own, now = now.policy.own, now.on(draft.announcing(Notice("UpgradeFailed", cause)))
    if step == PREPARE:
        return _with(now, None), [own("uncordon"), RECOVER]
    now = _with(now, upgrade.model_copy(update={"step": "undoing"}))
    if config := upgrade.changes.get(KUBELET_CONFIG):
        now = _annotated(now, {records.ROLLBACK: records.Rollback(uid=config.new, to=config.old).encode()})
    steps = [*["cordon"] * (step == RECOVER), UNDO, "drain", REBOOT]
    return now, [*map(own, steps), VERIFY, own(CHECK), own("uncordon"), RECOVER]


def _with_its_config(now: Situation, upgrade: Upgrade) -> Situation:
    """The sync `config` then checks it, keeps a checkpoint, and says in ConfigOK how it fares."""
    if not (now.policy and (config := upgrade.changes.get(KUBELET_CONFIG))):
        return now
    if upgrade.goes_back:
        return _annotated(now, {records.ROLLBACK: records.Rollback(uid=config.old, to=config.new).encode()})
    if config.new != now.policy.config_uid:
        return now
    namespace, _, name = str(now.policy.spec.kubelet_config).partition("/")
    source = orjson.dumps({"namespace": namespace, "name": name, "uid": config.new}).decode()
    return _annotated(now, {records.SOURCE: source, records.ROLLBACK: None})


def _annotated(now: Situation, annotations: dict[str, str | None]) -> Situation:
    return now.on(now.draft._replace(node=merged(now.node, annotating(annotations))))


def _with(now: Situation, upgrade: Upgrade | None) -> Situation:
    return now.keeping(now.record.with_standing(upgrade=upgrade))
