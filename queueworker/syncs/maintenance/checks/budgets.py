"""Checks that ration something between nodes. The writer has the last word on each."""

import re
from datetime import datetime
from typing import Annotated

from pydantic import PlainValidator

from queueworker.formats.times import timestamp
from queueworker.kube.leases import seconds_left
from queueworker.kube.objects import LEASES, NODES, Obj, dig, labels_of, name_of
from queueworker.settings import Name, Namespace
from queueworker.syncs.intents import LeaseClaim
from queueworker.syncs.maintenance import state
from queueworker.syncs.maintenance.checks.fleet import label_values, members_of
from queueworker.syncs.maintenance.checks.node import HasLabel
from queueworker.syncs.maintenance.fields import Duration, Listed, Period, Positive, Text, as_text
from queueworker.syncs.maintenance.plugin import Check, Step, Verdict
from queueworker.syncs.maintenance.state import label_term
from queueworker.syncs.view import View

IN_MAINTENANCE = label_term(state.STATE_LABEL, state.IN_MAINTENANCE)
NOT_READY = "not-ready"  # and not in maintenance
_NAMED = 20  # holders listed in a verdict


def _count_or_share(value: object) -> str:
    text = as_text(value).replace(" %", "%")
    if not re.fullmatch(r"[1-9][0-9]{0,8}|([1-9][0-9]?|100)%", text):
        raise ValueError(f'"{text}" is not a limit: write a number above 0, or a share from 1% to 100%')
    return text


class MaxMaintenance(Check):
    is_budget = True

    max: Annotated[str, PlainValidator(_count_or_share)]
    profile: Text = ""
    group_by: Listed[Text] = ()
    group_label: Text = ""
    skip_after: Duration = 0

    def check(self, step: Step) -> Verdict:
        labels = labels_of(step.node)
        group = {key: labels[key] for key in (*self.group_by, self.group_label) if labels.get(key)}
        return step.view.once((id(self), *group.items()), lambda: self._judge(step.view, group))

    def _judge(self, view: View, group: dict[str, str]) -> Verdict:
        holders: dict[str, float] = {}  # name -> seconds until it no longer counts
        for node in view.find(NODES, IN_MAINTENANCE):
            if self._in_scope(node, group) and (left := self._counts_for(node, view.now)) > 0:
                holders[name_of(node)] = left
        terms = [label_term(*pair) for pair in group.items()]
        limit = self._limit(view, terms)
        scope = [f"profile {self.profile}"] * bool(self.profile) + [f"{k}={v}" for k, v in group.items()]
        info = {"scope": ", ".join(scope) or "all nodes", "maintained": len(holders), "max": limit}
        soonest = min(holders.values(), default=float("inf"))
        return Verdict(
            len(holders) < limit,
            info | {"holders": sorted(holders)[:_NAMED]},
            changes_in=None if soonest == float("inf") else soonest,
            holders=(IN_MAINTENANCE, *terms),
        )

    def _in_scope(self, node: Obj, group: dict[str, str]) -> bool:
        labels = labels_of(node)
        in_profile = not self.profile or self.profile in state.named_profiles(labels.get(state.PROFILE_LABEL))
        return in_profile and (group | {state.STATE_LABEL: state.IN_MAINTENANCE}).items() <= labels.items()

    def _counts_for(self, node: Obj, now: datetime) -> float:
        known = state.readable_state(node) if self.skip_after else None
        if known is None:  # a corrupt annotation stops its own node, and must not free its place
            return float("inf")
        entries = (
            [known.profiles[self.profile]] if self.profile in known.profiles else known.profiles.values()
        )
        return max((self.skip_after - (now - entry.since).total_seconds() for entry in entries), default=0)

    def _limit(self, view: View, group_terms: list[str]) -> int:
        if not self.max.endswith("%"):
            return int(self.max)
        scopes = [set(view.ids(NODES, term)) for term in group_terms]
        scopes += [members_of(view, self.profile)] if self.profile else []
        size = len(set.intersection(*scopes)) if scopes else view.count(NODES)
        return max(size * int(self.max[:-1]) // 100, 1)


class AnyLabel(HasLabel):
    is_budget = True

    def check(self, step: Step) -> Verdict:
        return step.view.once(id(self), lambda: self._judge(step.view))

    def _judge(self, view: View) -> Verdict:
        values = [self.value] if self.value else label_values(view, self.key)
        nodes = (node for value in values for node in view.find(NODES, label_term(self.key, value)))
        holder = next((name_of(node) for node in nodes if self.look_in(labels_of(node)).passed), None)
        info = {"key": self.key, "holders": [holder] if holder else []}
        return Verdict(bool(holder), info, holders=(label_term(self.key, self.value or "*"),))


class Stagger(Check):
    is_budget = True

    duration: Period
    lease_name: Name
    lease_namespace: Namespace
    parallel: Positive = 1

    def check(self, step: Step) -> Verdict:
        waits, holders = [], []
        for slot in range(self.parallel):
            metadata = {"namespace": self.lease_namespace, "name": f"{self.lease_name}-{slot}"}
            lease = step.view.live(LEASES, "/".join(metadata.values()))
            if (left := seconds_left(lease, step.now)) < 0:
                return Verdict(True, {"slot": slot}, claim=self._claim(lease or {"metadata": metadata}, step))
            waits.append(left)
            holders.append(dig(lease, "spec", "holderIdentity"))
        return Verdict(
            False, {"availableInSec": [round(w, 1) for w in waits], "holders": holders}, min(waits)
        )

    def _claim(self, lease: Obj, step: Step) -> LeaseClaim:
        now, transitions = timestamp(step.now, "microseconds"), dig(lease, "spec", "leaseTransitions")
        spec = {
            "holderIdentity": name_of(step.node),
            "acquireTime": now,
            "renewTime": now,
            "leaseDurationSeconds": max(int(self.duration), 1),
            "leaseTransitions": 0 if transitions is None else transitions + 1,
        }
        return LeaseClaim(lease | {"spec": spec})


class HealthyFleet(Check):
    """The setting `maintenance.maxNotReady`, as a check on every entry into maintenance."""

    is_budget = True

    percent: float

    def check(self, step: Step) -> Verdict:
        view = step.view
        unready, outside = view.count(NODES, NOT_READY), view.count(NODES) - view.count(NODES, IN_MAINTENANCE)
        info = {"notReady": unready, "outsideMaintenance": outside, "max": f"{self.percent:g}%"}
        return Verdict(unready * 100 <= outside * self.percent, info, holders=(NOT_READY,))
