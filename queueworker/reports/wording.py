"""Reports as lines of text, the same in the terminal and on the dashboard."""

import json
import re
from collections.abc import Iterator
from textwrap import shorten
from typing import TYPE_CHECKING, Any

from queueworker.formats.times import format_duration
from queueworker.formats.words import Line, sentence

if TYPE_CHECKING:
    from queueworker.engine.catalog import Catalog

Report = dict[str, Any]

_BOOKKEEPING = re.compile(
    r"annotations\.queueworker\.dev/.*\.v1$|(Time|lastUpdated|\]\.(type|key|nodeName))$"
)
_NOUNS = {
    "metadata.labels.": "label ",
    "metadata.annotations.": "annotation ",
    "status.conditions": "condition",
    "spec.taints": "taint",
}
_NEXT = {
    "idle": "on the next change",
    "waiting": "as soon as a worker is free",
    "running": "running now",
    "writing": "its write is with the writer",
}


def explanation(report: Report, catalog: "Catalog") -> Iterator[Line]:
    cordoned = ", cordoned" if report["cordoned"] else ""
    yield Line(0, f"Node {report['node']}: {'Ready' if report['ready'] else 'NotReady'}{cordoned}", "title")
    yield from (Line(1, sentence(text), "warn") for text in report["notes"])
    yield from (line for part in catalog.node_reporters for line in part.fact_lines(report))
    if failure := report["writes"]["failure"]:
        yield Line(1, f"its writes are failing: {failure['error']}", "bad")
    for sync in report["syncs"]:
        since = f", since {sync['since']}" if sync["since"] else ""
        yield Line(0, f"{sync['sync']}: {sync['state']}{since}", "title")
        if sync["paused"]:
            yield Line(1, sync["paused"], "warn")
        own = (part for part in catalog.node_reporters if part.sync and part.sync.name == sync["sync"])
        told = [line for part in own for line in part.explanation(sync)]
        for warning in sync["warnings"]:  # A hold, its Event and its stall often have the same words.
            if not any(warning.lower() in line.text.lower() for line in told):
                told.append(Line(1, warning, "warn"))
        yield from told
        yield from (Line(1, f"wants to {e['action']} {e['object']}: {e['cause']}") for e in sync["pending"])
        if failure := sync["failure"]:
            yield Line(1, f"last error, after {failure['attempts']} attempts: {failure['error']}", "bad")
        if sync["held"]:
            yield Line(1, f"its last run got nowhere: {sync['held']}", "warn")
        if sync["queue"]:
            when = _NEXT.get(sync["queue"]) or f"in {format_duration(sync['nextInSeconds'])}, or on a change"
            yield Line(1, f"next attempt: {'after the pause' if sync['paused'] else when}")


def changes(entry: Report) -> Iterator[Line]:
    """Give a journal entry's before and after, field by field."""
    before, after = dict(_leaves(entry["before"])), dict(_leaves(entry["after"]))
    for path in after | before:
        if before.get(path) != after.get(path):
            label = f"{path}: " if path else ""
            yield from [Line(1, f"- {label}{before[path]}", "bad")] if path in before else []
            yield from [Line(1, f"+ {label}{after[path]}", "good")] if path in after else []


def entry_words(entry: Report, catalog: "Catalog") -> str:
    """Give a journal entry as one line. Our own records are left out, since the cause tells of them."""
    if "by" in entry:
        return deed_words(entry)
    before, after = dict(_leaves(entry["before"])), dict(_leaves(entry["after"]))
    ours = {f"metadata.annotations.{key}" for each in catalog.node_reporters for key in each.bookkeeping}
    paths = [path for path in after | before if before.get(path) != after.get(path) and path not in ours]
    words = [_in_words(path, after.get(path)) for path in paths if not _BOOKKEEPING.search(path)]
    changed = f" ({', '.join(words[:8])}{', …' if words[8:] else ''})" if words else ""
    result = "" if entry["result"] == "ok" else f" => {entry['result']}"
    return f"{entry['action']} {entry['object']}: {entry['cause']}{changed}{result}"


def deed_words(entry: Report) -> str:
    if entry["action"] in ("halt", "halt-ended"):  # What follows a semicolon is the remedy.
        return (
            entry["cause"] if entry["action"] == "halt" else f"no longer so: {entry['cause'].split(';')[0]}"
        )
    remark = f" ({entry['remark']})" if "remark" in entry else ""
    return (
        f"{entry['action']} {entry['object']}, by {_whom(entry)}: {entry['cause']}".removesuffix(": ")
        + remark
    )


def _whom(entry: Report) -> str:
    if entry["by"]:
        return str(entry["by"])
    who = f'"{entry["claimed"]}", by their own word' if "claimed" in entry else "someone"
    tool = f" with {entry['tool']}" if "tool" in entry else ""
    return f"{who}{tool} (only the API server's audit log has the user)"


def _in_words(path: str, value: str | None) -> str:
    if path == "spec.unschedulable":
        return "cordoned" if value == "true" else "uncordoned"
    if not path:
        return f"saying {json.dumps(shorten(value or '', 200), ensure_ascii=False)}"
    for prefix, noun in _NOUNS.items():
        path = noun + path.removeprefix(prefix) if path.startswith(prefix) else path
    return f"removed {path}" if value is None else f"{path}={value if len(value) < 80 else value[:80] + '…'}"


def _leaves(value: object, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(inner, f"{path}.{name}" if path else name)
    elif isinstance(value, list) and all(isinstance(item, dict) for item in value):
        for index, item in enumerate(value):
            name = item.get("type") or item.get("nodeName") or item.get("key") or index
            yield from _leaves(item, f"{path}[{name}]")
    elif value is not None:
        yield path, value if value and isinstance(value, str) else json.dumps(value)
