"""Checks of the node itself."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import BeforeValidator, Field

from queueworker.contract import View
from queueworker.kube.objects import PODS, annotations_of, condition_of, dig, id_of, labels_of, name_of
from queueworker.kube.scheduling import taints_of
from ..plugin import Check, Step, Verdict
from ..plugin.fields import Effect, LabelKey, Required, Selectors, Text

_PODS_KNOWN_FOR = 3
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


class HasLabel(Check):
    key: Required
    value: Text = ""

    def check(self, step: Step) -> Verdict:
        return self.look_in(labels_of(step.node))

    def look_in(self, values: Mapping[str, str]) -> Verdict:
        current = values.get(self.key)
        info = {"key": self.key, "current": current, "expected": self.value or "any value"}
        return Verdict(current is not None and self.value in ("", current), info)


class HasAnnotation(HasLabel):
    def check(self, step: Step) -> Verdict:
        return self.look_in(annotations_of(step.node))


class Condition(Check):
    type: Required
    # YAML reads an unquoted True as a boolean.
    status: Annotated[Required, BeforeValidator(lambda v: str(v) if isinstance(v, bool) else v)]

    def check(self, step: Step) -> Verdict:
        current = dig(condition_of(step.node, self.type), "status")
        return Verdict(current == self.status, {"current": current, "expected": self.status})


class HasTaint(Check):
    key: LabelKey
    effect: Effect | None = None

    def check(self, step: Step) -> Verdict:
        effects = [taint["effect"] for taint in taints_of(step.node) if taint["key"] == self.key]
        has_it = any(self.effect in (None, each) for each in effects)
        return Verdict(has_it, {"key": self.key, "effects": effects})


class NoPods(Check):
    """Pods are not watched. One list by label serves all nodes, and a node that it holds up asks again."""

    asks_a_server = True

    selector: Annotated[Selectors, Field(min_length=1)]

    def check(self, step: Step) -> Verdict:
        found = (_pods_by_node(step.view, each.text).get(name_of(step.node), ()) for each in self.selector)
        pods = sorted({id for ids in found for id in ids})
        return Verdict(not pods, {"pods": pods[:20]}, _PODS_KNOWN_FOR if pods else None)


def _pods_by_node(view: View, selector: str) -> dict[str, list[str]]:
    def ask() -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for pod in view.reader.items(PODS, labelSelector=selector, fieldSelector=_UNFINISHED, limit=1000):
            found.setdefault(pod["spec"].get("nodeName", ""), []).append(id_of(pod))
        return found

    answer: dict[str, list[str]] = view.answers.recent(["pods", selector], _PODS_KNOWN_FOR, ask)
    return answer
