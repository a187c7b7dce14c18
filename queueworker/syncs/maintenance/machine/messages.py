"""Which of a state's notifiers are due, and what follows when one fails."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from queueworker.contract.actions import Notify
from queueworker.kube.objects import digest, uid_of
from queueworker.syncs.maintenance.gate.situation import Situation
from queueworker.syncs.maintenance.record.draft import Draft, Notice
from queueworker.syncs.maintenance.record.state import NEVER, parse_time, time_after
from queueworker.syncs.maintenance.work.intents import Intents

_RETRY_AFTER = 5


@dataclass(frozen=True)
class Messages:
    intents: Intents = field(default_factory=Intents)
    due_in: Mapping[str, float | None] = field(default_factory=dict)  # By notifier.
    sent: Mapping[str, str] = field(default_factory=dict)  # The time to record for each that was due.
    unsent: Mapping[str, str] = field(default_factory=dict)  # Why each of these has failed.
    error: str | None = None  # One that is not optional has failed, which holds the profile back.

    def recorded_on(self, draft: Draft) -> Draft:
        notified = {**dict.fromkeys(self.due_in, NEVER), **draft.record.notified, **self.sent}
        draft = draft.keeping(replace(draft.record, notified=notified))
        return draft.because(*(f"{name} was notified" for name in self.sent))


def due(now: Situation) -> Messages:
    """A message counts as sent unless it is among the obstacles. The pass is made again if one has failed."""
    intents, due_in, sent, unsent, entry = Intents(), {}, {}, {}, now.entry
    for name in dict.fromkeys(now.rules.notify):
        notifier, schedule = now.config.notifiers[name]
        # Profiles share a notifier's time, and another may have set it in this pass. This one is as stored.
        stored = now.stored.record.notified.get(name, NEVER)
        occasion = digest([uid_of(now.node), name, now.profile, entry.transition, stored])
        announces = schedule.announces_entry() and entry.entering and parse_time(stored) <= entry.since
        scheduled = schedule.due_in(now.step, parse_time(now.record.notified.get(name, NEVER)))
        seconds = due_in[name] = 0 if announces or occasion in now.notes.get("owed", ()) else scheduled
        if seconds is None or seconds > 0:
            intents += Intents(timers=(seconds,))
            continue
        message, cause = notifier.compose(now.step), f"{now.profile} is {entry.current}"
        send, destination = partial(notifier.deliver, message), digest(notifier.destination() or name)
        intents += Intents(
            actions=(Notify(occasion, name, cause, message.text, destination, send, (now.pause_scope,)),)
        )
        if not (obstacle := now.obstacles.get(occasion)):
            sent[name] = time_after(now.view.now, entry.transition)
            continue
        unsent[name] = obstacle.cause
        if notifier.optional:
            warning = Notice("NotificationFailed", f"The optional notifier {name} failed: {obstacle.cause}")
            intents += Intents(
                warnings=(warning,), timers=(_RETRY_AFTER,), notes=({"owed": {occasion: True}},)
            )
    failures = [
        f"{name}: {why}" for name, why in unsent.items() if not now.config.notifiers[name][0].optional
    ]
    return Messages(intents, due_in, sent, unsent, "; ".join(failures) or None)
