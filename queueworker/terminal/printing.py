"""Text for terminals. It may come from the cluster, so control characters are never passed on."""

import csv
import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TextIO, TypeVar

import click

from queueworker.formats.words import Line

T = TypeVar("T")

_COLOURS = {"good": "green", "bad": "red", "warn": "yellow"}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
# A spreadsheet runs the first as a formula, and in some countries it also splits a line at each semicolon.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[-=+@])")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NUMBER_OR_DATE = re.compile(
    rf"\s*([-\d.,:/e%$ ]*\d%?|{_MONTH}[- ]?\d+|\d+[- ]?{_MONTH}|true|false)\s*", re.I
)


def show(output: str, report: T, as_text: Callable[[T], object]) -> None:
    if output == "json":
        click.echo(json.dumps(report, indent=2))
    else:
        as_text(report)


def line(text: str = "", colour: str | None = None, *, bold: bool = False, err: bool = False) -> None:
    click.secho(_CONTROL.sub(" ", text).rstrip(), fg=colour, bold=bold or None, err=err)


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


def spreadsheet(header: Sequence[str], rows: Iterable[Sequence[object]], file: TextIO | None = None) -> None:
    """Print CSV, a line for each row. Text that a spreadsheet would not leave as it is gets an apostrophe."""
    writer = csv.writer(file or sys.stdout, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([_inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def _inert(text: str) -> str:
    text = _CONTROL.sub(" ", " | ".join(text.splitlines()))
    return f"'{text}" if _NUMBER_OR_DATE.fullmatch(text) else _FORMULA.sub(r"\1'", text)
