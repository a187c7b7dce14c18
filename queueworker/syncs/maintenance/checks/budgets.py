"""Checks that ration something between nodes. The writer has the last word on each."""

from collections.abc import Iterable, Iterator, Mapping
from math import inf

from pydantic import PrivateAttr

from queueworker.contract import Query, Selection, View, label_tag
from queueworker.formats.schema import Name, Namespace
from queueworker.kube.leases import held_by, seconds_left
from queueworker.kube.objects import LEASES, NODES, Obj, dig, labels_of, name_of, pick
from ..holds import Awaited, Hold
from ..plugin import Budget, Step, Usage, Verdict
from ..plugin.fields import Duration, Limit, Listed, Period, Positive, Text, limit_for
from ..record import NodeRecord, index
from .fleet import label_values
from .node import HasLabel
from .skips import how_to_skip

_NAMED = 20  # A verdict lists no more nodes than this.
_MOST_SCOPES = 50  # With more, only those in use are listed.
# A node that is unavailable itself sees more room than its group does, so it must wait in another line.
# Lines differ by their tags, and no Node has this one.
_ITSELF_OUT = "itself-unavailable"
_TOO_MANY_DOWN = "no node is admitted to maintenance while too many are NotReady (maintenance.maxNotReady)"


class MaxMaintenance(Budget):
    max: Limit
    profile: Text = ""
    group_by: Listed[Text] = ()
    group_label: Text = ""
    skip_after: Duration = 0
    count_unavailable: bool = False

    @property
    def group_keys(self) -> list[str]:
        return [key for key in (*self.group_by, self.group_label) if key]

    @property
    def scope(self) -> tuple[str, str]:
        """Give the index tag of its profile's nodes, and the words for them."""
        return index.member(self.profile), f"profile {self.profile}"

    def group_of(self, node: Obj) -> dict[str, str]:
        """A label with an empty value, such as a role, makes a group only with `countUnavailable`."""
        found = pick(labels_of(node), *self.group_keys)
        return {key: value for key, value in found.items() if value or self.count_unavailable}

    def check(self, step: Step) -> Verdict:
        group = self.group_of(step.node)
        # An unavailable node does not count against itself, so its verdict is not that of its group.
        own = name_of(step.node) if self.count_unavailable and not index.is_available(step.node) else None
        return step.view.once((id(self), own, *group.items()), lambda: self._judge(step.view, group, own))

    def usage(self, view: View, members: Mapping[str, list[Obj]]) -> Iterator[Usage]:
        keys = self.group_keys
        unlike = {tuple(map(labels_of(node).get, keys)): node for nodes in members.values() for node in nodes}
        groups = {tuple(self.group_of(node).items()) for node in unlike.values()}
        if idle := len(groups) > _MOST_SCOPES:
            in_use = {tuple(self.group_of(node).items()) for node in view.find(NODES, index.HOLDER)}
            yield Usage(f"has {len(groups - in_use)} more scopes with no node in maintenance", False)
        for group in sorted(groups & in_use if idle else groups or {()}):
            verdict = self._judge(view, dict(group), None, named=None)
            info, down = verdict.info, verdict.info.get("unavailable", [])
            text = f"{info['maintained'] + len(down)} of {info['max']} ({info['scope']})"
            text += f", {len(down)} of them unavailable" if down else ""
            yield Usage(text, not verdict.passed, info["holders"] + down)

    def _judge(
        self, view: View, group: dict[str, str], own: str | None, named: int | None = _NAMED
    ) -> Verdict:
        tags, scope = [label_tag(*pair) for pair in group.items()], [f"{k}={v}" for k, v in group.items()]
        if self.profile:
            tags, scope = [self.scope[0], *tags], [self.scope[1], *scope]
        wakes_on = _narrowed(index.HOLDER, tags)
        holding = Query(wakes_on, besides=frozenset([own] if own else []), named=named)
        counts_for = self._counts_for(view, holding) if self.skip_after else {}
        skipped = {name for name, seconds in counts_for.items() if seconds <= 0}
        counted = holding._replace(besides=holding.besides | skipped)
        if not self.count_unavailable:
            holders, down = view.select(NODES, counted), Selection(0, [])
        else:
            unavailable = holding._replace(having=_narrowed(index.UNAVAILABLE, tags), lacking=index.HOLDER)
            if skipped:  # A holder that `skipAfter` has let go still counts if it is unavailable.
                counting = counts_for.keys() - skipped
                unavailable = unavailable._replace(lacking=None, besides=holding.besides | counting)
            holders, down = view.once((counted, unavailable), lambda: _both(view, counted, unavailable))
            wakes_on += (*unavailable.having, *([_ITSELF_OUT] if own else []))
        size = 0
        if self.max.endswith("%"):
            size = _size_of(view, tags)
            wakes_on += tuple(tags or [index.ANY_NODE])
        limit = limit_for(self.max, size)
        info: Obj = {"scope": ", ".join(scope) or "all nodes", "maintained": holders.size, "max": limit}
        info |= {"holders": holders.ids} | ({"unavailable": down.ids} if down.size else {})
        if named and max(holders.size, down.size) > named:
            info["listed"] = f"only the first {named}; the Nodes page has all"
        soonest = min((seconds for seconds in counts_for.values() if 0 < seconds < inf), default=None)
        halt = f"nodes that are NotReady, cordoned or being removed use up the budget of {info['scope']}"
        alarm = _alarm("unavailable", halt) if down.size >= limit else None
        room = limit - holders.size - down.size
        return Verdict(room > 0, info, soonest, wakes_on, alarm, room=room)

    def _counts_for(self, view: View, holding: Query) -> dict[str, float]:
        """Say for how many more seconds each holder counts. Only `skipAfter` needs to read them all."""
        names = view.select(NODES, holding._replace(named=None)).ids
        nodes = view.get_all(NODES, names)
        return {name: self._seconds_left(node, view) for name, node in zip(names, nodes, strict=True)}

    def _seconds_left(self, node: Obj | None, view: View) -> float:
        record = NodeRecord.read(node) if node else None
        if not record or record.state_damage:  # A corrupt annotation must not free its node's place.
            return inf
        known = record.entries
        entries = [known[self.profile]] if self.profile in known else known.values()
        return max((self.skip_after - (view.now - e.since).total_seconds() for e in entries), default=0)


