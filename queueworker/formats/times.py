"""Durations in Go's notation with days added, and RFC 3339 times."""

import re
from datetime import UTC, datetime

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNITS)})"
_LONGEST = 2**63 / 1e9  # This is Go's own limit, about 292 years.


def parse_duration(text: str) -> float:
    """Give the seconds in `90s`, `1h30m` or `-0.5s`."""
    if not re.fullmatch(rf"[-+]?(?:0|(?:{_PART})+)", text):
        if re.fullmatch(r"[0-9.]+", text):
            raise ValueError(
                f'"{text}" is not a duration: a unit is required, like {text}s, {text}m or {text}h'
            )
        raise ValueError(f'"{text}" is not a duration: write it like 30s, 10m, 1h30m or 3d')
    seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))
    if seconds > _LONGEST:
        raise ValueError(f'"{text}" is too long a duration')
    return -seconds if text.startswith("-") else seconds


def format_duration(seconds: float, *, with_days: bool = False) -> str:
    """Give a duration for people, to the second unless it is shorter."""
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f}ms"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24) if with_days else (0, hours)
    return "".join(f"{n}{unit}" for n, unit in ((days, "d"), (hours, "h"), (minutes, "m"), (rest, "s")) if n)


def timestamp(moment: datetime, precision: str = "seconds") -> str:
    return moment.astimezone(UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def utcnow() -> datetime:
    return datetime.now(UTC)
