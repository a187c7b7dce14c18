"""The pass of the key `maintenance`, which is about no one node: it reports halts, and tidies stubs away."""

from collections.abc import Iterator, Mapping

from queueworker.contract import (
    HALTED,
    Action,
    Create,
    Delete,
    Key,
    Obstacle,
    Plan,
    Report,
    Stall,
    View,
    Waiter,
)
from queueworker.formats.words import sentence
from queueworker.kube.objects import CONFIG_MAPS, Obj, id_of, uid_of
from ..checks.halts import halting_tags
from ..checks.halts import halts as halts_of
from ..checks.rollouts import RolloutCheck
from ..checks.skips import skip_of
from ..file.config import Config
from ..plugin import Message
from ..record import IN_MAINTENANCE, index, stubs
from ..settings import NAME
from . import messages

KEY = Key(NAME)
_RETRY_AFTER = 5


def decide(config: Config, view: View, obstacles: Mapping[str, Obstacle]) -> Plan:
    halts: dict[str, tuple[str, str]] = {}  # The profile and the text, by the id of the told halt.
    waiters = []
    for profile in config.profiles:
        verdicts = [check.alarm(view, profile) for check in config.checks_in(profile, RolloutCheck).values()]
        found = [verdict.alarm for verdict in verdicts if verdict.alarm and not verdict.passed]
        tags = [tag for verdict in verdicts for tag in verdict.wakes_on]
        if config.guards(profile, "halt"):
            found += halts_of(view, profile)
            tags += halting_tags(profile)
        halts |= {id_of(stubs.told_halt(config.namespace, profile, str(h))): (profile, str(h)) for h in found}
        soonest = min(
            (verdict.changes_in for verdict in verdicts if verdict.changes_in is not None), default=None
        )
        waiters += [Waiter(f"halts of {profile}", tuple(dict.fromkeys(tags)), 0, soonest)] if tags else []

    actions: list[Action] = list(_spent_stubs(config, view))
    told, errors = [], []
    for id, message, record in _news(config, view, halts):
        # A message goes out in one pass and is recorded in the next, so that one which fails is tried again.
        if id in view.notes.get(KEY, {}).get("told", ()):
            actions.append(record)
        else:
            notifies = messages.in_our_words(config, id, message) if message else []
            actions += notifies
            if failed := [f"{n.notifier}: {obstacles[n.id].cause}" for n in notifies if n.id in obstacles]:
                errors += failed
                continue
        told.append(id)
    return Plan(
        actions=tuple(actions),
        revise=lambda obstacles: decide(config, view, obstacles),
        waiters=tuple(waiters),
        error="; ".join(errors or [obstacle.cause for obstacle in obstacles.values()]) or None,
        again=None if not told else _RETRY_AFTER if told == view.notes.get(KEY, {}).get("told") else 0,
        notes={"told": told} if told else {},
        report=Report(stalls=tuple(Stall(HALTED, text) for _, text in halts.values())),
    )


def _news(
    config: Config, view: View, halts: dict[str, tuple[str, str]]
) -> Iterator[tuple[str, Message | None, Action]]:
    """Give each halt and each end that the chat has not heard of, with what records that it has."""
    told = {id_of(each): each for each in view.find(CONFIG_MAPS, stubs.TOLD_HALT)}
    for id, (profile, text) in halts.items():
        if id not in told and config.chat(profile):
            record = Create(
                CONFIG_MAPS, stubs.told_halt(config.namespace, profile, text), "the halt was told"
            )
            yield id, Message("", profile, HALTED, sentence(text)), record
    still_halted = {profile for profile, _ in halts.values()}
    for id, earlier in told.items():
        if id not in halts:
            profile = earlier["data"].get("profile", "")
            message = Message("", profile, IN_MAINTENANCE, f"The rollout of {profile} is no longer halted")
            yield (
                uid_of(earlier),
                None if profile in still_halted else message,
                Delete(CONFIG_MAPS, earlier, "the halt is over"),
            )
            still_halted.add(profile)


def _spent_stubs(config: Config, view: View) -> Iterator[Delete]:
    for profile in (tag.removeprefix(stubs.stubs_of()) for tag in view.tags(CONFIG_MAPS, stubs.stubs_of())):
        for stub, node in stubs.stray_stubs(view, profile):
            if cause := _why_spent(config, view, stub, node):
                yield Delete(CONFIG_MAPS, stub, cause)


def _why_spent(config: Config, view: View, stub: Obj, node: Obj | None) -> str | None:
    name, profile = stub["data"]["node"], stub["data"]["profile"]
    if not node:
        return str(skip) if (skip := skip_of(view, name)) else None
    # The index may lag behind the Node.
    is_needed = index.needed_back(profile) in index.tags_of(node, ())
    return None if is_needed else f"{name} need no longer be watched"
