"""Checks that look at other nodes, and can live with a view that lags a little."""

import re
from typing import Annotated, Any

from pydantic import Field

from queueworker.errors import QueueworkerError
from queueworker.kube.objects import NODES, Obj, dig, labels_of, name_of
from queueworker.syncs.maintenance import state
from queueworker.syncs.maintenance.fields import Positive, Required
from queueworker.syncs.maintenance.plugin import Check, Step, Verdict
from queueworker.syncs.maintenance.state import label_term, state_term
from queueworker.syncs.view import View

_NUMBER = r"(?:0|[1-9][0-9]*)"
_PART = rf"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_SEMVER = re.compile(
    rf"({_NUMBER})\.({_NUMBER})\.({_NUMBER})(?:-({_PART}(?:\.{_PART})*))?(?:\+[0-9A-Za-z.-]+)?"
)
_PREFERS_OPERATIONAL = {"key": state.STATE_LABEL, "operator": "In", "values": [state.OPERATIONAL]}


def label_values(view: View, key: str) -> list[str]:
    prefix = label_term(key, "")
    return [term.removeprefix(prefix) for term in view.terms(NODES, prefix)]


def members_of(view: View, profile: str) -> set[str]:
    """The nodes whose label names a profile."""

    def find() -> set[str]:
        labels = [v for v in label_values(view, state.PROFILE_LABEL) if profile in state.named_profiles(v)]
        return {name for v in labels for name in view.ids(NODES, label_term(state.PROFILE_LABEL, v))}

    return view.once(("members", profile), find)


def precedence(version: str) -> tuple[Any, ...] | None:
    """A sort key by SemVer 2, or None for anything else."""
    if not (found := _SEMVER.fullmatch(version)):
        return None
    parts = [(0, int(p), "") if p.isdigit() else (1, 0, p) for p in found[4].split(".")] if found[4] else []
    return int(found[1]), int(found[2]), int(found[3]), not parts, parts


class NodeCount(Check):
    count: Positive

    def check(self, step: Step) -> Verdict:
        current = step.view.count(NODES)
        return Verdict(current >= self.count, {"current": current, "expected": self.count})


class ClusterSemver(Check):
    key: Required
    profile_scoped: bool = False

    def check(self, step: Step) -> Verdict:
        own = labels_of(step.node).get(self.key)
        if not (rank := precedence(own or "")):
            found = "is missing" if own is None else f'is "{own}"'
            raise QueueworkerError(f"the label {self.key} {found}; it must be a version like 1.2.3")
        profile = step.profile if self.profile_scoped else None
        highest, version = step.view.once((id(self), profile), lambda: self._highest(step.view, profile))
        return Verdict(rank < highest, {"own": own, "max": version})

    def _highest(self, view: View, profile: str | None) -> tuple[Any, str]:
        versions = [
            version
            for version in label_values(view, self.key)
            if not profile
            or members_of(view, profile).intersection(view.ids(NODES, label_term(self.key, version)))
        ]
        return max((rank, version) for version in [*versions, "0.1.0"] if (rank := precedence(version)))


class Affinity(Check):
    """Lets nodes go first that run no pod which prefers operational nodes, so that such pods move once."""

    min_operational: Annotated[int, Field(ge=0)] = 0

    def check(self, step: Step) -> Verdict:
        if step.state != state.REQUIRED:
            raise QueueworkerError(f"affinity works only in the state {state.REQUIRED}")
        view, name = step.view, name_of(step.node)
        if 0 < self.min_operational <= view.count(NODES, state_term(step.profile, state.OPERATIONAL)):
            return Verdict(True, {"reason": "enough nodes are operational"})
        if not _has_sensitive_pod(view, name):
            return Verdict(True, {"reason": "no pod here prefers operational nodes"})
        for peer in view.ids(NODES, state_term(step.profile, state.REQUIRED)):
            if peer != name and not _has_sensitive_pod(view, peer):
                return Verdict(False, {"reason": f"{peer} has no such pod, and goes first"})
        return Verdict(True, {"reason": "every waiting node has such a pod"})


def _has_sensitive_pod(view: View, node: str) -> bool:
    return any(map(_is_sensitive, view.pods_on(node)))


def _is_sensitive(pod: Obj) -> bool:
    terms = dig(pod, "spec", "affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution")
    return any(
        _PREFERS_OPERATIONAL in (dig(term, "preference", "matchExpressions") or ()) for term in terms or ()
    )
