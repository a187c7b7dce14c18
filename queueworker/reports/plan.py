"""What one pass would write now. It only reads the cluster, and needs no Redis."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import asdict, replace

from queueworker.contract import UNREADABLE, Change, Key, View
from queueworker.engine.process.context import Context
from queueworker.engine.rehearsal import RehearsalReader
from queueworker.engine.store.memory import MemoryCache
from queueworker.errors import UsageError
from queueworker.kube.failures import ApiError, KubeError
from queueworker.kube.objects import NODES, Obj, Resource, digest
from queueworker.kube.patches import merged
from queueworker.logs import describe

_MOST_OUTLOOKS = 100  # Each may cost a list of pods.


def plan(context: Context) -> Obj:
    """Pauses are listed, not obeyed: the question is what happens once it runs."""
    away: dict[str, str] = {}
    cache, reader = listed(context, away), RehearsalReader(context.kube)
    view = View(cache, reader)
    changes: dict[str, Obj] = {}
    outlooks: dict[str, Callable[[], Iterable[Change]]] = {}
    problems = [
        {"key": f"{resource}/{id}", "problem": "it cannot be read; look for a malformed field in it"}
        for resource in context.catalog.sources
        for id in cache.find(resource, UNREADABLE)
    ]
    problems += [{"key": resource, "problem": problem} for resource, problem in away.items()]
    for key in sorted(set(map(Key.parse, _keys(context, cache))), key=lambda key: (bool(key.node), key)):
        sync = context.catalog.syncs[key.sync]
        try:
            decided = sync.decide(key, view)
            if (patch := decided.node_patch) and patch.admission:  # The next node must find this place taken.
                reader.claim(sync.admit(patch.target, patch.admission, view))
                cache.put(NODES, merged(patch.target, patch.body))
                view = replace(view)
        except UsageError:
            raise
        except Exception as error:
            problems.append({"key": str(key), "problem": describe(error)})
            continue
        for change in decided.changes():  # Several nodes may ask for the same object to be created.
            same = digest(change.object if change.action == "create" else [str(key), change])
            changes.setdefault(same, {"key": str(key)} | asdict(change))
        if decided.report.outlook:
            outlooks[str(key)] = decided.report.outlook
        texts = [decided.error] if decided.error else [warning.message for warning in decided.warnings]
        problems += [{"key": str(key), "problem": text} for text in texts]
    pauses = [str(pause) for pause in context.pause_switch.current().all.values()]
    planned = {(change["action"], change["object"]) for change in changes.values()}
    later = [
        {"key": key} | asdict(change)
        for key, outlook in list(outlooks.items())[:_MOST_OUTLOOKS]
        for change in outlook()
        if (change.action, change.object) not in planned
    ]
    return {
        "changes": list(changes.values()),
        "later": later,
        "laterLeftOut": list(outlooks)[_MOST_OUTLOOKS:],
        "problems": problems,
        "warnings": context.catalog.hints(cache, lambda _: False),  # It lists only what is watched.
        "pauses": pauses,
    }


def listed(
    context: Context, away: dict[str, str] | None = None, only: Collection[Resource] = ()
) -> MemoryCache:
    """What is in other clusters is listed only with `away`, which then takes each failure to do so."""
    cache = MemoryCache(context.catalog.tags)
    for resource, source in context.catalog.sources.items():
        if (only and resource not in only) or (source.cluster and away is None):
            cache.absent.add(resource)
            continue
        try:
            if source.cluster:
                context.kube_for(source).probe("/version")  # A list would hang for much longer.
            for obj in context.kube_for(source).items(resource, source.namespace, **source.query):
                cache.put(resource, context.catalog.snapshot(resource, obj))
        except KubeError as error:
            if not (isinstance(error, ApiError) and source.is_absent(error)):
                if not source.cluster or away is None:
                    raise
                away[str(resource)] = f"{source.cluster.name}: {error}"
            cache.absent.add(resource)
    return cache


def _keys(context: Context, cache: MemoryCache) -> Iterator[str]:
    for resource in context.catalog.sources:
        for id in cache.ids(resource):
            yield from context.catalog.keys(resource, None, cache.get(resource, [id])[0], cache)
