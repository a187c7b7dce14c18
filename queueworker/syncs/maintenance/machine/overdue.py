"""Says so when a node stays in maintenance for too long, and when that halts a rollout."""

from queueworker.formats.times import format_duration
from queueworker.kube.objects import is_ready, name_of
from queueworker.syncs.maintenance.checks.rollouts import NoneOverdue
from queueworker.syncs.maintenance.machine.progress import Progress
from queueworker.syncs.maintenance.plugin.kinds import Step
from queueworker.syncs.maintenance.record import cordons, places
from queueworker.syncs.maintenance.record.state import IN_MAINTENANCE


def report(progress: Progress) -> None:
    name, limit = name_of(progress.stored), progress.config.settings.overdue_after
    times = [e.since for e in progress.state.profiles.values() if IN_MAINTENANCE in (e.current, e.previous)]
    if not (times and places.holds_place(progress.node)):
        return
    if (left := limit - (progress.view.now - min(times)).total_seconds()) >= 0:
        progress.again_in(left)
        return
    dead = "" if is_ready(progress.stored) else ", and is NotReady"
    text = f"{name} has been in maintenance for more than {format_duration(limit)}{dead}"
    progress.stall("overdue", f"{text}; see `queueworker explain {name}`")


def report_halt(progress: Progress) -> None:
    """The nodes that wait are asleep, so the one that halts their rollout says so."""
    for name, entry in progress.in_maintenance().items():
        for check in progress.config.checks_in(name, NoneOverdue).values() if name in progress.active else ():
            left = check.after - (progress.view.now - entry.since).total_seconds()
            chain = cordons.chains_of(progress.node).get(name)
            if left < 0 or (chain and chain.failed):
                progress.stalls += filter(
                    None, [check.check(Step(progress.node, name, entry, progress.view)).stall]
                )
            progress.again_in(left if left >= 0 else None)
