"""One change, made or tried."""

from dataclasses import dataclass
from typing import Any

DRY_RUN = "dry-run"  # the result of what only would have been done


@dataclass(frozen=True)
class Entry:
    action: str
    key: str
    object: str
    cause: str
    before: Any = None
    after: Any = None
    result: str = "ok"
