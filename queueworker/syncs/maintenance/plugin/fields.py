"""The types of values in a maintenance file, read as leniently as sapcc/maintenance-controller does."""

import re
from datetime import time
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from queueworker.formats.selectors import LABEL_KEY, LABEL_VALUE, Selector
from queueworker.formats.times import parse_duration
from ..languages import templates

T = TypeVar("T")

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905


def as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str | int | float):
        return str(getattr(value, "text", value))
    raise ValueError("expected text; quote the value if it holds [, { or a colon")


def _duration(value: object) -> float:
    text = as_text(value)
    seconds = parse_duration(f"{text}s" if re.fullmatch(r"[-+]?[0-9.]+", text) else text)
    if seconds < 0:
        raise ValueError("a duration must not be negative")
    return seconds


def _listed(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value if isinstance(value, list | tuple) else [value]


def _index_in(names: Any, word: str) -> int | None:
    return next((number for number, name in enumerate(names) if word.lower() in (name, name[:3])), None)


def _weekday(value: object) -> int:
    if (day := _index_in(WEEKDAYS, as_text(value))) is None:
        raise ValueError(f'"{value}" is not a weekday: write Monday or mon')
    return day


def _clock(value: object) -> time:
    if not (found := re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])", as_text(value))):
        raise ValueError(f'"{value}" is not a time of day: write H:MM, up to 23:59')
    return time(int(found[1]), int(found[2]))


def _date(value: object) -> tuple[int, int]:
    found = re.fullmatch(r"(\w+) +(0?[1-9]|[12][0-9]|3[01])", as_text(value))
    if not found or (month := _index_in(MONTHS, found[1])) is None:
        raise ValueError(f'"{value}" is not a date: write it like May 1')
    return month + 1, int(found[2])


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
Duration = Annotated[float, BeforeValidator(_duration)]  # A bare number is seconds.
Period = Annotated[Duration, Field(gt=0)]
PeriodWithUnit = Annotated[float, Field(gt=0), BeforeValidator(lambda value: parse_duration(as_text(value)))]
Listed = Annotated[tuple[T, ...], BeforeValidator(_listed)]  # One value serves as a list.
Some = Annotated[tuple[T, ...], Field(min_length=1), BeforeValidator(_listed)]
Weekday = Annotated[int, PlainValidator(_weekday)]
Clock = Annotated[time, PlainValidator(_clock)]
Date = Annotated[tuple[int, int], PlainValidator(_date)]
Template = Annotated[templates.Template, PlainValidator(lambda value: templates.Template(as_text(value)))]
Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
# A selector has commas of its own, so text is not split as it is for other lists.
Selectors = Annotated[
    tuple[Annotated[Selector, PlainValidator(_selector)], ...],
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
]
