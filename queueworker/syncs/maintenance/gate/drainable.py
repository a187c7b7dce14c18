"""Guards that look at a drain before it begins: whether it would be held, and whether it could end at all."""

from collections.abc import Iterator
from functools import partial

from queueworker.contract import Query, label_tag
from queueworker.kube import disruptions
from queueworker.kube.objects import NODES, Obj, dig, id_of, is_ready, labels_of
from queueworker.kube.scheduling import is_managed, selects
from .. import pods
from ..checks.budgets import MaxMaintenance
from ..checks.rollouts import Wave
from ..checks.skips import how_to_skip
from ..holds import Awaited, Hold
from ..record import REQUIRED, index, waves
from .situation import Situation

BLOCKED_LAST = "blockedLast"
_GATHER = 3  # Nodes that fall due together are seen to do so within this many seconds.
_PATIENCE = 10  # If no other node takes the place in this many seconds, they cannot, and this one goes.
_LOOK_EVERY = 30


def somewhere_to_go(now: Situation) -> Hold | None:
    for budget, covered in _budgets(now) if now.is_next else ():
        needs_replacements = len(covered) > (dig(budget, "status", "disruptionsAllowed") or 0)
        # Without a status, the disruption controller has yet to look at it.
        if needs_replacements and dig(budget, "status", "expectedPods"):
            replaced = [pod for pod in covered if is_managed(pod) and is_ready(pod)]
            if replaced and not any(pods.has_somewhere_to_go(pod, now.view) for pod in replaced):
                cause = (
                    f"the drain of {now.name} could not end: PodDisruptionBudget {id_of(budget)} needs a "
                    f"replacement for {id_of(replaced[0])}, and no other node could take one"
                )
                remedy = f"add a node that fits, loosen the budget, or {how_to_skip(now.name)}"
                return Hold(
                    "nowhereToGo", cause, Awaited.PERSON, remedy, "nowhereToGo", changes_in=_LOOK_EVERY
                )
    return None


def not_blocked_or_last(now: Situation) -> Hold | None:
    """A node that has stepped back is tagged, so that the others need not look at its pods."""
    if not now.is_next or now.config.is_requested(now.step) or not (cause := _would_be_held(now)):
        return None
    if now.view.count(NODES, index.member(now.profile)) < 2:
        return None
    gathering = _GATHER - now.step.elapsed
    patience = _PATIENCE + sum(wave.gather for wave in now.config.checks_in(now.profile, Wave).values())
    left = max(gathering, patience - (now.view.now.timestamp() - stepping_back(now)["since"]))
    if gathering <= 0 and (left <= 0 or not _others(now)):
        return None
    cause = f"it goes after the other nodes, since {cause}"
    wakes_on = (index.in_state(now.profile, REQUIRED), f"stepped back {now.name}")
    return Hold(
        BLOCKED_LAST, cause, Awaited.TIME, changes_in=gathering if gathering > 0 else left, wakes_on=wakes_on
    )


def not_given_up(now: Situation) -> Hold | None:
    """Another try would only move its other pods once more."""
    if not (now.is_next and now.record.has_given_up) or now.is_a_request or not (cause := blocker(now)):
        return None
    remedy = f"it goes by itself once that changes, or {how_to_skip(now.name)}"
    cause = f"the drain of {now.name} was given up, and is still blocked: {cause}"
    return Hold("givenUp", cause, Awaited.PERSON, remedy, "drain", changes_in=_PATIENCE)


def stepping_back(now: Situation) -> Obj:
    """Give the note of since when the node has let others pass without any of them going."""
    earlier, others = dig(now.notes, BLOCKED_LAST, now.profile), _others(now)
    return (
        earlier if dig(earlier, "others") == others else {"others": others, "since": now.view.now.timestamp()}
    )


def _others(now: Situation) -> int:
    """Count the nodes that wait in the same wave and budgets, and are not known to be blocked too."""
    config, profile = now.config, now.profile
    tags = [index.in_state(profile, REQUIRED)]
    for wave in config.checks_in(profile, Wave).values():
        tags.append(waves.busy(profile, wave.texts, waves.wave_of(now.node, wave.texts)))
    # All of a policy's nodes share its slow start, whatever their zones.
    for budget in () if now.policy else config.checks_in(profile, MaxMaintenance).values():
        tags += (label_tag(*pair) for pair in budget.group_of(now.node).items())
    query = Query(tuple(dict.fromkeys(tags)), index.blocked(profile), frozenset([now.name]))
    return now.view.select(NODES, query).size


def _would_be_held(now: Situation) -> str | None:
    if not is_ready(now.node):
        return "it is NotReady"
    if awaited := _sorted_pods(now).awaited:
        return f"its drain would wait for {id_of(awaited[0])}"
    return blocker(now)


def blocker(now: Situation) -> str | None:
    """Say what would keep the drain from ending, until a person steps in."""
    for pod, trait in _sorted_pods(now).protected[:1]:
        return f"pod {id_of(pod)} {pods.IN_WORDS[trait]}"
    seen = set()
    for budget, covered in _budgets(now):
        for pod in covered:
            if disruptions.keeps(budget, pod):
                return disruptions.allows_none(id_of(budget))
            if id_of(pod) in seen:
                return f"pod {id_of(pod)} cannot be evicted: {disruptions.several_select(pod)}"
            seen.add(id_of(pod))
    return None


def _sorted_pods(now: Situation) -> pods.Pods:
    if not ((drain := now.config.first_drain(now.profile)) and now.needs_a_drain):
        return pods.Pods()
    sort = partial(
        pods.sort, now.view.pods_on(now.name), drain, now.view, now.config.namespace, lambda _: False
    )
    return now.view.once(("sorted pods", now.name, now.profile), sort)


def _budgets(now: Situation) -> Iterator[tuple[Obj, list[Obj]]]:
    """Give each PodDisruptionBudget with those of its pods that the drain would evict."""
    leaving = _sorted_pods(now).leaving
    for namespace in sorted({pod["metadata"]["namespace"] for pod in leaving}):
        nearby = [pod for pod in leaving if pod["metadata"]["namespace"] == namespace]
        for budget in pods.budgets_in(now.view, namespace):
            if covered := [pod for pod in nearby if selects(budget["spec"].get("selector"), labels_of(pod))]:
                yield budget, covered
