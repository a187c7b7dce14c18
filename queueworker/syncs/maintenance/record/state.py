"""The three states, and the text of the state annotation exactly as sapcc/maintenance-controller has it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import orjson

from queueworker.formats import jsontext
from queueworker.formats.times import timestamp
from queueworker.kube.objects import Obj

OPERATIONAL, REQUIRED, IN_MAINTENANCE = STATES = ("operational", "maintenance-required", "in-maintenance")
NEVER = "0001-01-01T00:00:00Z"

_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)")
_OLDER_FIELDS = ("lasttransition", "lastnotificationtimes", "profilestates", "previousstates")


class CorruptState(ValueError):
    pass


@dataclass(frozen=True)
class ProfileState:
    transition: str  # When it entered its state. Times stay text, since Python would drop their nanoseconds.
    current: str
    previous: str

    @property
    def since(self) -> datetime:
        return parse_time(self.transition)

    @property
    def entering(self) -> bool:
        """The state's `enter` triggers have yet to finish. Then `previous` is set to `current`."""
        return self.previous != self.current


class Data(NamedTuple):
    profiles: Mapping[str, ProfileState]
    notified: Mapping[str, str]
    is_outdated: bool = False  # It was blank, or in the older format.


def encode(profiles: Mapping[str, ProfileState], notified: Mapping[str, str]) -> str:
    entries = {
        name: {"Transition": entry.transition, "Current": entry.current, "Previous": entry.previous}
        for name, entry in sorted(profiles.items())
    }
    return orjson.dumps({"Profiles": entries, "Notifications": dict(sorted(notified.items()))}).decode()


def decode(text: str | None) -> Data:
    try:
        data = jsontext.loads(text or "{}")
    except ValueError as error:
        raise CorruptState("it is not JSON, or is nested too deeply") from error
    if not (fields := _in_lower_case(data)):
        return Data({}, {}, is_outdated=True)
    if not fields.keys().isdisjoint(_OLDER_FIELDS):
        return _migrated(*_values(fields, *_OLDER_FIELDS))
    profiles, notifications = _values(fields, "profiles", "notifications")
    entries = {name: _entry(entry) for name, entry in _mapping(profiles).items() if entry is not None}
    return Data(entries, _times(notifications))


def time_after(now: datetime, *times: str) -> str:
    """Give now, or just after the latest of these times. Schedules rely on their order, and clocks differ."""
    return format_time(max([now, *(parse_time(time) + timedelta(microseconds=1) for time in times)]))


def parse_time(text: str) -> datetime:
    return datetime.fromisoformat(text)


def format_time(moment: datetime) -> str:
    return timestamp(moment, "microseconds").removesuffix("Z").rstrip("0").removesuffix(".") + "Z"


def _migrated(transition: Any, notifications: Any, states: Any, previous: Any) -> Data:
    entries = {
        name: ProfileState(checked_time(transition), _text(now), _text(_mapping(previous).get(name) or now))
        for name, now in _mapping(states).items()
    }
    return Data(entries, _times(notifications), is_outdated=True)


def _entry(data: Any) -> ProfileState:
    transition, current, previous = _values(_in_lower_case(data), "transition", "current", "previous")
    return ProfileState(checked_time(transition), _text(current), _text(previous))


def _in_lower_case(data: Any) -> Obj:
    """Go reads the names of fields in any case."""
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
