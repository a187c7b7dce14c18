"""Which of a state's notifiers are due, and what follows when one fails."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from queueworker.contract import Notify
from queueworker.kube.objects import digest, uid_of
from ..file.config import Config
from ..gate import Inputs, Situation
from ..plugin import Message
from ..record import NEVER, OPERATIONAL, Draft, Notice, parse_time, time_after
from ..work import Intent, Note, Timer

_RETRY_AFTER = 5


class Messages(NamedTuple):
    intents: Sequence[Intent]
    due_in: Mapping[str, float | None]  # By notifier.
    sent: Mapping[str, str]  # The time to record for each notifier that was due.
    unsent: Sequence[str]
    error: str | None  # One that is not optional has failed, which holds the profile back.

    def recorded_on(self, draft: Draft) -> Draft:
        notified = {**dict.fromkeys(self.due_in, NEVER), **draft.record.notified, **self.sent}
        draft = draft.keeping(draft.record._replace(notified=notified))
        return draft.because(*(f"{name} was notified" for name in self.sent))


def due(now: Situation) -> Messages:
    """A message counts as sent unless it is among the obstacles. The pass is made again if one has failed."""
    intents: list[Intent] = []
    due_in, sent, unsent, errors, entry = {}, {}, [], [], now.entry
    for name in dict.fromkeys(now.rules.notify):
        notifier, schedule = now.config.notifiers[name]
        # Profiles share a notifier's time, and another may have set it in this pass. This one is as stored.
        stored = now.stored.record.notified.get(name, NEVER)
        occasion = digest([uid_of(now.node), name, now.profile, entry.transition, stored])
        announces = schedule.announces_entry() and entry.entering and parse_time(stored) <= entry.since
        scheduled = schedule.due_in(now.step, parse_time(now.record.notified.get(name, NEVER)))
        seconds = due_in[name] = 0 if announces or occasion in now.notes.get("owed", ()) else scheduled
        if seconds is None or seconds > 0:
            intents.append(Timer(seconds))
            continue
        message, cause = notifier.compose(now.step), f"{now.profile} is {entry.current}"
        send, destination = partial(notifier.deliver, message), digest(notifier.destination() or name)
        intents.append(Notify(occasion, name, cause, message.text, destination, send, (now.pause_scope,)))
        if not (obstacle := now.obstacles.get(occasion)):
            sent[name] = time_after(now.view.now, entry.transition)
            continue
        unsent.append(name)
        if notifier.optional:
            warning = Notice("NotificationFailed", f"The optional notifier {name} failed: {obstacle.cause}")
            intents += [warning, Timer(_RETRY_AFTER), Note({"owed": {occasion: True}})]
        else:
            errors.append(f"{name}: {obstacle.cause}")
    return Messages(intents, due_in, sent, unsent, "; ".join(errors) or None)


def in_our_words(config: Config, id: str, message: Message) -> list[Notify]:
    """Send a message of our own to the profile's chat."""
    found = []
    for name in config.chat(message.profile):
        notifier, _ = config.notifiers[name]
        send = partial(notifier.deliver, notifier.in_our_words(message))
        destination = digest(notifier.destination() or name)
        found.append(
            Notify(digest([id, name]), name, f"news of {message.profile}", message.text, destination, send)
        )
    return found


def unsent(inputs: Inputs) -> tuple[list[Intent], list[str]]:
    """Send what the Node records as unsent, and give the ids of what has gone. A failure holds nothing up."""
    intents: list[Intent] = []
    sent = []
    for news in inputs.stored.record.standing.unsent:
        message = Message(inputs.name, news.profile, OPERATIONAL, news.text)
        intents += (notifies := in_our_words(inputs.config, news.id, message))
        failed = [
            (each.notifier, inputs.obstacles[each.id].cause)
            for each in notifies
            if each.id in inputs.obstacles
        ]
        intents += (
            Notice("NotificationFailed", f"The notifier {name} failed: {cause}") for name, cause in failed
        )
        intents += [Timer(_RETRY_AFTER)] if failed else []
        sent += [] if failed else [news.id]
    return intents, sent
