"""A MaintenancePolicy as its owner wrote it. helm/crds/maintenancepolicy.yaml describes each field."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, time
from functools import cached_property
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    BeforeValidator,
    Field,
    PlainValidator,
    StrictBool,
    ValidationError,
    field_validator,
    model_validator,
)

from queueworker.agent.node_agents import KUBELET_CONFIG, VERSION
from queueworker.formats.schema import Section, problems, shaped, unknown_keys
from queueworker.formats.selectors import DNS_LABEL, DNS_SUBDOMAIN
from queueworker.formats.yamlfile import Location
from queueworker.kube.objects import Obj, Resource, digest, labels_of, pick
from ..languages import calendar
from ..languages.expressions import Expression
from ..plugin.fields import (
    Clock,
    Duration,
    LabelKey,
    LabelValue,
    Limit,
    OneSelector,
    Period,
    Required,
    Zone,
    as_text,
)
from ..record import NodeRecord
from ..triggers import DrainOptions

POLICIES = Resource("queueworker.dev/v1alpha1", "maintenancepolicies")
KIND = "MaintenancePolicy"


def _date(value: object) -> date:
    try:
        return date.fromisoformat(as_text(value))
    except ValueError:
        raise ValueError(f'"{value}" is not a date: write it like 2026-12-24') from None


def _text_only(value: object) -> str:
    """The API server would refuse a number or a list here."""
    if not isinstance(value, str):
        raise ValueError('expected text, like Mon-Thu or "22:00"')
    return value


def _quoted(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("put the version in quotes, or it is read as a number")
    return value


_Version = Annotated[
    str, shaped(VERSION, "a version: use letters, digits and . _ + ~ : -"), BeforeValidator(_quoted)
]
_Date = Annotated[date, PlainValidator(_date)]
_Clock = Annotated[Clock, BeforeValidator(_text_only)]


class Window(Section):
    days: Annotated[
        frozenset[calendar.Weekday] | None,
        PlainValidator(lambda text: calendar.days_of_the_week(_text_only(text))),
    ] = None
    start: _Clock = time()
    end: _Clock = time.max

    @model_validator(mode="after")
    def _opens(self) -> Self:
        if self.start == self.end:
            raise ValueError("start equals end, so it never opens; leave both out for the whole day")
        return self


class Freeze(Section):
    first: _Date = Field(alias="from")
    to: _Date | None = None
    reason: str = ""

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if self.last < self.first:
            raise ValueError("it ends before it begins; check the years")
        return self

    @property
    def last(self) -> date:
        return self.to or self.first


class Budget(Section):
    max: Limit
    per: LabelKey | None = None


class NamedWave(Section):
    name: Required
    nodes: OneSelector
    soak: Duration = 0


class Drain(DrainOptions):
    give_up_after: Period = 1800


class Spec(Section):
    nodes: OneSelector | None = None
    time_zone: Zone = ZoneInfo("UTC")
    windows: Annotated[tuple[Window, ...], Field(min_length=1, max_length=50)] = ()
    freezes: Annotated[tuple[Freeze, ...], Field(max_length=200)] = ()
    budgets: Annotated[tuple[Budget, ...], Field(min_length=1, max_length=10)] = (Budget(max="1"),)
    slow_start: StrictBool = True
    waves: Annotated[tuple[NamedWave, ...], Field(max_length=40)] = ()
    gather: Duration | None = None
    requires: Annotated[Expression | None, PlainValidator(lambda text: Expression(as_text(text)))] = None
    notify: tuple[Required, ...] = ()
    drain: Drain = Drain()
    reboot: Literal["whenRequired", "never"] = "whenRequired"
    versions: Annotated[dict[LabelValue, _Version], Field(max_length=20)] = Field(default_factory=dict)
    kubelet_config: Annotated[str, shaped(f"{DNS_LABEL}/{DNS_SUBDOMAIN}", "NAMESPACE/NAME")] | None = None
    without_drain: tuple[Required, ...] = ()
    on_failure: Literal["halt", "rollBackAll"] = "halt"
    settle: Duration = 60
    verify_within: Period | None = None

    @field_validator("versions")
    @classmethod
    def _leaves_out_the_config(cls, versions: dict[str, str]) -> dict[str, str]:
        if KUBELET_CONFIG in versions:
            raise ValueError(f"{KUBELET_CONFIG} is a field of its own, beside versions")
        return versions


def read_spec(data: Obj) -> tuple[Spec, dict[Location, str]]:
    """Give what can be used of it, and what is wrong with the rest. A field that is wrong has its default."""
    found = dict(unknown_keys(Spec, data))
    try:
        return Spec.model_validate(data), found
    except ValidationError as error:
        found |= problems(error)
    return Spec.model_validate(pick(data, *data.keys() - {at[0] for at in found})), found


@dataclass(frozen=True)
class Policy:
    name: str
    spec: Spec
    problems: Mapping[Location, str]
    version: str  # A digest of all that bears on a decision.
    config_uid: str | None = None  # That of the ConfigMap `kubeletConfig`.
    is_unchecked: bool = False  # The workers have yet to ask the cluster about it; see checking.py.
    is_gone: bool = False  # It was deleted, and stands here only to see a node's visit through.

    @cached_property
    def goal(self) -> str:
        """What it rolls out. A new goal begins a new rollout."""
        spec = self.spec
        named = spec.versions or spec.kubelet_config
        return digest([spec.versions, spec.kubelet_config, self.config_uid])[:12] if named else ""

    @cached_property
    def versions(self) -> dict[str, str]:
        return self.spec.versions | ({KUBELET_CONFIG: self.config_uid} if self.config_uid else {})

    def own(self, name: str) -> str:
        """Give the full name of one of its checks or triggers."""
        return f"{self.name}/{name}"

    def selects(self, node: Obj) -> bool:
        """While its selector is wrong it keeps the nodes that it has, or other rules would reboot them."""
        if self.is_wrong_in("nodes"):
            return NodeRecord.read(node).standing.policy == self.name
        return not self.is_gone and (not self.spec.nodes or self.spec.nodes.matches(labels_of(node)))

    def is_wrong_in(self, name: str) -> bool:
        return any(at[:1] == (name,) for at in self.problems)

    @property
    def complaint(self) -> str:
        return f"the policy {self.name} is not valid, so it admits no node: {self.fault}" * bool(
            self.problems
        )

    @property
    def fault(self) -> str:
        paths = ("".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in at) for at in self.problems)
        texts = (f"spec{path}: {text}" for path, text in zip(paths, self.problems.values(), strict=True))
        return "; ".join(texts)[:2000]


def keep(policy: Obj) -> Obj:
    metadata = pick(policy["metadata"], "creationTimestamp", "deletionTimestamp", "generation")
    return pick(policy, "spec", "status") | {"metadata": metadata}
