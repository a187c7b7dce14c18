"""The whole fleet at a glance."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from operator import itemgetter

from redis import RedisError

from queueworker.contract import Key, Sync, View
from queueworker.contract.reporting import Look
from queueworker.engine.process.context import Context
from queueworker.engine.queue.state import QueueState
from queueworker.errors import QueueworkerError
from queueworker.formats.selectors import Selector
from queueworker.formats.words import Line
from queueworker.kube.objects import NODES, Obj, is_ready, labels_of, name_of
from queueworker.reports.plan import listed

_CURRENT_FOR = 5


def nodes(context: Context, view: View, queues: Iterable[QueueState], wanted: str = "") -> list[Obj]:
    """`wanted` is a label selector. A single word also matches part of a name, or a label's value."""
    try:
        selector = Selector(wanted) if wanted else None
    except ValueError:
        if not re.fullmatch(r"[-\w.]+", wanted):
            raise
        selector = None
    marks, known = defaultdict(list), looks(context)
    for reporter in context.catalog.fleet_reporters:
        for mark, names in reporter.marks(view).items():
            for name in names:
                marks[name].append(mark)
    failing = {Key.parse(key).node for queue in queues for key in queue.failing}
    paused = {scope.removeprefix("node.") for scope in view.pauses.all if scope.startswith("node.")}
    rows = []
    for node in view.all(NODES):
        name, labels = name_of(node), labels_of(node)
        if wanted in name or wanted in labels.values() or (selector and selector.matches(labels)):
            own = marks[name] or ["unmanaged"]
            if name in paused:
                own.append("paused")
            if not is_ready(node):
                is_expected = known[own[-1]] in ("busy", "taken") or "skipped" in own
                own += () if is_expected else ["NotReady"]
            if name in failing:
                own.append("failing")
            rows.append({"name": name, "labels": labels, "marks": own})
    return sorted(rows, key=itemgetter("name"))


def looks(context: Context) -> dict[str, Look]:
    theirs = {mark: look for each in context.catalog.fleet_reporters for mark, look in each.looks.items()}
    ours: dict[str, Look] = {
        "unmanaged": "idle",
        "paused": "held",
        "NotReady": "trouble",
        "failing": "trouble",
    }
    return theirs | ours


def overviews(context: Context, view: View) -> list[list[Line]]:
    """Give the syncs' parts of the Nodes page, each beginning with its title."""
    parts: list[list[Line]] = []
    for reporter in (each for each in context.catalog.fleet_reporters if each.sync.enabled):
        try:
            lines = list(reporter.overview(view))
        except QueueworkerError as error:
            lines = [Line(0, reporter.sync.name, "title"), Line(0, str(error), "bad")]
        for line in lines:
            if line.tone == "title":
                parts.append([])
            parts[-1].append(line)
    return parts


def current_view(context: Context, syncs: Iterable[Sync]) -> View:
    """Use the snapshots if a watcher keeps them current. Otherwise list what the syncs read."""
    sources = [source for sync in syncs for source in sync.sources if not source.cluster]
    needed = {NODES, *(source.resource for source in sources)}
    with suppress(RedisError):
        age = None if context.without_redis else context.snapshots.age()
        if (
            age is not None
            and age <= _CURRENT_FOR
            and context.snapshots.epochs().keys() >= set(map(str, needed))
        ):
            return context.view()
    view = View(listed(context, only=needed), context.kube, pauses=context.pause_switch.current())
    return view if context.without_redis else replace(view, last_notes=context.view().last_notes)
