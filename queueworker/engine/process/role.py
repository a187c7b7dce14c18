"""Starting, staying up through outages, and stopping when asked."""

import gc
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from secrets import token_hex

from redis import RedisError

from queueworker import logs
from queueworker.backoff import Backoff
from queueworker.engine.process.context import Context
from queueworker.engine.store import connection
from queueworker.engine.store.connection import OtherMode
from queueworker.engine.store.processes import Process, Processes
from queueworker.errors import QueueworkerError, UsageError
from queueworker.formats.yamlfile import YamlError
from queueworker.kube.objects import Obj

_REPORT_EVERY = 1


def connect(context: Context, patience: Backoff | None, running: Callable[[], bool] = lambda: True) -> None:
    """Check Redis and the cluster at the start. With `patience`, one that is away is waited for."""
    while running():
        try:
            if warning := connection.check_server(context.redis):
                logs.warning("redis-policy", warning=warning)
            verify_for_a_role(context, may_end_a_live_install=bool(patience))
            return
        except (RedisError, QueueworkerError) as error:
            if not patience or (isinstance(error, UsageError) and not isinstance(error, OtherMode)):
                raise
            with patience.survived():
                raise


def verify_for_a_role(context: Context, *, may_end_a_live_install: bool = False) -> None:
    """A live role takes the database from a dry run at once. A dry run must not stop one that is live."""
    try:
        context.verify()
    except OtherMode:
        dry_run = context.settings.dry_run
        if dry_run and (Processes(context.redis).alive() or not may_end_a_live_install):
            raise
        connection.switch_mode(context.redis, dry_run=dry_run)


class Role:
    """One long-running process. A subclass gives `step`, which is repeated until SIGTERM."""

    name: str

    def __init__(self, context: Context) -> None:
        if context.catalog.missing:
            raise YamlError(*context.catalog.missing)
        self.context = context
        self.identity = f"{self.name}-{socket.gethostname()}-{os.getpid()}-{token_hex(2)}"
        self.stop = threading.Event()
        self.backoff = Backoff(self.name, self.stop)
        self.advanced_at = time.monotonic()
        self._stop_requested = self._is_signalled = False
        self._fatal: UsageError | None = None

    def step(self) -> None:
        raise NotImplementedError

    def state(self) -> Obj:
        """Give what `status` shows about this process."""
        return {}

    def running(self) -> bool:
        """Loops ask this as they advance, which is how a hung one is told from a busy one."""
        self.advanced_at = time.monotonic()
        return not self._stop_requested

    def run(self, *, wait: bool = False) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_signal)
        connect(self.context, self.backoff if wait else None, self.running)
        logs.info("started", role=self.name, id=self.identity)
        reporter = self.in_background(Backoff("report", self.stop), self._report, _REPORT_EVERY)
        self.begin()
        gc.freeze()  # Collections then leave out all that was imported, and their pauses are short.
        while self.running():
            with self.backoff.survived():
                self.step()
        self.stop.wait()
        with suppress(RedisError, QueueworkerError):
            self.wind_down()
            reporter.join()
            Processes(self.context.redis).leave(self.identity)
        logs.info("stopped", role=self.name)
        if wait and isinstance(self._fatal, OtherMode):
            self._wait_to_be_replaced()
        elif self._fatal:
            raise self._fatal

    def _wait_to_be_replaced(self) -> None:
        """A pod that exited would be restarted, with settings that are meant for its successor."""
        logs.info("waiting-to-be-replaced", cause=str(self._fatal))
        while not self._is_signalled:
            self.advanced_at = time.monotonic()
            with suppress(RedisError, QueueworkerError):
                self.context.verify()
                return  # The upgrade was rolled back, so a restart is right after all.
            time.sleep(_REPORT_EVERY)

    def begin(self) -> None:
        """Start whatever runs beside the loop."""

    def wind_down(self) -> None:
        """Hand over whatever this process leads."""

    def in_background(self, backoff: Backoff, action: Callable[[], object], every: float) -> threading.Thread:
        def repeat() -> None:
            while not self.stop.is_set():
                with backoff.survived():
                    action()
                self.stop.wait(every)

        thread = threading.Thread(target=repeat, daemon=True)
        thread.start()
        return thread

    def _on_signal(self, *_: object) -> None:
        self._is_signalled = True
        self._request_stop()

    def _request_stop(self) -> None:
        self._stop_requested = True
        # A thread sets it, because a signal may arrive while this very thread holds the event's lock.
        threading.Thread(target=self.stop.set).start()

    def _report(self) -> None:
        try:
            verify_for_a_role(self.context)  # An emptied Redis has forgotten its cluster.
        except UsageError as error:
            self._fatal = error
            self._request_stop()
            return
        own = {"id": self.identity, "role": self.name, "layout": self.context.catalog.layout}
        Processes(self.context.redis).report(Process(**own | {"problem": self.backoff.error} | self.state()))
