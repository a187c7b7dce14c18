"""All that maintenance keeps on a Node, as one value. No other module knows these labels and annotations.

Three of them each say that a node is in maintenance: the state label, the state annotation and the place.
Any one makes the node count against the budgets, so that a hand edit never frees a place.
"""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Annotated, NamedTuple, Self, TypeVar

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from queueworker.contract import label_tag
from queueworker.formats.selectors import Selector
from queueworker.kube.objects import Obj, annotations_of, labels_of, pick
from queueworker.kube.patches import merged
from queueworker.kube.scheduling import is_cordoned
from . import state
from .parts import GAVE_UP, Chain, Drained, Place, Standing, Survey, Visit
from .state import IN_MAINTENANCE, OPERATIONAL, ProfileState

# These four are those of sapcc/maintenance-controller. People set the first two, and we only read them.
_PROFILE_LABEL = "cloud.sap/maintenance-profile"
_LOG_DETAILS_LABEL = "cloud.sap/maintenance-log-details"
_STATE_LABEL = "cloud.sap/maintenance-state"
_STATE = "cloud.sap/maintenance-data"

_CHAINS = "queueworker.dev/drains.v1"
_PLACE = "queueworker.dev/place.v1"
_CORDON = "queueworker.dev/cordon.v1"
_DRAINED = "queueworker.dev/drained.v1"
_VISITS = "queueworker.dev/visits.v1"
_WAVES = "queueworker.dev/waves.v1"
_SURVEY = "queueworker.dev/survey.v1"
_STANDING = "queueworker.dev/standing.v1"

ANNOTATIONS = (_STATE, _CHAINS, _PLACE, _CORDON, _DRAINED, _VISITS, _WAVES, _SURVEY, _STANDING)
_SPOILED = "!"
LAST = "last: "  # The waves' selectors that begin so come at the end, and make one wave after the rest.
_VISITS_KEPT = 5
OURS, THEIRS = "queueworker", "other"

T = TypeVar("T")
Texts = tuple[bool, str | None, tuple[str | None, ...]]  # The cordon, the state label and the annotations.

_SelectorText = Annotated[
    str, Field(max_length=2000), AfterValidator(lambda text: Selector(text.removeprefix(LAST)) and text)
]
_CHAINS_JSON = TypeAdapter(dict[str, Chain])
_PLACE_JSON = TypeAdapter(Place)
_VISITS_JSON = TypeAdapter(tuple[Visit, ...])
_SURVEY_JSON, _STANDING_JSON = TypeAdapter(Survey), TypeAdapter(Standing)
_NO_STANDING = Standing()
_WAVES_JSON = TypeAdapter(dict[str, list[list[_SelectorText]]])


