"""Another cluster than our own. While it is away, it must not hold up the work that does not need it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from queueworker.contract import OtherCluster
from queueworker.errors import UsageError
from queueworker.kube.failures import ApiError, KubeError, NoAnswer, Unreachable

if TYPE_CHECKING:
    from queueworker.kube.client import Kube

_WAIT = 2  # A worker waits this long for a sign of life, and trusts one for as long.
_ASK_EVERY = 1


class Remote:
    def __init__(self, cluster: OtherCluster, connect: Callable[[], "Kube"]) -> None:
        self.cluster = cluster
        self.problem: str | None = None  # This is what the last `probe` found.
        self._connect = connect
        self._asking: threading.Thread | None = None
        self._trusted_until = self._resting_until = float("-inf")

    @cached_property
    def kube(self) -> "Kube":
        """A bad kubeconfig counts as an outage: it is read again until it has been mended."""
        try:
            return self._connect()
        except UsageError as error:
            cause = str(error).rsplit("; ", 1)[0]  # Its remedy names the flags for our own cluster.
            raise Unreachable(f"{cause}; check {self.cluster.settings}") from error

    def close(self) -> None:
        if "kube" in vars(self):
            self.kube.close()

    def probe(self) -> bool:
        """Say whether it answers. A refusal is an answer, and the request that follows will explain it."""
        try:
            self.kube.probe("/version")
            self.problem = None
        except KubeError as error:
            self.problem = None if isinstance(error, ApiError) and error.status < 500 else str(error)
        return not self.problem

    @contextmanager
    def writing(self) -> Iterator["Kube"]:
        """Fail at once while it is away, or each key that needs it would cost a whole timeout."""
        self._check()
        started = time.monotonic()
        try:
            yield self.kube
        except NoAnswer:  # It may hang only on writes, so the other work gets twice the time that was lost.
            self._resting_until = time.monotonic() + 2 * (time.monotonic() - started)
            raise

    def _check(self) -> None:
        if time.monotonic() < self._resting_until:
            raise Unreachable(f"{self.cluster.name} left a write unanswered; the next ones wait a while")
        if not self._asking and time.monotonic() > self._trusted_until:
            self._asking = threading.Thread(target=self._ask_until_it_answers, daemon=True)
            self._asking.start()
            self._asking.join(_WAIT)
        if self._asking:
            if self._asking.is_alive():
                raise Unreachable(f"{self.cluster.name}: {self.problem or 'it does not answer'}")
            self._asking, self._trusted_until = None, time.monotonic() + _WAIT

    def _ask_until_it_answers(self) -> None:
        while not self.probe():
            time.sleep(_ASK_EVERY)
