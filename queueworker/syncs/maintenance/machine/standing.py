"""What a node carries from one visit to the next, and what follows from that."""

from collections.abc import Iterator, Sequence

from queueworker.agent.node_agents import NODE_AGENTS, PREPARE, REBOOT, UNDO
from queueworker.contract import Stall
from queueworker.kube.objects import dig, digest, is_ready, uid_of
from queueworker.kube.patches import merged
from ..checks.agent import RebootRequired, agent_of, boot_of, is_of_this_boot, trouble_with
from ..checks.rollouts import Wave
from ..checks.skips import Skip
from ..gate import MOST_ORDERS, Inputs, drainable
from ..record import (
    GAVE_UP,
    OPERATIONAL,
    REQUIRED,
    THEIRS,
    Draft,
    NodeRecord,
    Notice,
    ProfileState,
    Unsent,
    Visit,
    time_after,
    waves,
)
from ..work import Intent, Timer
from . import chains
from .results import ProfileResult

# With these, autoscalers and remediators leave a node alone that is empty or down on purpose.
_MARKS = {
    "cluster-autoscaler.kubernetes.io/scale-down-disabled": "annotations",
    "karpenter.sh/do-not-disrupt": "annotations",
    "remediation.medik8s.io/exclude-from-remediation": "labels",
}
_MOST_UNSENT = 5
_WHAT_TO_DO = {
    "failed": "`queueworker rollout --since 12h` has the output, and the node may be due again",
    "still due": "it is back at work, and gets no further reboot until its sentinel has been cleared once, "
    "or until `queueworker retry {node}`",
    "rolled back": "it is back at work, and `queueworker status` says how the policy goes on",
    "skipped": "any cordon stays until `kubectl uncordon {node}`",
    "released by hand": "check its labels",
    GAVE_UP: "it is back at work and goes last, and `queueworker explain {node}` names what blocks it",
}


def lifted(inputs: Inputs, draft: Draft) -> Draft:
    """At the start of a pass: what a person or the agent has lifted, and whether a reboot was in vain."""
    standing = (record := draft.record.with_standing(skipped=False)).standing
    if not standing.still_due and _asks_for_another_reboot(inputs, record):
        record = record.with_standing(still_due=boot_of(draft.node) or "unknown")
        return draft.keeping(record).because("it is still due")
    if (standing.still_due or standing.orders or standing.refusal) and inputs.view.installed(NODE_AGENTS):
        agent = agent_of(draft.node, inputs.view)
        if dig(agent, "spec", "retry") == standing.retry_id:
            return draft.keeping(record.with_standing(still_due=None, orders=[], refusal=None)).because(
                "it may go again, as someone asked"
            )
        if standing.still_due and not (
            dig(agent, "status", "rebootRequired") or trouble_with(agent, draft.node)
        ):
            return draft.keeping(record.with_standing(still_due=None)).because("it is no longer due")
    return draft.keeping(record)


def _asks_for_another_reboot(inputs: Inputs, record: NodeRecord) -> bool:
    for profile in record.in_maintenance:
        visit, upgrade = record.visit_of(profile), record.standing.upgrade
        done = [result.action for result in (visit and visit.actions) or () if not result.failure]
        if upgrade and upgrade.step == "undoing" and UNDO not in done:
            return False  # The rollback may need a reboot of its own.
        if done[-1:] == [REBOOT] and inputs.config.checks_in(profile, RebootRequired):
            agent = agent_of(inputs.stored.node, inputs.view) if inputs.view.installed(NODE_AGENTS) else None
            return bool(dig(agent, "status", "rebootRequired")) and is_of_this_boot(agent, inputs.stored.node)
    return False


def skipped(inputs: Inputs, draft: Draft, skip: Skip) -> Draft:
    """End whatever is under way. The cordon becomes the person's, but no lock or leave to reboot stays."""
    for name in draft.record.in_maintenance.keys() & inputs.active:
        now = inputs.of_profile(name, draft, in_maintenance=True)
        draft = chains.run(now, inputs.config.undoing(name)).draft
    record, rest = draft.record, ProfileState(time_after(inputs.view.now), OPERATIONAL, OPERATIONAL)
    for name in record.entries:
        if (upgrade := record.standing.upgrade) and upgrade.step == "undoing":
            draft = draft.ending(name, "failed", f"its rollback did not finish, and {skip}")
        else:
            draft = draft.ending(name, "skipped", str(skip))
    entries = dict.fromkeys(inputs.active, rest) | {
        name: entry if entry.current == OPERATIONAL else rest for name, entry in record.profiles.items()
    }
    cordoned_by = THEIRS if record.cordoned else None
    record = record._replace(profiles=entries, chains={}, drained=None, cordoned_by=cordoned_by)
    record = record.with_standing(skipped=True, soaking=[], blocked=[], refusal=None)
    return draft.keeping(record).because(*[str(skip)] * (record != draft.record))


