"""What a node records about its policy, so that the index can count for it."""

from ..gate import Inputs
from ..policy import versions
from ..policy.spec import POLICIES
from ..policy.turns import rollout_id
from ..record import Draft, Refusal, Standing

_FIELDS = ("policy", "outranks", "has_work", "is_requested", "done_in", "cannot_tell")
_OF_A_GOAL = ("goal", "refusal", "came_from")


def with_its_goal(inputs: Inputs, draft: Draft) -> Draft:
    """First in a pass. New versions lift a halt, and may bring a node out again however often it was."""
    policy = inputs.config.policies.get(inputs.config.policy_of(draft.node) or "")
    if not policy or policy.is_unchecked or policy.is_gone:
        return draft
    record, standing = draft.record, draft.record.standing
    if (policy.goal, policy.name) != (standing.goal, standing.policy):
        orders = [] if policy.goal != standing.goal else standing.orders
        return draft.keeping(
            record.with_standing(**_defaults(*_OF_A_GOAL) | {"goal": policy.goal, "orders": orders})
        )
    if standing.refusal or not versions.has_failed_its_trial(policy, draft.node, record):
        return draft
    cause = f"the kubelet config has failed its trial on {inputs.name}, as its condition ConfigOK says"
    refusal = Refusal(cause=cause, was_applied=True, at=inputs.view.now)
    return draft.keeping(record.with_standing(refusal=refusal)).because(cause)


def recorded(inputs: Inputs, draft: Draft) -> Draft:
    """At the end of a pass."""
    record, config = draft.record, inputs.config
    if not (name := config.policy_of(inputs.stored.node)):
        return draft.keeping(record.with_standing(**_defaults(*_FIELDS, *_OF_A_GOAL, "upgrade")))
    policy, before = config.policies[name], record.standing if record.standing.policy == name else Standing()
    now, is_inside = inputs.of_profile(name, draft, in_maintenance=False), name in record.in_maintenance
    has_work = not record.standing.skipped and (now.has_work or (is_inside and before.has_work))
    cannot_tell = not is_inside and bool(versions.cannot_tell(policy, draft.node, inputs.view))
    done_in = None if has_work else before.done_in
    if name in inputs.stored.record.in_maintenance and not (is_inside or has_work or cannot_tell):
        visit = record.visits[-1] if record.visits else None
        if visit and visit.ended == "done" and visit.has_acted:
            done_in = rollout_id(inputs.view.get(POLICIES, name) or {}, policy.goal)
    outranks = [other for other in config.selecting(draft.node) if other != name]
    values = (name, outranks, has_work, now.is_a_request, done_in, cannot_tell)
    record = record.with_standing(**dict(zip(_FIELDS, values, strict=True)))
    return draft.keeping(record if is_inside else record.with_standing(upgrade=None))


def _defaults(*fields: str) -> dict[str, object]:
    return {name: Standing.model_fields[name].default for name in fields}


def is_settled(inputs: Inputs) -> bool:
    """Say whether the node records its policy, and whether that has work for it."""
    standing, name = inputs.stored.record.standing, inputs.config.policy_of(inputs.stored.node)
    if name != standing.policy or not name or name not in inputs.stored.record.profiles:
        return name is None and standing.policy is None
    return standing.has_work or not inputs.of_profile(name, inputs.stored, in_maintenance=False).has_work
