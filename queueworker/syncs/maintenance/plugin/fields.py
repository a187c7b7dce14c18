"""The types of values in a maintenance file, read as leniently as sapcc/maintenance-controller does."""

import re
from datetime import time
from typing import Annotated, Any, Literal, TypeVar
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from queueworker.formats.selectors import LABEL_KEY, LABEL_VALUE, Selector
from queueworker.formats.times import parse_duration
from ..languages import calendar, templates

T = TypeVar("T")


def as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str | int | float):
        return str(getattr(value, "text", value))
    raise ValueError("expected text; quote the value if it holds [, { or a colon")


def _duration(value: object) -> float:
    if (seconds := parse_duration(as_text(value))) < 0:
        raise ValueError("a duration must not be negative")
    return seconds


def _duration_or_seconds(value: object) -> float:
    return _duration(f"{text}s" if re.fullmatch(r"[-+]?[0-9.]+", text := as_text(value)) else text)


def _listed(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value if isinstance(value, list | tuple) else [value]


def _weekdays(value: object) -> object:
    items: Any = _listed(value)
    return tuple(day for item in items for day in calendar.weekdays(as_text(item)))


def _key(text: str) -> str:
    if not re.fullmatch(LABEL_KEY, text, re.ASCII | re.IGNORECASE):
        raise ValueError(f'"{text}" is not a label or annotation key: write it like example.com/name')
    return text


def _count_or_share(value: object) -> str:
    text = as_text(value).replace(" %", "%")
    if not re.fullmatch(r"[1-9][0-9]{0,8}|([1-9][0-9]?|100)%", text):
        raise ValueError(f'"{text}" is not a limit: write a number above 0, or a share from 1% to 100%')
    return text


def limit_for(limit: str, size: int) -> int:
    """A share is rounded down, but is at least 1."""
    return max(size * int(limit[:-1]) // 100, 1) if limit.endswith("%") else int(limit)


def _selector(value: object) -> Selector:
    if isinstance(value, dict):
        raise ValueError("expected a selector as text, like app=db, and not a mapping")
    return Selector(as_text(value))


def _zone(value: object) -> ZoneInfo:
    try:
        return value if isinstance(value, ZoneInfo) else ZoneInfo(as_text(value))
    except (KeyError, ValueError, OSError):
        raise ValueError(f'"{value}" is not a time zone: write it like Europe/Berlin') from None


def label_value(text: str) -> str:
    if not re.fullmatch(f"({LABEL_VALUE})?", text, re.ASCII):
        raise ValueError(f'"{text}" is not a label value: use up to 63 letters, digits, - _ and .')
    return text


Text = Annotated[str, BeforeValidator(as_text)]
Required = Annotated[str, Field(min_length=1), BeforeValidator(as_text)]
LabelKey = Annotated[Required, AfterValidator(_key)]
LabelValue = Annotated[Text, AfterValidator(label_value)]
Limit = Annotated[str, PlainValidator(_count_or_share)]
Positive = Annotated[int, Field(gt=0), BeforeValidator(as_text)]
Duration = Annotated[float, BeforeValidator(_duration)]
Period = Annotated[Duration, Field(gt=0)]
Seconds = Annotated[float, BeforeValidator(_duration_or_seconds)]  # For where a bare number can do no harm.
Interval = Annotated[Seconds, Field(gt=0)]
Listed = Annotated[tuple[T, ...], BeforeValidator(_listed)]  # One value serves as a list.
Some = Annotated[tuple[T, ...], Field(min_length=1), BeforeValidator(_listed)]
Weekdays = Annotated[tuple[int, ...], Field(min_length=1), BeforeValidator(_weekdays)]
Clock = Annotated[time, PlainValidator(lambda value: calendar.time_of_day(as_text(value)))]
Days = Annotated[calendar.Days, PlainValidator(lambda value: calendar.days(as_text(value)))]
Template = Annotated[templates.Template, PlainValidator(lambda value: templates.Template(as_text(value)))]
Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
Zone = Annotated[ZoneInfo, PlainValidator(_zone)]
OneSelector = Annotated[Selector, PlainValidator(_selector)]
# A selector has commas of its own, so text is not split as it is for other lists.
Selectors = Annotated[
    tuple[OneSelector, ...],
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
]
