"""Texts, times and addresses, as the templates show them."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode

import flask
from flask import Flask, g, request
from markupsafe import Markup, escape

from queueworker.formats.times import format_duration
from queueworker.formats.words import counted, sentence

_WORD = re.compile(r"([a-z0-9](?:[-a-z0-9.]*[a-z0-9])?)")
_COMMAND = re.compile(r"`((?:queueworker|kubectl) [^`]+)`")
_ON_A_NODE = re.compile(r"queueworker (retry|skip) ([-a-z0-9.]+)( --for 3d --reason TEXT)?")
_RESUME = re.compile(r"queueworker resume(?: --(\w+) ([-\w.]+))?")


def mount(app: Flask) -> None:
    app.jinja_env.filters |= {"linked": linked, "duration": format_duration, "clock": clock}
    app.jinja_env.filters |= {"sentence": sentence, "counted": counted}
    app.jinja_env.globals |= {"url_for": url_for, "here": here}


def url_for(endpoint: str, **values: Any) -> str:
    """Every address is relative to the page's <base>, so a proxy may serve us under any path."""
    return "." + flask.url_for(endpoint, **values)


def here(**changes: object) -> str:
    """Give this page's address with other arguments. An empty one is left out."""
    arguments = {
        name: value for name, value in (request.args.to_dict() | changes).items() if value and name != "pin"
    }
    return f".{quote(request.path)}?{urlencode(arguments)}".removesuffix("?")


def clock(seconds: float, form: str = "%a %H:%M") -> str:
    return datetime.fromtimestamp(seconds, g.zone).strftime(form)


def linked(text: object) -> Markup:
    """Escape a text, make a link of each node's name in it, and set its commands apart."""
    parts = _COMMAND.split(str(text))
    return Markup().join(
        _command(part) if number % 2 else Markup().join(_names(_WORD.split(part)))
        for number, part in enumerate(parts)
    )


def _command(text: str) -> Markup:
    if g.may_act and (found := _ON_A_NODE.fullmatch(text)):
        return _button(f"{found[1]} {found[2]}", url_for("act.form", name=found[1], node=found[2]))
    if g.may_act and (found := _RESUME.fullmatch(text)):
        return _button(
            "resume", url_for("act.form", name="resume", scope=found[1] and f"{found[1]}.{found[2]}")
        )
    return Markup("<code>{}</code>").format(text)


def _button(text: str, address: str) -> Markup:
    return Markup('<a class="act" href="{}">{}…</a>').format(address, text)


def _names(parts: list[str]) -> Iterator[Markup]:
    for before, part in zip(["", *parts], parts, strict=False):
        # A name of letters alone may be an ordinary word, unless it stands where only a name can.
        if part in g.get("names", ()) and (not part.isalpha() or before.endswith(("/", "=", ","))):
            yield Markup('<a href="./nodes/{0}">{0}</a>').format(part)
        else:
            yield escape(part)
