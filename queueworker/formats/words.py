"""Values as words in a line for people."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

Tone = Literal["", "title", "good", "bad", "warn"]


class Line(NamedTuple):
    """A line for people, the same in the terminal and on a page."""

    depth: int
    text: str
    tone: Tone = ""
    nodes: tuple[str, ...] = ()  # A page follows the text with links to these.


def storable(text: str) -> str:
    """Replace bytes that were never text, as from a mangled log line. They cannot travel as JSON."""
    return text.encode(errors="replace").decode()


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def pairs(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={_word(value)}" for name, value in values.items() if value not in ([], ""))


def _word(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else "none" if value is None else str(value)
