"""Who is running, what is waiting, and what is wrong."""

from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from itertools import groupby

from redis import RedisError

from queueworker.contract import EVERYTHING, HALTED, Pause, Pauses, Stall, scope_of
from queueworker.engine.process.context import Context
from queueworker.engine.process.tenure import belongs_to
from queueworker.engine.queue.state import QueueState, read_queue
from queueworker.engine.store.connection import Memory
from queueworker.engine.store.processes import Process, Processes
from queueworker.engine.watchdog import stalls
from queueworker.errors import QueueworkerError, did_you_mean
from queueworker.formats.times import utcnow
from queueworker.kube.leases import seconds_left
from queueworker.kube.objects import LEASES, NODES, Obj, dig
from queueworker.logs import describe

_MOST_ALIKE = 20
_CLOCKS_DIFFER = 60
_COMMANDS = {"watcher": "watch", "worker": "work", "writer": "write"}


def status(
    context: Context, pauses: Pauses | None = None, queues: dict[str, QueueState] | None = None
) -> Obj:
    """Without `pauses`, it goes by those that the watcher last saw."""
    pauses = pauses or context.view().pauses
    processes = Processes(context.redis).alive()
    epochs = context.snapshots.epochs()
    states = queues or {queue.name: read_queue(queue) for queue in context.queues}
    memory = Memory.of(context.redis.info())
    # The roles report through Redis. While that is full they look as if they were not running.
    problems = [memory.full] if memory.full else [*_problems(processes, epochs)]
    warnings = [text for process in processes for text in process.warnings]
    for reporter in (each for each in context.catalog.fleet_reporters if each.sync.enabled):
        warnings += reporter.reminders(context.view_of(context.snapshots, pauses))
    if memory.eviction:
        (problems if memory.has_evicted else warnings).insert(0, memory.eviction)
    for cause, alike in groupby(
        sorted(stalls(context, states.values()), key=_rank), lambda stall: stall.cause
    ):
        texts = [stall.text for stall in alike]
        problems += texts[:_MOST_ALIKE]
        if len(texts) > _MOST_ALIKE:
            problems.append(f"and {len(texts) - _MOST_ALIKE} more of that kind ({cause})")
    idle = {scope: why for scope in pauses.all if (why := _why_it_stops_nothing(scope, context))}
    known = {scope: pause for scope, pause in pauses.all.items() if scope not in idle}
    problems += [f'the pause "{scope}" stops nothing; {why}' for scope, why in idle.items()]
    return {
        **_head(context, known.values()),
        "roles": [{"role": p.role, "id": p.id, "leading": p.leading} for p in processes],
        "resources": {name: {"installed": epoch.installed} for name, epoch in sorted(epochs.items())},
        "nodes": context.snapshots.count(NODES),
        "queues": {name: _sizes(state) | state.counts for name, state in states.items()},
        "failing": [
            {"key": key, "retryInSeconds": state.delayed.get(key, 0)} | failure
            for state in states.values()
            for key, failure in state.failing.items()
        ],
        "problems": list(dict.fromkeys(problems)),
        "warnings": list(dict.fromkeys(warnings)),
    }


def status_from_the_cluster(context: Context, without_redis: RedisError) -> Obj:
    """Give what can be told without Redis."""
    report: Obj = _head(context, ()) | {
        "roles": [],
        "resources": {},
        "nodes": None,
        "queues": {},
        "failing": [],
    }
    report |= {
        "problems": [],
        "warnings": [f"the queues and the roles are not shown: {describe(without_redis)}"],
    }
    with suppress(QueueworkerError):
        report |= _head(context, context.pause_switch.current().all.values())
        if context.settings.dry_run:
            return report
        lease = context.kube.get(LEASES, context.install.writer_lease)
        if rival := context.tenure.rival():
            report["problems"] = [belongs_to(rival)]
        elif (holder := dig(lease, "spec", "holderIdentity")) and seconds_left(
            lease, utcnow()
        ) > -_CLOCKS_DIFFER:
            report["roles"] = [{"role": "writer", "id": holder, "leading": True}]
        else:
            report["problems"] = [
                f"no writer is leading; see `kubectl -n {context.install.namespace} get pods`"
            ]
    return report


def _rank(stall: Stall) -> tuple[bool, bool, Stall]:
    """A halt names the cause of most else, and keys that do not advance are only a sign of one."""
    return stall.cause != HALTED, stall.cause == "keys", stall


def _head(context: Context, pauses: Iterable[Pause]) -> Obj:
    shown = [asdict(pause) | {"text": str(pause)} for pause in pauses]
    return {"install": str(context.install), "pauses": shown, "dryRun": context.settings.dry_run}


def _sizes(state: QueueState) -> Obj:
    return {
        "waiting": len(state.waiting),
        "running": len(state.running) + len(state.writing),
        "delayed": len(state.delayed),
        "failing": len(state.failing),
        "oldestWaitSeconds": round(state.oldest_wait, 3),
    }


def _why_it_stops_nothing(scope: str, context: Context) -> str | None:
    catalog, (kind, _, name) = context.catalog, scope.partition(".")
    if scope == EVERYTHING:
        return None
    if not (name and kind in catalog.pause_kinds):
        return f"name it {', '.join([EVERYTHING, *(f'{kind}.NAME' for kind in catalog.pause_kinds)])}"
    known = (
        context.snapshots.ids(NODES) if kind == "node" else catalog.pause_names(kind, context.snapshots.ids)
    )
    if not known or any(scope_of(kind, each) == scope for each in known):
        return None
    return f'there is no {kind} "{name}"{did_you_mean(name, known)}'


def _problems(processes: list[Process], listed: Container[str]) -> Iterator[str]:
    for role, command in _COMMANDS.items():
        if not (leading := [process.leading for process in processes if process.role == role]):
            yield f"no {role} is running; start one with `queueworker {command}`"
        elif set(leading) == {False}:
            yield f"no {role} is leading yet"
    if str(NODES) not in listed:
        yield "the Nodes have not been listed yet, so syncs are waiting"
    if len({process.layout for process in processes}) > 1:
        yield "the roles run with different settings; give each the same file, and restart it"
    yield from (process.rejected for process in processes if process.rejected)
    if len({process.rules for process in processes if process.role != "watcher"}) > 1:
        yield "workers and writers hold different versions of a file; writes wait until they agree"
    yield from (f"{process.role}: {process.problem}" for process in processes if process.problem)
