"""The built-in triggers."""

from typing import Annotated, ClassVar, Final, Literal, Self

from pydantic import Field, field_validator, model_validator

from queueworker.kube.scheduling import taints_of
from .plugin import Plugin, Step, Trigger
from .plugin.fields import (
    Duration,
    Effect,
    LabelKey,
    LabelValue,
    Listed,
    Period,
    Seconds,
    Selectors,
    Text,
    label_value,
)
from .record import is_written_by_us

_STANDARD_FINALIZERS = ("kubernetes", "orphan", "foregroundDeletion")
_ANNOTATION_BYTES = 256 << 10

_PROTECTED: Final = ("unmanaged", "doNotDisrupt")


class _Alter(Trigger):
    key: LabelKey
    remove: bool = False

    @model_validator(mode="after")
    def _can_be_stored(self) -> Self:
        """The API server would refuse the whole patch, and with it the progress of every profile."""
        if not self.remove:
            self._check_addition()
        return self

    def _check_addition(self) -> None:
        if (prefix := self.key.rpartition("/")[0]) != prefix.lower():
            remedy = f"write {prefix.lower()} in lower case"
            raise ValueError(f'the API server refuses the key "{self.key}": {remedy}')


class AlterAnnotation(_Alter):
    section: ClassVar[str] = "annotations"

    value: Text = ""

    def _check_addition(self) -> None:
        """Only an annotation's prefix may have capitals."""
        if len((self.key + self.value).encode()) > _ANNOTATION_BYTES:
            raise ValueError("the value is too long: a Node's annotations may take 256 KiB together")

    def warnings(self) -> list[str]:
        return [f"{self.key} is written by the sync, which wins"] if is_written_by_us(self.key) else []

    def run(self, step: Step) -> None:
        values = step.node["metadata"][self.section]
        if self.remove:
            values.pop(self.key, None)
        else:
            values[self.key] = self.value


class AlterLabel(AlterAnnotation):
    section = "labels"

    def _check_addition(self) -> None:
        _Alter._check_addition(self)
        label_value(self.value)


class AlterFinalizer(_Alter):
    def _check_addition(self) -> None:
        super()._check_addition()
        if "/" not in self.key and self.key not in _STANDARD_FINALIZERS:
            raise ValueError(f"a finalizer needs a domain: write it like example.com/{self.key}")

    def run(self, step: Step) -> None:
        finalizers = step.node["metadata"]["finalizers"]
        if self.remove:
            finalizers[:] = [finalizer for finalizer in finalizers if finalizer != self.key]
        elif self.key not in finalizers:
            finalizers.append(self.key)


class AlterTaint(_Alter):
    value: LabelValue = ""
    effect: Effect | None = None

    def run(self, step: Step) -> None:
        """As with kubectl, a key and an effect name one taint, and a key alone removes all that have it."""
        taints = taints_of(step.node)
        effect = self.effect or (None if self.remove else "NoSchedule")
        same = [taint for taint in taints if taint["key"] == self.key and effect in (None, taint["effect"])]
        if self.remove or [taint.get("value", "") for taint in same] != [self.value]:
            ours = {"key": self.key, "effect": effect} | ({"value": self.value} if self.value else {})
            others = [taint for taint in taints if taint not in same]
            step.node["spec"]["taints"] = others if self.remove else [*others, ours]


class DrainOptions(Plugin):
    force_eviction: bool = False
    eviction_timeout: Duration = 600
    skip_pods: Selectors = ()
    wait_for_pods: Selectors = ()
    protect: Listed[Literal["emptyDir", "unmanaged", "doNotDisrupt"]] = _PROTECTED
    grace_period: Seconds | None = None
    wait_for_volumes: bool = False

    @field_validator("protect", mode="before")
    @classmethod
    def _blank_is_unset(cls, value: object) -> object:
        """A variable that is not set must not turn protection off."""
        return _PROTECTED if isinstance(value, str) and not value.strip(" ,") else value

    @property
    def protected(self) -> set[str]:
        """Whoever names a kind wants more protection, and not less. Only an empty list turns it off."""
        return {*self.protect, *_PROTECTED} if self.protect else set()


class Eviction(DrainOptions):
    """A cordon, an uncordon or a drain. machine/chains.py runs it, and work/drains.py carries a drain on."""

    action: Literal["cordon", "uncordon", "drain"]
    deletion_timeout: Seconds = 600  # It has no effect. sapcc/maintenance-controller ignores it too.

    def warnings(self) -> list[str]:
        options = (
            self.skip_pods,
            self.wait_for_pods,
            "protect" in self.model_fields_set,
            self.grace_period,
            self.wait_for_volumes,
        )
        is_odd = any(options) and self.action != "drain"
        return [f"only a drain has these options, and this is {self.action}"] if is_odd else []


class RunOnNode(Plugin):
    """An action for the node's agent. work/orders.py orders it and waits for it."""

    action: Annotated[LabelValue, Field(min_length=1)]
    timeout: Period = 1800
    settle: Duration = 60  # After any action but a reboot, the node must stay Ready for this long.


AnyTrigger = Trigger | Eviction | RunOnNode
