"""Who is running, what is waiting, and what is wrong."""

from collections.abc import Container, Iterator
from dataclasses import asdict
from itertools import groupby

from queueworker.contract import EVERYTHING, Pauses, scope_of
from queueworker.engine.process.context import Context
from queueworker.engine.queue.state import QueueState, read_queue
from queueworker.engine.store.processes import Process, Processes
from queueworker.engine.watchdog import stalls
from queueworker.errors import did_you_mean
from queueworker.kube.objects import NODES, Obj

_MOST_ALIKE = 20
_COMMANDS = {"watcher": "watch", "worker": "work", "writer": "write"}


def status(
    context: Context, pauses: Pauses | None = None, queues: dict[str, QueueState] | None = None
) -> Obj:
    """Without `pauses`, it goes by those that the watcher last saw."""
    pauses = pauses or context.view().pauses
    processes = Processes(context.redis).alive()
    epochs = context.snapshots.epochs()
    states = queues or {queue.name: read_queue(queue) for queue in context.queues}
    problems = [*_problems(processes, epochs)]
    for cause, alike in groupby(sorted(stalls(context, states.values())), lambda stall: stall.cause):
        texts = [stall.text for stall in alike]
        problems += texts[:_MOST_ALIKE]
        if len(texts) > _MOST_ALIKE:
            problems.append(f"and {len(texts) - _MOST_ALIKE} more of that kind ({cause})")
    idle = {scope: why for scope in pauses.all if (why := _why_it_stops_nothing(scope, context))}
    known = {scope: pause for scope, pause in pauses.all.items() if scope not in idle}
    problems += [f'the pause "{scope}" stops nothing; {why}' for scope, why in idle.items()]
    return {
        "pauses": [asdict(pause) | {"text": str(pause)} for pause in known.values()],
        "dryRun": context.settings.dry_run,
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
        "warnings": list(dict.fromkeys(text for process in processes for text in process.warnings)),
    }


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
    known = context.snapshots.ids(NODES) if kind == "node" else catalog.pause_names(kind)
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
