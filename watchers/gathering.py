"""Reading ahead, so that whatever arrives while we are busy is stored in one step."""

import threading
from collections.abc import Iterator
from queue import SimpleQueue

from queueworker.kube.objects import Obj


def gathered(groups: Iterator[list[Obj]]) -> Iterator[list[Obj]]:
    """The same events and the same ending, in fewer groups."""
    arrived: SimpleQueue[list[Obj] | Exception] = SimpleQueue()
    abandoned = threading.Event()

    def read() -> None:
        try:
            while not abandoned.is_set():
                arrived.put(next(groups))
        except Exception as ending:
            arrived.put(ending)

    threading.Thread(target=read, daemon=True).start()
    events: list[Obj] = []
    try:
        while isinstance(item := arrived.get(), list):
            events += item
            if arrived.empty() or len(events) >= 200:
                yield events
                events = []
        if events:
            yield events
        if not isinstance(item, StopIteration):
            raise item
    finally:
        abandoned.set()
