"""One recent forecast for all reports. That of a large fleet takes too long to make for each."""

import time
from functools import cache

from queueworker.contract import View
from queueworker.engine.process.context import Context
from queueworker.engine.store.answers import RedisShelf
from queueworker.kube.objects import NODES, Obj
from ..checks.requested import REQUESTS
from ..checks.skips import EXCEPTIONS
from ..file import policies
from ..file.config import Config
from ..policy.spec import POLICIES
from ..record import IN_MAINTENANCE, REQUIRED, index, state_label_tag
from ..sync import MaintenanceSync
from .outcome import forecast

_QUESTION = "forecast.v1"
_QUICK = 1000  # Nodes, of which one that waits counts five times. So many take about three seconds.
_KEPT_FOR = 900
_FRESH_FOR = 120


def recent(context: Context, sync: MaintenanceSync, view: View, file: Config) -> Obj | None:
    """A command does not keep an operator waiting: in a large fleet it takes the shared one, or none."""
    if view.count(NODES) + 4 * view.count(NODES, state_label_tag(REQUIRED)) <= _QUICK:
        return forecast(context.settings, sync, view, file=file)
    found = None if context.without_redis else RedisShelf(context.redis).get(_QUESTION)
    return found[0] if found else None


def share(context: Context, found: Obj) -> Obj:
    RedisShelf(context.redis).put(_QUESTION, found, _KEPT_FOR)
    return found


class Latest:
    """The one that the dashboard keeps for its pages."""

    def __init__(self, sync: MaintenanceSync) -> None:
        self.is_a_dry_run = False  # No Node then says that it is due.
        self._found: Obj | None = None
        self._sync, self._gist, self._at = sync, list[object](), 0.0

    @property
    def found(self) -> Obj | None:
        return self._found if time.monotonic() < self._at + _KEPT_FOR else None

    def renew(self, context: Context) -> None:
        view, self.is_a_dry_run = context.view(), context.settings.dry_run
        counts = [view.count(NODES, state_label_tag(name)) for name in (REQUIRED, IN_MAINTENANCE)]
        gist: list[object] = [counts, view.ids(NODES, index.HOLDER), list(view.pauses.all)]
        gist += [view.cache.ids(EXCEPTIONS), view.cache.ids(REQUESTS), view.count(NODES, index.UNAVAILABLE)]
        gist += [policies.digest_of(view.all(POLICIES)), self._sync.file.version]
        if not (any(counts) or context.settings.dry_run):
            self._found, self._gist = None, []
        elif gist != self._gist or time.monotonic() > self._at + _FRESH_FOR:
            self._found = share(context, forecast(context.settings, self._sync, view))
            self._gist, self._at = gist, time.monotonic()


latest = cache(Latest)
