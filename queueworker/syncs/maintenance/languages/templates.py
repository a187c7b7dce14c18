"""The part of Go's text/template that messages use. Anything else is refused when the file loads."""

import json
import re
from collections.abc import Callable
from typing import Any

from queueworker.errors import did_you_mean
from queueworker.kube.objects import Obj, dig

MAX_LENGTH = 16_000
MAX_DEPTH = 20

_Value = Callable[[Obj], Any]
_Piece = Callable[[Obj, Callable[[str], str]], str]

_STRING = r'"(?:[^"\\\n]|\\.)*+"|`[^`]*+`'
_ACTION = re.compile(rf'\{{\{{(-\s)?(\s*/\*.*?\*/\s*?|(?:{_STRING}|[^"`])*?)(\s-)?\}}\}}', re.DOTALL)
_TOKEN = re.compile(rf"{_STRING}|[\w.$]+|\S")

_METADATA = {"Name": "name", "UID": "uid", "Labels": "labels", "Annotations": "annotations"}
_NODE_INFO = {
    "Architecture": "architecture",
    "BootID": "bootID",
    "ContainerRuntimeVersion": "containerRuntimeVersion",
    "KernelVersion": "kernelVersion",
    "KubeletVersion": "kubeletVersion",
    "OperatingSystem": "operatingSystem",
    "OSImage": "osImage",
}
_SPEC = {"ProviderID": "providerID", "PodCIDR": "podCIDR", "Unschedulable": "unschedulable"}
_FIELDS: dict[str, tuple[str, ...]] = {
    ".Node": ("Node", "metadata", "name"),
    **{f".{name}": (name,) for name in ("State", "Profile", "InMaintenance", "LastTransition", "LogDetails")},
    **{
        f".Node{via}.{k}": ("Node", "metadata", v)
        for k, v in _METADATA.items()
        for via in ("", ".ObjectMeta")
    },
    **{f".Node.Spec.{k}": ("Node", "spec", v) for k, v in _SPEC.items()},
    **{f".Node.Status.NodeInfo.{k}": ("Node", "status", "nodeInfo", v) for k, v in _NODE_INFO.items()},
}
_MAPS = {name for name, path in _FIELDS.items() if path[-1] in ("labels", "annotations")}
# Each name has the least and the most arguments, and the function.
_FUNCTIONS: dict[str, tuple[int, int, Callable[..., Any]]] = {
    "index": (2, 2, lambda mapping, key: mapping.get(str(key), "")),
    "eq": (2, 99, lambda first, *others: first in others),
    "ne": (2, 2, lambda first, second: first != second),
    "not": (1, 1, lambda value: not value),
    "and": (2, 99, lambda *values: next((v for v in values if not v), values[-1])),
    "or": (2, 99, lambda *values: next((v for v in values if v), values[-1])),
}


class Template:
    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise ValueError(f"the template is longer than {MAX_LENGTH} characters")
        self._items = _split(text)[::-1]
        self._body, closer = self._block(0)
        if closer:
            raise ValueError(f"{{{{ {closer[0]} }}}} has no {{{{ if }}}}")

    def render(self, context: Obj, escape: Callable[[str], str] = str) -> str:
        """`escape` applies to the values, not to the template's own text."""
        return self._body(context, escape)

    def _block(self, depth: int) -> tuple[_Piece, list[str]]:
        """Up to an `else`, an `end` or the end of the text, and the tokens of whichever it was."""
        pieces: list[_Piece] = []
        closer: list[str] = []
        while self._items and not closer:
            item = self._items.pop()
            if isinstance(item, str):
                pieces.append(_text(item))
            elif item[0] in ("else", "end"):
                closer = item
            elif item[0] == "if":
                pieces.append(self._conditional(item[1:], depth + 1))
            else:
                pieces.append(_printed(_whole_call(item)))
        return lambda context, escape: "".join(piece(context, escape) for piece in pieces), closer

    def _conditional(self, tokens: list[str], depth: int) -> _Piece:
        _check_depth(depth)
        condition = _whole_call(tokens)
        then, closer = self._block(depth)
        otherwise = _text("")
        if closer[:2] == ["else", "if"]:
            otherwise, closer = self._conditional(closer[2:], depth + 1), ["end"]
        elif closer == ["else"]:
            otherwise, closer = self._block(depth)
        if closer != ["end"]:
            raise ValueError("an {{ if }} has no {{ end }}")
        return lambda context, escape: (then if condition(context) else otherwise)(context, escape)


