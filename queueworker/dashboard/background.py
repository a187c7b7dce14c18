"""Work that is too slow for a page. One thread does it for all of them, and only while someone looks."""

import threading
import time
from collections.abc import Callable

from queueworker.backoff import Backoff
from queueworker.engine.process.context import Context

_RESTS_FOR = 10  # Times as long as it has worked.


def prepared_on_demand(context: Context) -> Callable[[], None]:
    """Give what a page calls to say that it is being looked at."""
    wanted, backoff = threading.Event(), Backoff("prepare", threading.Event(), longest=30)

    def work() -> None:
        while wanted.wait():
            wanted.clear()
            began = time.monotonic()
            with backoff.survived():
                list(context.library.damage())  # It learns which parts tell of which node, for their pages.
                for reporter in context.catalog.fleet_reporters:
                    reporter.prepare(context)
            time.sleep(_RESTS_FOR * (time.monotonic() - began))

    threading.Thread(target=work, daemon=True).start()
    return wanted.set