def updated(inputs: Inputs, draft: Draft, results: Sequence[ProfileResult], sent: Sequence[str]) -> Draft:
    """At the end of a pass. `sent` are the ids of the messages that have gone out."""
    record, standing = draft.record, draft.record.standing
    was_under_way = {visit.admitted for visit in inputs.stored.record.visits if not visit.left}
    current = [visit for visit in record.visits if not visit.left or visit.admitted in was_under_way]
    ended = [visit for visit in current if visit.left]

    waiting = {name for name, entry in record.profiles.items() if entry.current == REQUIRED}
    blocked = {*standing.blocked, *(result.now.profile for result in results if _steps_back(result))}
    orders = {*standing.orders, *(visit.admitted for visit in current if _has_ordered(visit))}
    soaking = {*standing.soaking, *(visit.profile for visit in ended if visit.ended in ("done", "still due"))}
    bad = [visit for visit in ended if _what_to_do(visit) and inputs.config.is_visit(visit.profile)]
    news = [*standing.unsent, *(_news_of(inputs, visit) for visit in bad)]
    record = record.with_standing(
        blocked=sorted(blocked & waiting),
        orders=sorted(orders)[-MOST_ORDERS:],
        soaking=[name for name in sorted(soaking) if _is_soaking(inputs, record, name)],
        unsent=[each for each in news if each.id not in sent and _has_a_chat(inputs, each)][-_MOST_UNSENT:],
    )
    return _marked(inputs, draft.keeping(record))


def reports(inputs: Inputs, record: NodeRecord) -> Iterator[Intent]:
    yield from (
        Timer(left) for name in record.standing.soaking if (left := _soak_left(inputs, record, name)) > 0
    )
    if record.standing.still_due and not (record.in_maintenance or record.standing.skipped):
        remedy = _WHAT_TO_DO["still due"].format(node=inputs.name)
        text = f"{inputs.name} is still due after its reboot; {remedy}"
        yield from (Stall("stillDue", text), Notice("StillDue", text))


def _steps_back(result: ProfileResult) -> bool:
    return any(ruling.guard and ruling.guard.name == drainable.BLOCKED_LAST for ruling in result.rulings)


def _has_ordered(visit: Visit) -> bool:
    return any(result.action not in ("verification", PREPARE) for result in visit.actions or ())


def _what_to_do(visit: Visit) -> str:
    return _WHAT_TO_DO.get(GAVE_UP if visit.end_cause == GAVE_UP else str(visit.ended), "")


def _news_of(inputs: Inputs, visit: Visit) -> Unsent:
    text = f"The visit of {inputs.name} for {visit.profile} has ended as {visit.ended}: {visit.end_cause}"
    remedy = _what_to_do(visit).format(node=inputs.name)
    return Unsent(
        id=digest([uid_of(inputs.stored.node), visit.admitted]),
        profile=visit.profile,
        text=f"{text}; {remedy}",
    )


def _has_a_chat(inputs: Inputs, news: Unsent) -> bool:
    return bool(inputs.config.chat(news.profile))


def _is_soaking(inputs: Inputs, record: NodeRecord, profile: str) -> bool:
    """One that has gone NotReady in its soak stays in it, however long that lasts."""
    if profile not in inputs.active or profile in record.in_maintenance:
        return False
    has_died = profile in record.standing.soaking and not is_ready(inputs.stored.node)
    return inputs.config.guards(profile, "halt") and (has_died or _soak_left(inputs, record, profile) > 0)


def _soak_left(inputs: Inputs, record: NodeRecord, profile: str) -> float:
    checks = inputs.config.checks_in(profile, Wave).values()
    soaks = [wave.soak_after(waves.wave_of(inputs.stored.node, wave.texts)) for wave in checks]
    left = max(
        (visit.left for visit in record.visits if visit.profile == profile and visit.left), default=None
    )
    return max(soaks) - (inputs.view.now - left).total_seconds() if soaks and left else 0


def _marked(inputs: Inputs, draft: Draft) -> Draft:
    """We remove only what we have added, and leave a key to the file if its triggers name it."""
    config, ours, metadata = inputs.config, draft.record.standing.marks, draft.node["metadata"]
    inside = [name for name in draft.record.in_maintenance if config.guards(name, "otherControllers")]
    if not (inside or ours):
        return draft
    named = {key for name in inside for key in config.keys_set_by_triggers(name)}
    wanted = [
        key
        for key, part in _MARKS.items()
        if inside and key not in named and (key in ours or key not in metadata.get(part, ()))
    ]
    node = draft.node
    for key in _MARKS.keys() & {*wanted, *ours}:
        node = merged(node, {"metadata": {_MARKS[key]: {key: "true" if key in wanted else None}}})
    return draft._replace(node=node).keeping(draft.record.with_standing(marks=wanted))