def _narrowed(tag: str, scopes: list[str]) -> tuple[str, ...]:
    return tuple(index.within(tag, scope) for scope in scopes) or (tag,)


def _both(view: View, holding: Query, unavailable: Query) -> tuple[Selection, Selection]:
    """The unavailable are read twice, or a node that changes sides between two reads would be in neither."""
    before, holders, after = (view.cache.select(NODES, each) for each in (unavailable, holding, unavailable))
    return holders, max(before, after)


def _size_of(view: View, tags: list[str]) -> int:
    """Count the nodes with all these tags. Tags that every node has are left out, since one tag is cheap."""
    if len(tags) > 1:
        tags = [tag for tag in tags if view.count(NODES, tag) < view.count(NODES)]
    return view.select(NODES, Query(tuple(tags))).size if len(tags) > 1 else view.count(NODES, *tags)


class AnyLabel(HasLabel, Budget):
    # Where the file uses it as a lock: the index tags of nodes that own it even without the label.
    _owners: tuple[str, ...] = PrivateAttr(())

    def lock(self, owners: Iterable[str]) -> None:
        self._owners = tuple(sorted(owners))

    def check(self, step: Step) -> Verdict:
        return step.view.once(id(self), lambda: self._judge(step.view))

    def usage(self, view: View, members: Mapping[str, list[Obj]]) -> Iterator[Usage]:
        values = [self.value] if self.value else label_values(view, self.key)
        tags = [*self._owners, *(label_tag(self.key, value) for value in values)]
        holders = sorted({name for tag in tags for name in view.ids(NODES, tag)})
        yield Usage(f"{'is held' if holders else 'is free'} (label {self.key})", bool(holders), holders)

    def _judge(self, view: View) -> Verdict:
        # The owners are read first, so that a node which sets the label meanwhile is still seen.
        holders = {name for tag in self._owners for name in view.ids(NODES, tag)}
        for value in [self.value] if self.value else label_values(view, self.key):
            if not holders:
                holders = set(view.ids(NODES, label_tag(self.key, value))) - set(
                    view.ids(NODES, index.SKIPPED)
                )
        info = {"key": self.key, "holders": sorted(holders)[:_NAMED]}
        return Verdict(
            bool(holders),
            info,
            wakes_on=(label_tag(self.key, self.value or "*"), index.SKIPPED, *self._owners),
        )


