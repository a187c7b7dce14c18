"""Visits on the dashboard's timeline: the history, the nodes that are out, and the forecast."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, tzinfo

from queueworker.contract import View, moment, scope_of
from queueworker.contract.records import by_id
from queueworker.contract.timeline import Band, Bar, Control, Stage, TimelineReporter
from queueworker.engine.process.context import Context
from queueworker.errors import UsageError
from queueworker.formats.words import Line
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import NODES, Obj
from .. import by_hand, exceptions, forecast
from ..file.config import Config
from ..policy.spec import Spec
from ..record import OPERATIONAL, REQUIRED, history, index, state_label_tag, visits_on
from ..settings import PAUSE_KIND
from ..sync import MaintenanceSync
from . import bands, members, visits
from .summary import summaries

_LARGE_FIELDS = ("pods", "before", "after")
_STAGES: dict[str, Stage] = {
    **dict.fromkeys(("entering", "draining"), "drain"),
    **dict.fromkeys(("ordering", "acting", "acted"), "work"),
    **dict.fromkeys(("verifying", "recovering"), "check"),
    **dict.fromkeys(("staying", "stranded"), "held"),
    "failed": "failed",
}
_CONTROLS = (
    Control(
        "retry",
        "Its failed action is ordered again, or it may be rebooted or upgraded again in its turn.",
        lambda context, target, reason, _: by_hand.retry(context, target.node, reason),
    ),
    Control(
        "skip",
        "You take it over. It gets no visit, holds no wave, halt or budget, and stays cordoned if it is.",
        lambda context, target, reason, seconds: exceptions.skip(context, target.node, reason, seconds),
        lasts="3d",
    ),
    Control(
        "expedite",
        "Those that are due go now, past windows, freezes and waves. Budgets, guards and pauses hold.",
        lambda context, target, reason, seconds: exceptions.expedite(
            context, [target.node], target.selector or None, reason, seconds
        ),
        lasts="4h",
        takes_a_selector=True,
    ),
)


class Nights(TimelineReporter):
    sync: MaintenanceSync
    stages = _STAGES
    controls = _CONTROLS

    def prepare(self, context: Context) -> None:
        forecast.latest(self.sync).renew(context)

    def zone(self, view: View) -> tzinfo:
        config = self._config(view)
        zones = (forecast.zone_of(name, config) for name in (*config.policies, *config.profiles))
        return next((zone for zone in zones if str(zone) != "UTC"), UTC)

    def bars(self, context: Context, view: View, start: float, end: float) -> tuple[list[Bar], list[str]]:
        since, until, now = _moment(start), _moment(end), view.now.timestamp()
        out = [
            history.row_of(n, v) for n in view.find(NODES, index.HOLDER) for v in visits_on(n) if not v.left
        ]
        try:
            stored = context.library.read(history.BOOK, since, until=until, without=_LARGE_FIELDS)
            rows, notes = stored.rows, stored.problems + visits.cut_short(context, stored.reach, since)
        except KubeError as error:
            rows, notes = [], [f"the history cannot be read: {error}"]
        joined = by_id([*rows, *out])
        # The watcher may not have recorded the end of a visit yet.
        unended = {row["node"] for row in joined.values() if "ended" not in row}
        on_nodes = by_id(
            history.row_of(n, v) for n in view.get_all(NODES, unended) if n for v in visits_on(n)
        )
        latest = (on_nodes[id] for id in joined.keys() & on_nodes.keys())
        found = [
            _bar(row, now if row["id"] in on_nodes else None)
            for row in by_id([*joined.values(), *latest]).values()
        ]
        found += self._foreseen(view) if end > now else ()
        return [bar for bar in found if bar.end >= start and bar.start <= end], notes

    def _foreseen(self, view: View) -> list[Bar]:
        """The forecast is a little older than the page, so some of its visits have begun, or ended."""
        if not (found := forecast.latest(self.sync).found):
            return []
        over = (
            set()
            if forecast.latest(self.sync).is_a_dry_run
            else set(view.ids(NODES, state_label_tag(OPERATIONAL)))
        )
        coming, now = [], view.now.timestamp()
        for visit in (visit for visit in found["visits"] if visit["node"] not in over):
            start, is_request = max(_seconds(visit["start"]), now), visit["wave"] == "request"
            end, outcome = (
                (_seconds(visit["end"]), "forecast") if visit["end"] else (start + 3600, "until released")
            )
            coming.append(
                Bar(visit["node"], start, max(end, start), "future", outcome, is_request=is_request)
            )
        return coming

    def lanes(self, view: View) -> dict[str, list[str]]:
        return {
            f"{summary.profile}: {wave}".removesuffix(": "): names
            for summary in summaries(self._config(view), view)
            for wave, names in summary.waves().items()
        }

    def bands(self, view: View, start: float, end: float) -> Iterator[Band]:
        return bands.between(self._config(view), _time(start), _time(end))

    def scopes(self, view: View) -> dict[str, list[str]]:
        fleet = members.by_profile(view, config := self._config(view))
        names = (name for name in config.profiles if name in config.policies or config.is_visit(name))
        return {scope_of(PAUSE_KIND, name): [each.name for each in fleet.get(name, ())] for name in names}

    def plans(self, view: View, *, in_full: bool) -> Iterator[Line]:
        if not (found := forecast.latest(self.sync).found):
            is_due = view.count(NODES, state_label_tag(REQUIRED)) or view.count(NODES, index.HOLDER)
            is_due = is_due or forecast.latest(self.sync).is_a_dry_run
            yield Line(0, "The forecast is being made." if is_due else "No node is due.")
            return
        config = self._config(view)
        for profile in found["profiles"]:
            yield Line(0, f"{'Policy' if profile['isPolicy'] else 'Profile'} {profile['profile']}", "title")
            yield from forecast.in_brief(found, profile)
            if in_full and (policy := config.policies.get(profile["profile"])):
                yield from (Line(0, text) for text in _rules(policy.spec))
        if in_full:
            yield Line(0, f"The forecast of {found['at']} assumes that", "title")
            yield from (Line(0, text) for text in found["assumed"])

    def table(self, context: Context, view: View, start: float, end: float) -> list[Sequence[object]]:
        found, _ = visits.read(context, view, _moment(start), view.all(NODES), until=_moment(end))
        return [visits.HEADER, *(list(visits.columns(visit).values()) for visit in found)]

    def _config(self, view: View) -> Config:
        """The history must open while the file is broken."""
        try:
            return self.sync.config(view)
        except UsageError:
            return self.sync.config(view, file=self.sync.file_for_a_report(view)[0])


def _rules(spec: Spec) -> Iterator[str]:
    work = [f"{name} {version}" for name, version in spec.versions.items()]
    work += [f"the kubelet config {spec.kubelet_config}"] * bool(spec.kubelet_config)
    yield f"Work: {', '.join(work + ['a reboot where it is required'] * (spec.reboot != 'never')) or 'none'}"
    budgets = (f"{each.max} for each {each.per}" if each.per else each.max for each in spec.budgets)
    slowly = ", beginning with one" * spec.slow_start
    yield f"Nodes: {spec.nodes.text if spec.nodes else 'all'}"
    yield f"At once: at most {' and '.join(budgets)}{slowly}"


def _bar(row: Obj, now: float | None) -> Bar:
    """`now` is given if its Node still tells of it."""
    start, stages = _seconds(row["time"]), row.get("phases", {})
    if "ended" not in row and now is None:
        row = row | history.ending_without_a_node(row)
    end = _seconds(row["until"]) if "until" in row else now or start + max(stages.values(), default=0)
    ended = row.get("ended", visits.GOING_ON)
    trouble = visits.trouble_with({"actions": (), **row, "ended": ended}) or ""
    return Bar(
        row["node"],
        start,
        end,
        "past" if "ended" in row else "present",
        ended,
        trouble,
        stages,
        "askedBy" in row,
    )


def _seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _moment(seconds: float) -> str:
    return moment(_time(seconds))
