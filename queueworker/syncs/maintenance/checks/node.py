"""Checks of the node itself."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import BeforeValidator

from queueworker.kube.objects import annotations_of, condition_of, dig, labels_of
from queueworker.syncs.maintenance.fields import Required, Text
from queueworker.syncs.maintenance.plugin import Check, Step, Verdict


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
    status: Annotated[
        Required, BeforeValidator(lambda v: str(v) if isinstance(v, bool) else v)
    ]  # unquoted True

    def check(self, step: Step) -> Verdict:
        current = dig(condition_of(step.node, self.type), "status")
        return Verdict(current == self.status, {"current": current, "expected": self.status})