class NodeRecord(NamedTuple):
    label: str | None  # The state label: the furthest state of any profile.
    profiles: Mapping[str, ProfileState]
    notified: Mapping[str, str]  # When each notifier last sent a message about this node.
    chains: Mapping[str, Chain]  # By profile.
    place: Place | None
    has_place: bool  # It is there, even if it cannot be read.
    cordoned: bool
    cordoned_by: str | None  # OURS or THEIRS. sapcc/maintenance-controller leaves no such mark.
    drained: Drained | None
    visits: tuple[Visit, ...]  # The last few, oldest first.
    waves: Mapping[str, list[list[str]]] | None  # A copy of each profile's wave selectors; see waves.py.
    survey: Survey | None
    standing: Standing
    state_damage: str | None  # Why the state annotation cannot be read. There are then no profiles.
    is_untidy: bool  # The state annotation is blank or in an older format, or another is there but empty.
    chains_are_damaged: bool

    @classmethod
    def read(cls, node: Obj) -> Self:
        """This never fails. A part that cannot be read counts as empty."""
        return cls.parse(cls.texts(node))

    @staticmethod
    def texts(node: Obj) -> Texts:
        """Give all that `parse` needs, in a form that can be the key of a cache."""
        annotations = tuple(map(annotations_of(node).get, ANNOTATIONS))
        return is_cordoned(node), labels_of(node).get(_STATE_LABEL), annotations

    @classmethod
    @lru_cache(256)  # A pass reads the same Node several times.
    def parse(cls, texts: Texts) -> Self:
        cordoned, label, (data, chains, place, cordoned_by, drained, visits, waves, survey, standing) = texts
        try:
            known, damage = state.decode(data), None
        except state.CorruptState as error:
            known, damage = state.Data({}, {}), str(error)
        readable_chains = _parsed(_CHAINS_JSON, chains)
        copies = None if waves is None else _parsed(_WAVES_JSON, waves) or {}
        return cls(
            label=label,
            profiles=known.profiles,
            notified=known.notified,
            chains=readable_chains or {},
            place=_parsed(_PLACE_JSON, place),
            has_place=place is not None,
            cordoned=cordoned,
            cordoned_by=cordoned_by,
            drained=None
            if drained is None
            else Drained(drained.removeprefix(_SPOILED), drained[:1] == _SPOILED),
            visits=(_parsed(_VISITS_JSON, visits) or ())[-_VISITS_KEPT:],
            waves=copies,
            survey=_parsed(_SURVEY_JSON, survey),
            standing=_parsed(_STANDING_JSON, standing) or _NO_STANDING,
            state_damage=damage,
            is_untidy=known.is_outdated or (chains is not None and not readable_chains) or copies == {},
            chains_are_damaged=chains is not None and readable_chains is None,
        )

    def written_on(self, node: Obj) -> Obj:
        """Give a copy of the Node that has this record. A part that is unchanged keeps its text."""
        old = self.read(node)
        texts: dict[str, str | None] = {}
        if not self.chains or self.chains != old.chains:
            texts[_CHAINS] = (
                _encoded(_CHAINS_JSON, dict(sorted(self.chains.items()))) if self.chains else None
            )
        texts[_PLACE] = self.place.model_dump_json(exclude_defaults=True) if self.place else None
        texts[_WAVES] = _encoded(_WAVES_JSON, dict(self.waves)) if self.waves else None
        texts[_SURVEY] = self.survey.model_dump_json(exclude_defaults=True) if self.survey else None
        is_plain = self.standing == _NO_STANDING
        texts[_STANDING] = None if is_plain else self.standing.model_dump_json(exclude_defaults=True)
        if self.visits != old.visits:
            texts[_VISITS] = _encoded(_VISITS_JSON, self.visits[-_VISITS_KEPT:])
        if old.is_untidy or (self.profiles, self.notified) != (old.profiles, old.notified):
            texts[_STATE] = state.encode(self.profiles, self.notified)
        texts[_CORDON] = self.cordoned_by
        texts[_DRAINED] = self.drained and _SPOILED * self.drained.spoiled + self.drained.trigger
        metadata = {"labels": {_STATE_LABEL: self.label}, "annotations": texts}
        written: Obj = merged(node, {"metadata": metadata, "spec": {"unschedulable": self.cordoned or None}})
        return written

    @property
    def damage(self) -> str | None:
        """Say what is damaged past repair. Chains are not, while the place has a copy of them."""
        is_lost = self.chains_are_damaged and not self.place
        cause = self.state_damage or (f"its companion {_CHAINS} is not as we wrote it" if is_lost else None)
        return cause and f"The annotation {_STATE} cannot be read: {cause}"

    @property
    def in_maintenance(self) -> dict[str, ProfileState]:
        return {name: entry for name, entry in self.profiles.items() if entry.current == IN_MAINTENANCE}

    @property
    def entries(self) -> Mapping[str, ProfileState]:
        """The state of each profile as other nodes must count it: an admission stands despite a hand edit."""
        return {**self.profiles, **(self.place.profiles if self.place else {}), **self.in_maintenance}

    @property
    def holds_place(self) -> bool:
        if self.label == IN_MAINTENANCE or self.has_place or self.in_maintenance:
            return True
        # A profile may uncordon only as it enters the next state, so the place lasts until that is done.
        has_just_left = any(entry.previous == IN_MAINTENANCE for entry in self.profiles.values())
        return has_just_left and self.cordoned and self.cordoned_by == OURS

    @property
    def is_drained(self) -> bool:
        return self.cordoned and bool(self.drained and not self.drained.spoiled)

    @property
    def spoiled_drain(self) -> str | None:
        """The trigger of a drain that had finished when someone uncordoned the node."""
        return self.drained.trigger if self.drained and self.drained.spoiled else None

    def states_of(self, active: Collection[str]) -> set[str]:
        """Give the states of these profiles, and of any other that is still in maintenance."""
        return {e.current for name, e in self.profiles.items() if name in {*active, *self.in_maintenance}}

    def visit_of(self, profile: str) -> Visit | None:
        """Give the one that is under way."""
        return next((visit for visit in self.visits if visit.profile == profile and not visit.left), None)

    def seconds_since(self, moment: datetime, now: datetime) -> float:
        """Give the time that counts against the limits of the visit under way."""
        visit = next((visit for visit in self.visits if not visit.left), None)
        return visit.seconds_since(moment, now) if visit else (now - moment).total_seconds()

    @property
    def has_given_up(self) -> bool:
        """Its last drain was blocked, and was called off for that."""
        return bool(self.visits and self.visits[-1].left and self.visits[-1].end_cause == GAVE_UP)

    def with_standing(self, **changes: object) -> Self:
        is_known = all(getattr(self.standing, name) == value for name, value in changes.items())
        return self if is_known else self._replace(standing=self.standing.model_copy(update=changes))

    def with_entry(self, profile: str, entry: ProfileState | None) -> Self:
        return self._replace(profiles=_with(self.profiles, profile, entry))

    def with_chain(self, profile: str, chain: Chain | None) -> Self:
        return self._replace(chains=_with(self.chains, profile, chain))

    def cordon(self) -> Self:
        if self.cordoned:  # A cordon without a mark was made by the controller that we took over from.
            return self._replace(cordoned_by=self.cordoned_by or OURS)
        # Whoever uncordons a node while it is being worked on means to stop that work.
        return self if self.chains else self._replace(cordoned=True, cordoned_by=OURS)

    def uncordon(self) -> Self:
        """The cordon stays if it is someone else's, or if another profile is still working on the node."""
        must_stay = self.chains or self.cordoned_by == THEIRS
        return self if must_stay else self._replace(cordoned=False, drained=None)