def _split(text: str) -> list[str | list[str]]:
    """Literal text, and the tokens of each action."""
    items: list[str | list[str]] = []
    while "{{" in text:
        start = text.index("{{")
        action = _ACTION.match(text, start)
        if not action:
            raise ValueError("a {{ is never closed")
        items.append(text[:start].rstrip() if action[1] else text[:start])
        if not action[2].strip().startswith("/*"):
            items.append(_TOKEN.findall(action[2]) or [""])
        text = text[action.end() :].lstrip() if action[3] else text[action.end() :]
    return [*items, text]


def _whole_call(tokens: list[str]) -> _Value:
    pending = tokens[::-1]
    value = _call(pending, 0)
    if pending:
        raise _unsupported(pending[-1])
    return value


def _call(tokens: list[str], depth: int) -> _Value:
    _check_depth(depth)
    if not tokens or tokens[-1] not in _FUNCTIONS:
        return _argument(tokens, depth)
    name = tokens.pop()
    if name == "index" and not _MAPS.intersection(tokens[-1:]):
        raise ValueError('index works on .Node.Labels and .Node.Annotations: {{ index .Node.Labels "key" }}')
    arguments = []
    while tokens and tokens[-1] != ")":
        arguments.append(_argument(tokens, depth))
    least, most, function = _FUNCTIONS[name]
    if not least <= len(arguments) <= most:
        raise ValueError(f"{name} takes {least}{'' if most == least else ' or more'} arguments")
    return lambda context: function(*(argument(context) for argument in arguments))


def _argument(tokens: list[str], depth: int) -> _Value:
    token = tokens.pop() if tokens else ""
    if token == "(":
        inner = _call(tokens, depth + 1)
        if not tokens or tokens.pop() != ")":
            raise ValueError("a ( is never closed")
        return inner
    if token.startswith("."):
        return _field(token)
    if token not in ("true", "false") and not re.fullmatch(_STRING, token):
        raise _unsupported(token)
    try:
        literal = token[1:-1] if token.startswith("`") else json.loads(token)
    except json.JSONDecodeError:
        raise _unsupported(token) from None
    return lambda _: literal


def _field(name: str) -> _Value:
    parent, _, key = name.rpartition(".")
    path = (*_FIELDS[parent], key) if parent in _MAPS else _FIELDS.get(name)
    if path is None:
        raise ValueError(f"the template has no field {name}{did_you_mean(name, _FIELDS)}")
    empty: object = {} if name in _MAPS else False if path[-1] == "unschedulable" else ""
    return lambda context: empty if (value := dig(context, *path)) is None else value


def _text(text: str) -> _Piece:
    return lambda context, escape: text


def _printed(value: _Value) -> _Piece:
    return lambda context, escape: escape(_as_go_prints(value(context)))


def _as_go_prints(value: object) -> str:
    if isinstance(value, dict):
        return f"map[{' '.join(f'{key}:{item}' for key, item in sorted(value.items()))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"the template is nested deeper than {MAX_DEPTH} levels")


def _unsupported(token: str) -> ValueError:
    found = f'"{token}"' if token else "an empty action"
    usable = ", ".join(["fields", "if", "else", *_FUNCTIONS])
    return ValueError(f"{found} is not supported in a template; use {usable}")
