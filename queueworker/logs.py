"""One line per action, as text or JSON, with a stable `action` field."""

import json
import logging
import re
import sys
from datetime import UTC, datetime
from functools import singledispatch

from queueworker.errors import QueueworkerError
from queueworker.formats.words import storable

_logger = logging.getLogger("queueworker")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@|(?<=[?&_])password=[^&\s]*")
_BARE_WORD = re.compile(r"[\w./:@+-]+")
_to_json = json.JSONEncoder(default=str).encode
_to_tight_json = json.JSONEncoder(default=str, separators=(",", ":")).encode


def info(action: str, /, **fields: object) -> None:
    _logger.info("%s", action, extra={"fields": fields})


def warning(action: str, /, **fields: object) -> None:
    _logger.warning("%s", action, extra={"fields": fields})


def redact(text: str) -> str:
    """Hide the credentials of any URL in the text."""
    if "://" not in text and "password=" not in text:  # This is far quicker than the pattern.
        return text
    return _CREDENTIALS.sub(lambda found: "***@" if found[0].endswith("@") else "password=***", text)


@singledispatch
def describe(error: BaseException) -> str:
    """Give any error as one line. The module that knows a library registers words for its errors."""
    text = str(error) if isinstance(error, QueueworkerError) else f"{type(error).__name__}: {error}"
    return storable(redact(" ".join(text.split())))[:2000]


def configure(style: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(as_json=style == "json"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    _logger.setLevel(logging.INFO)
    for name in ("rq", "rq.worker"):  # Their lines would repeat ours. The second sets a level of its own.
        logging.getLogger(name).setLevel(logging.CRITICAL)


class _Formatter(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        error = {"error": repr(record.exc_info[1])} if record.exc_info else {}  # Only libraries log these.
        head = {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "action": record.getMessage(),
        }
        fields = {
            name: value for name, value in getattr(record, "fields", error).items() if value is not None
        }
        if self._as_json:
            return redact(_to_json(head | fields))
        return redact(" ".join([*head.values(), *(f"{k}={_word(v)}" for k, v in fields.items())]))


def _word(value: object) -> str:
    if isinstance(value, str) and _BARE_WORD.fullmatch(value):
        return value
    return _to_tight_json(value)
