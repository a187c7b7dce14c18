"""Which of a state's notifiers are due, and what follows when one fails."""

from functools import partial

from queueworker.contract.actions import Notify
from queueworker.contract.pauses import scope_of
from queueworker.kube.objects import Obj, digest, uid_of
from queueworker.syncs.maintenance.machine.progress import Progress
from queueworker.syncs.maintenance.plugin.kinds import Step
from queueworker.syncs.maintenance.record.state import NEVER, PAUSE_KIND, parse_time

_RETRY_AFTER = 5


def notify(progress: Progress, step: Step, report: Obj) -> list[str]:
    """Ask for the messages that are due, and give the failures that hold the profile back."""
    failures, sent = [], progress.state.notifications
    for name in progress.config.profiles[step.profile][step.state].notify:
        notifier, schedule = progress.config.notifiers[name]
        stored = progress.sent_before.get(name, NEVER)
        occasion = digest([uid_of(step.node), name, step.profile, step.entry.transition, stored])
        due_in = schedule.due_in(step, parse_time(sent.setdefault(name, NEVER)))
        announces = (
            schedule.announces_entry() and step.entry.entering and parse_time(stored) <= step.entry.since
        )
        if announces or occasion in progress.earlier_notes.get("owed", ()):
            due_in = 0
        report.setdefault("notifications", {})[name] = {"dueInSeconds": due_in and round(max(due_in, 0))}
        if due_in is None or due_in > 0:
            progress.again_in(due_in)
            continue
        message, cause = notifier.compose(step), f"{step.profile} is {step.state}"
        send, destination = partial(notifier.deliver, message), digest(notifier.destination() or name)
        scopes = (scope_of(PAUSE_KIND, step.profile),)
        progress.actions.append(Notify(occasion, name, cause, message.text, destination, send, scopes))
        if not (obstacle := progress.obstacles.get(occasion)):
            sent[name] = progress.now_after(step.entry.transition)
            progress.causes.append(f"{name} was notified")
            continue
        progress.unsent.add(name)
        if notifier.optional:
            progress.notes.setdefault("owed", []).append(occasion)
            progress.warn("NotificationFailed", f"The optional notifier {name} failed: {obstacle.cause}")
            progress.again_in(_RETRY_AFTER)
        else:
            failures.append(f"{name}: {obstacle.cause}")
    return failures
