"""The `maintenance` block."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from queueworker.formats.schema import File, Period, PeriodWithUnit, Section

NAME = "maintenance"  # Of the sync, its keys and its block.
PAUSE_KIND = "profile"
_ONE_SERVES_AS_A_LIST = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


def _percentage(value: object) -> float:
    found = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?%", str(value))
    if not found or float(found[1]) > 100:
        raise ValueError("expected a share from 0% to 100%, like 10%")
    return float(found[1])


Guard = Literal[
    "controlPlane",
    "blockedLast",
    "nowhereToGo",
    "halt",
    "repeats",
    "window",
    "otherControllers",
    "nodeWell",
    "workloadsBack",
]


class Settings(Section):
    file: File | None = None
    agents: Annotated[str, Field(pattern=r"^([a-z0-9-]+/[a-z0-9.-]+)?$")] = ""  # Their DaemonSet.
    max_not_ready: Annotated[float, BeforeValidator(_percentage)] | None = None
    overdue_after: Period = 3600
    conditions: bool = False
    default_profiles: Annotated[tuple[str, ...], _ONE_SERVES_AS_A_LIST] = ("default",)
    verify_within: PeriodWithUnit = 900
    guards_off: Annotated[tuple[Guard, ...], _ONE_SERVES_AS_A_LIST] = ()


class Consulted(Settings):
    masters: tuple[str, ...] = ()  # The setting masters.selectors.
    config_namespaces: tuple[str, ...] = ()  # Where a kubeletConfig may come from.
