"""Checks that look at other nodes, and can live with a view that lags a little."""

import time
from typing import Annotated

from pydantic import Field
from semver import Version

from queueworker.contract import View, label_tag
from queueworker.errors import QueueworkerError
from queueworker.kube.objects import NODES, Obj, dig, labels_of, name_of
from ..plugin import Check, Step, Verdict
from ..plugin.fields import Positive, Required
from ..record import PREFERS_OPERATIONAL, index, state

_PODS_KNOWN_FOR = 60
_LONGEST_LOOK = 1


def label_values(view: View, key: str) -> list[str]:
    prefix = label_tag(key, "")
    return [tag.removeprefix(prefix) for tag in view.tags(NODES, prefix)]


class NodeCount(Check):
    count: Positive

    def check(self, step: Step) -> Verdict:
        current = step.view.count(NODES)
        info = {"current": current, "expected": self.count}
        return Verdict(current >= self.count, info, wakes_on=(index.ANY_NODE,))


class ClusterSemver(Check):
    key: Required
    profile_scoped: bool = False

    def check(self, step: Step) -> Verdict:
        own = labels_of(step.node).get(self.key)
        if not (own and Version.is_valid(own)):
            found = "is missing" if own is None else f'is "{own}"'
            raise QueueworkerError(f"the label {self.key} {found}; it must be a version like 1.2.3")
        profile = step.profile if self.profile_scoped else None
        highest = step.view.once((id(self), profile), lambda: self._highest(step.view, profile))
        # These tags name the line that the node waits in. With its own version among them, all in it agree.
        wakes_on = (label_tag(self.key, "*"), label_tag(self.key, own), index.member(step.profile))
        return Verdict(Version.parse(own) < highest, {"own": own, "max": str(highest)}, wakes_on=wakes_on)

    def _highest(self, view: View, profile: str | None) -> Version:
        versions = label_values(view, self.key)
        if profile:
            members = set(view.ids(NODES, index.member(profile)))
            versions = [v for v in versions if members.intersection(view.ids(NODES, label_tag(self.key, v)))]
        return max(map(Version.parse, filter(Version.is_valid, [*versions, "0.1.0"])))


class Affinity(Check):
    """Lets nodes go first that run no pod which prefers operational nodes, so that such pods move once."""

    asks_a_server = True

    min_operational: Annotated[int, Field(ge=0)] = 0

    def check(self, step: Step) -> Verdict:
        if step.state != state.REQUIRED:
            raise QueueworkerError(f"affinity works only in the state {state.REQUIRED}")
        view, name = step.view, name_of(step.node)
        if 0 < self.min_operational <= view.count(NODES, index.in_state(step.profile, state.OPERATIONAL)):
            return Verdict(True, {"reason": "enough nodes are operational"})
        if not _has_sensitive_pod(view, name):
            return Verdict(True, {"reason": "no pod here prefers operational nodes"})
        return view.once((id(self), step.profile), lambda: _look_at_peers(view, step.profile))


def _look_at_peers(view: View, profile: str) -> Verdict:
    wakes_on = tuple(index.in_state(profile, name) for name in (state.REQUIRED, state.OPERATIONAL))
    deadline = time.monotonic() + _LONGEST_LOOK
    for peer in view.ids(NODES, wakes_on[0]):
        if not _has_sensitive_pod(view, peer):
            return Verdict(False, {"reason": f"{peer} has no such pod, and goes first"}, wakes_on=wakes_on)
        if time.monotonic() > deadline:
            return Verdict(False, {"reason": "the pods of the other waiting nodes are still being read"}, 1)
    return Verdict(True, {"reason": "every waiting node has such a pod"})


def _has_sensitive_pod(view: View, node: str) -> bool:
    question, recent = ["affinity", node], view.answers.recent
    return bool(recent(question, _PODS_KNOWN_FOR, lambda: any(map(_is_sensitive, view.pods_on(node)))))


def _is_sensitive(pod: Obj) -> bool:
    terms = dig(pod, "spec", "affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution")
    preferences = (dig(term, "preference", "matchExpressions") or () for term in terms or ())
    return any(PREFERS_OPERATIONAL in expressions for expressions in preferences)
