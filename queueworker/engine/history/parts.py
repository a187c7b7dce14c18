"""One ConfigMap of a book: compressed rows, and an annotation that sums them up. This is format 1."""

import bz2
import gzip
import re
import zlib
from base64 import b64decode, b64encode
from collections.abc import Collection
from io import BytesIO
from typing import NamedTuple

import orjson
from pydantic import BaseModel

from queueworker.contract.records import HISTORY_LABEL
from queueworker.errors import QueueworkerError
from queueworker.kube.objects import Obj, annotations_of, id_of, name_of, version_of

_SUMMARY = "queueworker.dev/part.v1"
_GZIP, _BZIP2 = "rows.v1.jsonl.gz", "rows.v1.jsonl.bz2"
_MOST_BYTES = 64 << 20


class Unreadable(QueueworkerError):
    def __init__(self, id: str) -> None:
        remedy = "it is left alone: restore it, upgrade, or delete it"
        super().__init__(f"the history in ConfigMap {id} is damaged, or from a later release; {remedy}")


class Summary(BaseModel, frozen=True):
    first: str  # The earliest and the latest time of its rows.
    last: str
    rows: int
    bytes: int


class Part(NamedTuple):
    """What a list of the metadata tells."""

    number: int
    id: str
    version: str
    summary: Summary | None  # It is None if that cannot be read.


def name_for(book: str, number: int) -> str:
    return f"queueworker-{book}-{number:06}"


def part_of(book: str, head: Obj) -> Part | None:
    """It goes by the name, so that a part whose label was removed still keeps its number."""
    if not (found := re.fullmatch(rf"queueworker-{book}-([0-9]{{6,}})", name_of(head))):
        return None
    try:
        summary = Summary.model_validate_json(annotations_of(head).get(_SUMMARY, ""))
    except ValueError:
        summary = None
    return Part(int(found[1]), id_of(head), version_of(head), summary)


def end_of(row: Obj) -> str:
    return str(max(row["time"], row.get("until", "")))


def packed(book: str, metadata: Obj, rows: Collection[Obj], *, tightly: bool) -> tuple[Obj, int]:
    """Give the ConfigMap, and the size of its data. bzip2 packs names a third tighter, but is slower."""
    text = b"\n".join(map(orjson.dumps, rows))
    key, data = (_BZIP2, bz2.compress(text)) if tightly else (_GZIP, gzip.compress(text, 3))
    first, last = min(row["time"] for row in rows), max(map(end_of, rows))
    summary = Summary(first=first, last=last, rows=len(rows), bytes=len(data)).model_dump_json()
    metadata = metadata | {
        "labels": metadata.get("labels", {}) | {HISTORY_LABEL: book},
        "annotations": metadata.get("annotations", {}) | {_SUMMARY: summary},
    }
    return {"metadata": metadata, "binaryData": {key: b64encode(data).decode()}}, len(data)


def unpacked(config_map: Obj, mentioning: str = "") -> list[Obj]:
    """Rows without that text are passed over unparsed, which is most of a search for one node."""
    try:
        [(key, data)] = config_map["binaryData"].items()
        file = BytesIO(b64decode(data))
        with {_GZIP: gzip.open, _BZIP2: bz2.open}[key](file) as reader:  # type: ignore[operator]
            lines = reader.read(_MOST_BYTES).split(b"\n")
        wanted = mentioning.encode()
        rows = [orjson.loads(line) for line in lines if wanted in line]
        is_whole = len(lines) == Summary.model_validate_json(annotations_of(config_map)[_SUMMARY]).rows
        if is_whole and "data" not in config_map and all(row["id"] + end_of(row) for row in rows):
            return rows
    except (OSError, EOFError, ValueError, LookupError, TypeError, AttributeError, zlib.error):
        pass
    raise Unreadable(id_of(config_map))