def visits_on(node: Obj | None, unless_as_on: Obj | None = None) -> tuple[Visit, ...]:
    """Read only the visits. Most changes of a Node leave them as they were, and then nothing is parsed."""
    text = annotations_of(node).get(_VISITS)
    return () if text == annotations_of(unless_as_on).get(_VISITS) else _parsed(_VISITS_JSON, text) or ()


def standing_on(node: Obj | None) -> Standing:
    return _parsed(_STANDING_JSON, annotations_of(node).get(_STANDING)) or _NO_STANDING


def profile_label(labels: Mapping[str, str]) -> str | None:
    return labels.get(_PROFILE_LABEL)


def profiles_named(labels: Mapping[str, str], defaults: Iterable[str]) -> list[str]:
    label = profile_label(labels)
    return list(dict.fromkeys(label.split("--") if label else defaults))


def budget_labels(node: Obj, group_keys: Iterable[str]) -> dict[str, str]:
    """Give the labels that choose which budgets a node counts against."""
    return pick(labels_of(node), _PROFILE_LABEL, *group_keys)


def logs_details(node: Obj) -> bool:
    return labels_of(node).get(_LOG_DETAILS_LABEL) == "true"


def is_written_by_us(key: str) -> bool:
    return key in (_STATE_LABEL, *ANNOTATIONS)


def state_label_tag(name: str) -> str:
    """Give the index tag of the Nodes whose state label has this value."""
    return label_tag(_STATE_LABEL, name)


def command_to_drop_place(node: str) -> str:
    return f"kubectl annotate node {node} {_PLACE}-"


GROUP_BY_PROFILE = _PROFILE_LABEL
PREFERS_OPERATIONAL = {"key": _STATE_LABEL, "operator": "In", "values": [OPERATIONAL]}  # A pod's affinity.


def _parsed(adapter: TypeAdapter[T], text: str | None) -> T | None:
    if text is not None:
        with suppress(ValidationError):
            return adapter.validate_json(text)
    return None


def _encoded(adapter: TypeAdapter[T], value: T) -> str:
    return adapter.dump_json(value, exclude_none=True).decode()


def _with(values: Mapping[str, T], name: str, value: T | None) -> dict[str, T]:
    return {key: each for key, each in {**values, name: value}.items() if each is not None}