class Stagger(Budget):
    asks_a_server = True

    duration: Period
    lease_name: Name
    lease_namespace: Namespace
    parallel: Positive = 1

    def check(self, step: Step) -> Verdict:
        waits, holders = [], []
        for slot, lease in enumerate(self.leases(step.view)):
            if (left := seconds_left(lease, step.now)) < 0:
                claim = held_by(lease, name_of(step.node), self.duration, step.now)
                earlier = dig(lease, "spec", "leaseTransitions")
                claim["spec"]["leaseTransitions"] = 0 if earlier is None else earlier + 1
                return Verdict(True, {"slot": slot}, claim=claim)
            waits.append(left)
            holders.append(lease["spec"].get("holderIdentity"))
        info = {"availableInSec": [round(wait, 1) for wait in waits], "holders": holders}
        return Verdict(False, info, min(waits))

    def usage(self, view: View, members: Mapping[str, list[Obj]]) -> Iterator[Usage]:
        held = [lease["spec"] for lease in self.leases(view) if seconds_left(lease, view.now) >= 0]
        text = f"{len(held)} of {self.parallel} (Lease {self.lease_name})"
        yield Usage(text, len(held) == self.parallel, [str(spec.get("holderIdentity")) for spec in held])

    def leases(self, view: View) -> Iterator[Obj]:
        """One that does not exist yet has only its name."""
        for slot in range(self.parallel):
            metadata = {"namespace": self.lease_namespace, "name": f"{self.lease_name}-{slot}"}
            yield view.live(LEASES, "/".join(metadata.values())) or {"metadata": metadata}


class HealthyFleet(Budget):
    """The setting `maintenance.maxNotReady`, as a check on every entry into maintenance."""

    percent: float

    def check(self, step: Step) -> Verdict:
        return self._judge(step.view)

    def usage(self, view: View, members: Mapping[str, list[Obj]]) -> Iterator[Usage]:
        verdict = self._judge(view)
        text = "{notReady} NotReady of {outsideMaintenance} outside maintenance, at most {max}"
        yield Usage(text.format(**verdict.info), not verdict.passed, view.ids(NODES, index.NOT_READY))

    def _judge(self, view: View) -> Verdict:
        unready = view.count(NODES, index.NOT_READY)
        outside = view.count(NODES) - view.count(NODES, index.HOLDER)
        info = {"notReady": unready, "outsideMaintenance": outside, "max": f"{self.percent:g}%"}
        is_healthy, alarm = unready * 100 <= outside * self.percent, _alarm("maxNotReady", _TOO_MANY_DOWN)
        return Verdict(is_healthy, info, None, (index.NOT_READY, index.HOLDER, index.ANY_NODE), alarm)


def _alarm(stall: str, cause: str) -> Hold:
    return Hold(
        stall, cause, Awaited.TURN, f"see `kubectl get nodes`, and mend each or {how_to_skip('NODE')}", stall
    )
