"""Calls into the Lua script."""

import os
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from secrets import token_hex
from typing import Any

import orjson
from redis import Redis
from redis.exceptions import NoScriptError

from queueworker.engine.store.connection import RUN_ID
from queueworker.formats.times import timestamp, utcnow

RQ_PREFIX = os.environ.get("RQ_KEY_PREFIX", "rq")  # rq reads the same, and a watcher need not import it.


@cache
def _source() -> str:
    parts = ("prelude", "rq", "keys", "lines", "writes", "reads", "jobs")
    texts = [files(__package__).joinpath("lua", f"{part}.lua").read_text() for part in parts]
    return "\n".join([f"local function run_id() return {RUN_ID} end", *texts])


def millis(seconds: float | None) -> int | None:
    return None if seconds is None else max(round(seconds * 1000), 0)


class Script:
    def __init__(self, redis: Redis, max_backoff: float, clock: Callable[[], float] | None = None) -> None:
        """Without a clock, the time is Redis's."""
        self.redis: Any = redis
        self._script = redis.register_script(_source())
        self._max_backoff = max_backoff
        self._clock = clock

    def __call__(self, op: str, **arguments: Any) -> Any:
        return orjson.loads(self._script(args=[self._encoded(op, arguments)]))

    def after(self, command: tuple[object, ...], op: str, **arguments: Any) -> Any:
        """Send a blocking command and an operation together, so that Redis runs it the moment it unblocks."""
        call, pipeline = self._encoded(op, arguments), self.redis.pipeline(transaction=False)
        try:
            return pipeline.execute_command(*command).evalsha(self._script.sha, 0, call).execute()[1]
        except NoScriptError:
            return self._script(args=[call])

    def _encoded(self, op: str, arguments: dict[str, Any]) -> bytes:
        call = arguments | {
            "op": op,
            "now": millis(self._clock()) if self._clock else None,
            "stamp": timestamp(utcnow(), "microseconds"),
            "max_backoff": millis(self._max_backoff),
            "rq": RQ_PREFIX,
            "seed": token_hex(8),
        }
        return orjson.dumps(without_nulls(call))

    def now(self) -> float:
        if self._clock:
            return self._clock()
        seconds, microseconds = self.redis.time()
        return float(seconds + microseconds / 1e6)


def without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    """Lua reads a JSON null as a value that is true."""
    return {name: value for name, value in fields.items() if value is not None}
