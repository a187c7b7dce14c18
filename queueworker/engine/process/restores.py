"""Noticing an etcd restore. It may have undone a pause, so the syncs that ask for it pause themselves.

Only writers change their Lease, and the leader notes each version in Redis. So a Lease that is older than
the note shows a restore, however quickly the versions of other objects look new again.
"""

from typing import Any

from queueworker.contract import scope_of
from queueworker.engine.process.context import Context
from queueworker.engine.store import streams, watcher_lock
from queueworker.kube.objects import LEASES, MANAGER, Obj, version_of

_LEASE_SEEN = "qw:lease-seen:"
_REASON = (
    "etcd was restored from a backup ({}). That may have undone a pause, and the record of work done since. "
    "Look at `queueworker plan`, and then resume"
)


def note_seen(context: Context, lease: Obj) -> None:
    context.redis.set(_LEASE_SEEN + context.settings.namespace, version_of(lease))


def look(context: Context) -> bool:
    """Say whether the Lease has gone back. The note is read first, so that a renewal does not mislead."""
    seen: Any = context.redis.get(_LEASE_SEEN + context.settings.namespace)
    lease = seen and context.kube.get(LEASES, context.install.writer_lease)
    if went_back := bool(lease and int(version_of(lease)) < int(seen)):
        lease_went_back(context)
    return went_back


def lease_went_back(context: Context) -> None:
    context.snapshots.distrust("the writer's Lease went back")
    context.redis.delete(_LEASE_SEEN + context.settings.namespace)


def pause_if_noticed(context: Context) -> None:
    """No watcher leads until this is done, so no sync runs on the restored state before its pause holds."""
    if not (sign := context.redis.get(watcher_lock.RESTORED)):
        return
    pauses, reason = context.pause_switch, _REASON.format(sign)
    for sync in () if context.settings.dry_run else context.catalog.syncs.values():
        earlier = pauses.current().all.get(scope := scope_of("sync", sync.name))
        if sync.pauses_after_a_restore and not (earlier and earlier.by == MANAGER):
            pauses.pause(scope, f"{reason}. Also, {earlier}" if earlier else reason, MANAGER)
    streams.forget_saved(context.redis)
    context.redis.delete(watcher_lock.RESTORED)
