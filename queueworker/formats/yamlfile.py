"""YAML as people save it, with the line of every value.

Scalars follow YAML 1.2, so `10:30`, `no` and `2026-01-01` stay text.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, Literal, NamedTuple

import yaml
from yaml.reader import ReaderError

from queueworker.errors import UsageError

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000  # They are counted with aliases expanded, since a small file can expand without bound.
MAX_DEPTH = 40

Location = tuple[str | int, ...]

_MERGE = "<<"
_NO_BREAK = "replace the no-break space, which copying from a web page brings, with a plain one"
_LEADING_TAG = "YAML reads a leading ! as a tag; put the value in quotes"
_HINTS = {
    "'\\t'": "indent with spaces, not tabs",
    "'`'": "remove the Markdown fence",
    "anchor": "put a value that starts with ! or & in quotes",
    "scanning a tag": "put a value that starts with ! in quotes",
    "mapping values": "check the indentation, and put a value that holds a colon in quotes",
}
_CONSTANTS = {"": None, "~": None} | {
    spell(word): value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spell in (str.lower, str.title, str.upper)
}


class Finding(NamedTuple):
    line: int
    level: Literal["error", "warning"]
    text: str  # It begins with the name of the file.


class YamlError(UsageError):
    def __init__(self, *findings: Finding) -> None:
        super().__init__("\n".join(finding.text for finding in findings))
        self.findings = findings


def _error(name: str, line: int, problem: str) -> YamlError:
    return YamlError(Finding(line, "error", f"{name}:{line}: {problem}"))


class _Loader(yaml.BaseLoader):
    """Leaves a value that has no tag without one, so that `!!str 5` can be told from `5`."""

    def resolve(self, kind: object, value: object, implicit: object) -> str:
        return ""


class Int(int):
    """A number that remembers its spelling, for fields that want text: `007` is not `7`."""

    text: str


class Float(float):
    """A number that remembers its spelling: `1.10` is not `1.1`."""

    text: str


@dataclass
class Document:
    name: str
    data: Any = None
    lines: dict[Location, int] = field(default_factory=dict)
    repeated: list[Location] = field(default_factory=list)  # These keys are written twice. The last counts.

    def line(self, location: Sequence[str | int]) -> int:
        """Give the line of a value, or of its nearest parent if it is missing."""
        while location and tuple(location) not in self.lines:
            location = location[:-1]
        return self.lines.get(tuple(location), 1)

    def describe(self, location: Sequence[str | int], problem: str) -> str:
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location)
        return f"{self.name}:{self.line(location)}: {path.removeprefix('.') + ': ' if path else ''}{problem}"

    def error(self, location: Sequence[str | int], problem: str) -> Finding:
        return Finding(self.line(location), "error", self.describe(location, problem))

    def warning(self, location: Sequence[str | int], problem: str) -> Finding:
        return Finding(self.line(location), "warning", self.describe(location, problem))


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        problem = f"cannot read {path}: {error.strerror}; check the path"
        raise YamlError(Finding(1, "error", problem)) from error


def parse(content: bytes, name: str) -> Document:
    first, *others = parse_all(content, name) or [Document(name)]
    if others:
        raise _error(name, others[0].line(()), "a second YAML document; keep only one")
    return first


def parse_all(content: bytes, name: str) -> list[Document]:
    if len(content) > MAX_BYTES:
        raise YamlError(Finding(1, "error", f"{name}: larger than the limit of {MAX_BYTES >> 20} MiB"))
    text = decode(content, name)
    try:
        _check_events(text, name)
        roots = [root for root in yaml.compose_all(text, _Loader) if root.value != ""]
    except ReaderError as error:
        problem = f"the control character U+{error.character:04X} is not allowed; remove it"
        raise _error(name, text.count("\n", 0, error.position) + 1, problem) from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        said = f"{error.context} {error.problem}"
        hint = next((f"; {hint}" for sign, hint in _HINTS.items() if sign in said), "")
        hint = f"; {_NO_BREAK}" if "\xa0" in text else hint
        raise _error(name, line, f"not valid YAML: {error.problem}{hint}") from error
    documents, values = [Document(name) for _ in roots], count(1)
    for document, root in zip(documents, roots, strict=True):
        document.data = _Builder(document, values).build(root, ())
    return documents


def decode(content: bytes, name: str) -> str:
    try:
        return content.decode(json.detect_encoding(content))  # YAML has the same encodings as JSON.
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise _error(name, line, f"not UTF-8 text ({error.reason}); save the file as UTF-8") from error


def _check_events(text: str, name: str) -> None:
    # PyYAML composes by recursion, so look first with its flat event stream.
    depth = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        line = event.start_mark.line + 1 if event.start_mark else 1
        if getattr(event, "tag", None) == "!":  # Only the events show this one. It would drop a negation.
            raise _error(name, line, _LEADING_TAG)
        if depth > MAX_DEPTH:
            raise _error(name, line, f"nested deeper than {MAX_DEPTH} levels")


class _Builder:
    def __init__(self, document: Document, values: Iterator[int]) -> None:
        self._document, self._values = document, values

    def build(self, node: yaml.Node, at: Location, depth: int = 0) -> Any:
        if next(self._values) > MAX_VALUES or depth > MAX_DEPTH:
            raise self._error(node, f"more than {MAX_VALUES} values or {MAX_DEPTH} levels; check the aliases")
        if node.tag.startswith("!"):
            raise self._error(node, _LEADING_TAG)
        self._document.lines.setdefault(at, node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*at, index), depth + 1) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, at, depth + 1)
        if ":\xa0" in node.value and not getattr(node, "style", None):
            raise self._error(node, _NO_BREAK)
        is_text = getattr(node, "style", None) or node.tag == yaml.BaseLoader.DEFAULT_SCALAR_TAG
        return node.value if is_text else _plain(node.value)

    def _mapping(self, node: yaml.MappingNode, at: Location, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be plain text; quote values that start with {{")
            if key.value == _MERGE:
                for parent in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(parent, yaml.MappingNode):
                        raise self._error(parent, "<< takes a mapping, or a list of mappings")
                    inherited = self.build(parent, at, depth) | inherited
                continue
            if key.value in own:
                self._document.repeated.append((*at, key.value))
            self._document.lines[*at, key.value] = key.start_mark.line + 1
            own[key.value] = self.build(value, (*at, key.value), depth)
        return inherited | own

    def _error(self, node: yaml.Node, problem: str) -> YamlError:
        return _error(self._document.name, node.start_mark.line + 1, problem)


def _plain(text: str) -> Any:
    number: Int | Float
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if re.fullmatch(r"[-+]?[0-9]{1,30}", text):
        number = Int(text)
    elif re.fullmatch(r"[-+]?([0-9]{1,30}\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?", text):
        number = Float(text)
    else:
        return text
    number.text = text
    return number
