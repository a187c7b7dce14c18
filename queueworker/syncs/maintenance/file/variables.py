"""What `${NAME}` stands for in a maintenance file. A top-level key of the file beats the environment."""

import os

from ..languages.interpolation import MAX_DEPTH, interpolate
from ..plugin.fields import as_text


class Variables:
    def __init__(self, top_level: object) -> None:
        self.used: dict[str, str] = {}  # These top-level keys have served as variables.
        self._top_level = top_level if isinstance(top_level, dict) else {}

    def get(self, name: str, depth: int = 0) -> str | None:
        if (value := self._top_level.get(name)) is None:
            return os.environ.get(name)
        if depth > MAX_DEPTH:
            raise ValueError(f"the variable {name} refers to itself")
        if name not in self.used:
            self.used[name] = interpolate(as_text(value), lambda inner: self.get(inner, depth + 1))
        return self.used[name]
