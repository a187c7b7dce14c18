"""Text for terminals. It may come from the cluster, so control characters are never passed on."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import click

from queueworker.formats.words import Line

T = TypeVar("T")

_COLOURS = {"good": "green", "bad": "red", "warn": "yellow"}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def show(output: str, report: T, as_text: Callable[[T], object]) -> None:
    if output == "json":
        click.echo(json.dumps(report, indent=2))
    else:
        as_text(report)


def line(text: str = "", colour: str | None = None, *, bold: bool = False) -> None:
    click.secho(_CONTROL.sub(" ", text).rstrip(), fg=colour, bold=bold or None)


def lines(found: Iterable[Line]) -> None:
    for number, (depth, text, tone, nodes) in enumerate(found):
        if tone == "title" and number:
            line()
        line(f"{'  ' * depth}{text} {', '.join(nodes)}", _COLOURS.get(tone), bold=tone == "title")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print columns as kubectl does: never cut or wrapped, so that grep works."""
    cells = [list(header), *(["-" if cell is None else str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        line("   ".join(map(str.ljust, row, widths)), bold=number == 0)
