"""A node's maintenance labels, and its state annotation exactly as upstream reads and writes it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import orjson

from queueworker.formats import jsontext
from queueworker.formats.times import timestamp
from queueworker.kube.objects import Obj, annotations_of, labels_of

PROFILE_LABEL = "cloud.sap/maintenance-profile"
LOG_DETAILS_LABEL = "cloud.sap/maintenance-log-details"
STATE_LABEL = "cloud.sap/maintenance-state"
DATA = "cloud.sap/maintenance-data"

OPERATIONAL, REQUIRED, IN_MAINTENANCE = STATES = ("operational", "maintenance-required", "in-maintenance")
PAUSE_KIND = "profile"
NEVER = "0001-01-01T00:00:00Z"

_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)")
# Upstream reads the names of fields in any case.
_OLDER_FIELDS = ("lasttransition", "lastnotificationtimes", "profilestates", "previousstates")


class CorruptState(ValueError):
    pass


@dataclass(frozen=True)
class ProfileState:
    transition: str  # Times stay text, since Python would drop their nanoseconds.
    current: str
    previous: str

    @property
    def since(self) -> datetime:
        return parse_time(self.transition)

    @property
    def entering(self) -> bool:
        return self.previous != self.current


@dataclass
class NodeState:
    profiles: dict[str, ProfileState] = field(default_factory=dict)
    notifications: dict[str, str] = field(default_factory=dict)
    rewrite: bool = False  # It was blank, or in the older format.

    def encode(self) -> str:
        profiles = {
            name: {"Transition": entry.transition, "Current": entry.current, "Previous": entry.previous}
            for name, entry in sorted(self.profiles.items())
        }
        return orjson.dumps(
            {"Profiles": profiles, "Notifications": dict(sorted(self.notifications.items()))}
        ).decode()


def profiles_of(node: Obj, defaults: Iterable[str]) -> list[str]:
    label = labels_of(node).get(PROFILE_LABEL)
    return list(dict.fromkeys(label.split("--") if label else defaults))


def read_state(node: Obj) -> NodeState:
    try:
        data = jsontext.loads(annotations_of(node).get(DATA) or "{}")
    except ValueError as error:
        raise CorruptState("it is not JSON, or is nested too deeply") from error
    if not (fields := _in_lower_case(data)):
        return NodeState(rewrite=True)
    if not fields.keys().isdisjoint(_OLDER_FIELDS):
        return _migrated(*_values(fields, *_OLDER_FIELDS))
    profiles, notifications = _values(fields, "profiles", "notifications")
    entries = {name: _entry(entry) for name, entry in _mapping(profiles).items() if entry is not None}
    return NodeState(entries, _times(notifications))


def readable_state(node: Obj) -> NodeState | None:
    try:
        return read_state(node)
    except CorruptState:
        return None


def parse_time(text: str) -> datetime:
    return datetime.fromisoformat(text)


def format_time(moment: datetime) -> str:
    return timestamp(moment, "microseconds").removesuffix("Z").rstrip("0").removesuffix(".") + "Z"


def _migrated(transition: Any, notifications: Any, states: Any, previous: Any) -> NodeState:
    entries = {
        name: ProfileState(
            checked_time(transition), _text(state), _text(_mapping(previous).get(name) or state)
        )
        for name, state in _mapping(states).items()
    }
    return NodeState(entries, _times(notifications), rewrite=True)


def _entry(data: Any) -> ProfileState:
    transition, current, previous = _values(_in_lower_case(data), "transition", "current", "previous")
    return ProfileState(checked_time(transition), _text(current), _text(previous))


def _in_lower_case(data: Any) -> Obj:
    return {name.lower(): value for name, value in _mapping(data).items()}


def _values(given: Obj, *names: str) -> list[Any]:
    values = [given.pop(name, None) for name in names]
    if given:
        raise CorruptState(f'it has the unknown field "{next(iter(given))[:60]}"')
    return values


def _mapping(value: Any) -> Obj:
    if not (value is None or isinstance(value, dict)):
        raise CorruptState("it holds a value where an object belongs")
    return value or {}


def _text(value: Any) -> str:
    if not (value is None or isinstance(value, str)):
        raise CorruptState("it holds a state that is not text")
    return value or ""


def _times(value: Any) -> dict[str, str]:
    return {name: checked_time(time) for name, time in _mapping(value).items()}


def checked_time(value: Any) -> str:
    try:
        if value is None or (_TIME.fullmatch(value) and parse_time(value).year < 9999):
            return value or NEVER
    except (TypeError, ValueError):
        pass
    raise CorruptState(f'"{str(value)[:60]}" is not an RFC 3339 time')
