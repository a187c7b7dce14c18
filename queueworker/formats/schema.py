"""The base of every section in a YAML file, and its errors in plain words."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from queueworker.errors import did_you_mean
from queueworker.formats.selectors import DNS_LABEL, DNS_SUBDOMAIN
from queueworker.formats.times import parse_duration
from queueworker.formats.yamlfile import Location


def _seconds(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a duration, like 30s or 10m")
    return parse_duration(value) if isinstance(value, str) else value


def shaped(pattern: str, what: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f'"{text}" is not {what}')
        return text

    return AfterValidator(check)


Seconds = Annotated[float, BeforeValidator(_seconds), Field(le=1e10)]
Period = Annotated[Seconds, Field(gt=0)]
# For a time that nobody thinks of in seconds, so that a bare 15 is not taken for 15 s.
PeriodWithUnit = Annotated[float, Field(gt=0), BeforeValidator(lambda value: parse_duration(str(value)))]
Whole = Annotated[int, Field(ge=0), BeforeValidator(str)]  # It goes by way of text, so that `true` is not 1.
Count = Annotated[Whole, Field(ge=1)]
Namespace = Annotated[str, shaped(DNS_LABEL, "a namespace name: use lower case, digits and dashes")]
Name = Annotated[str, shaped(DNS_SUBDOMAIN, "a Kubernetes name: use lower case, digits, dots and dashes")]
# A path is relative to the folder that is given as the context of the validation.
File = Annotated[Path, AfterValidator(lambda path, info: Path(info.context or ".") / path)]

_WORDING = {
    "missing": "required, but missing",
    "model_type": "expected a mapping of keys to values",
    "dict_type": "expected a mapping of keys to values",
    "tuple_type": "expected a list",
    "string_too_short": "must not be empty",
    "too_short": "must not be empty",
}


class Section(BaseModel, alias_generator=to_camel, frozen=True, defer_build=True):
    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data


def problems(error: ValidationError, at: Location = ()) -> Iterator[tuple[Location, str]]:
    items = error.errors()
    for item in items:
        within = (other["loc"][: len(item["loc"])] for other in items if other is not item)
        if item["type"] == "too_short" and item["loc"] in within:
            continue  # The list is empty only because its items were refused.
        message = item["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
        yield (*at, *item["loc"]), _WORDING.get(item["type"], message)


def unknown_keys(section: type[Section], data: object, at: Location = ()) -> Iterator[tuple[Location, str]]:
    if isinstance(data, list):
        for index, item in enumerate(data):
            yield from unknown_keys(section, item, (*at, index))
    elif isinstance(data, dict):
        fields = {field.alias or name: field for name, field in section.model_fields.items()}
        for key, value in data.items():
            if key not in fields:
                yield (*at, key), unknown_key(key, value, fields)
            elif inner := _section_in(fields[key].annotation):
                yield from unknown_keys(inner, value, (*at, key))


def unknown_key(key: str, value: object, known: Iterable[str]) -> str:
    hint = "; inside {…} a comma ends a value, so put the whole value in quotes" if value is None else ""
    return f"unknown key{did_you_mean(key, known) or hint}"


def _section_in(annotation: object) -> type[Section] | None:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)
