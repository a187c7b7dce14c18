"""One recent forecast for all reports. That of a large fleet takes too long to make for each."""

from queueworker.contract import View
from queueworker.engine.process.context import Context
from queueworker.engine.store.answers import RedisShelf
from queueworker.kube.objects import NODES, Obj
from ..file.config import Config
from ..sync import MaintenanceSync
from .outcome import forecast

_QUESTION = "forecast.v1"
_SMALL_FLEET = 500
_KEPT_FOR = 900


def recent(context: Context, sync: MaintenanceSync, view: View, file: Config) -> Obj | None:
    """A command does not keep an operator waiting: in a large fleet it takes the shared one, or none."""
    if view.count(NODES) <= _SMALL_FLEET:
        return forecast(context.settings, sync, view, file=file)
    found = None if context.without_redis else RedisShelf(context.redis).get(_QUESTION)
    return found[0] if found else None


def share(context: Context, found: Obj) -> Obj:
    RedisShelf(context.redis).put(_QUESTION, found, _KEPT_FOR)
    return found
