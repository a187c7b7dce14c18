"""Wires a process together. Each part is built on first use, and handed to the classes that need it."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from redis import Redis, RedisError

from queueworker.contract import (
    CONFIG_MAP,
    DEEDS,
    JOURNAL,
    Answers,
    Cache,
    OtherCluster,
    Pauses,
    Source,
    View,
)
from queueworker.engine.catalog import Catalog
from queueworker.engine.history.book import Book
from queueworker.engine.history.keeper import Keeper
from queueworker.engine.history.library import Library
from queueworker.engine.process.pause_switch import PauseSwitch
from queueworker.engine.process.recorder import Recorder
from queueworker.engine.process.remote import Remote
from queueworker.engine.process.tenure import Install, Tenure
from queueworker.engine.queue.keyed import NODE_WRITES, SYNC, KeyedQueue
from queueworker.engine.queue.mailboxes import Mailboxes
from queueworker.engine.queue.script import Script
from queueworker.engine.settings import Settings
from queueworker.engine.store import connection
from queueworker.engine.store.answers import RedisShelf
from queueworker.engine.store.last_runs import LastRuns
from queueworker.engine.store.snapshots import Snapshots
from queueworker.errors import QueueworkerError, UsageError
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import CONFIG_MAPS, NAMESPACES, uid_of
from queueworker.logs import describe
from queueworker.metrics import Metrics

if TYPE_CHECKING:
    from queueworker.kube.client import Kube

_REDIS_TIMEOUT = 5


@dataclass
class Context:
    settings_path: Path | None
    settings: Settings
    catalog: Catalog
    kubeconfig: str | None
    kube_context: str | None
    redis_url: str | None
    install: Install
    find_redis: Callable[[], connection.Route] | None = None  # This is asked if there is no `redis_url`.
    is_outside: bool = False  # The settings were found in the cluster, and are meant for its pods.
    resources: ExitStack = field(default_factory=ExitStack)
    metrics: Metrics = field(default_factory=Metrics)
    patience: float = math.inf  # No answer is awaited for longer. Set it before the first is needed.

    @cached_property
    def kube(self) -> "Kube":
        return self._connect(self.kubeconfig, self.kube_context)

    @cached_property
    def remotes(self) -> dict[OtherCluster, Remote]:
        return {
            other: Remote(other, partial(self._connect_to, other))
            for other in {source.cluster for source in self.catalog.sources.values()}
            if other
        }

    def kube_for(self, source: Source) -> "Kube":
        return self.remotes[source.cluster].kube if source.cluster else self.kube

    @cached_property
    def redis(self) -> Redis:
        return connection.connect(self._route, timeout=min(self.patience, _REDIS_TIMEOUT))

    @cached_property
    def rq_redis(self) -> Redis:
        return connection.connect(self._route, text=False, timeout=min(self.patience, _REDIS_TIMEOUT))

    @cached_property
    def recorder(self) -> Recorder:
        return Recorder(self.kube, self.redis, self.metrics, self.keeper, self.settings.journal.entries)

    @cached_property
    def books(self) -> dict[str, Book]:
        settings, book = self.settings, partial(Book, self.kube, self.settings.namespace)
        names = [DEEDS, *(sync.book for sync in self.catalog.all if sync.book)]
        kept = {name: book(name, keep=settings.history.keep) for name in names}
        return {JOURNAL: book(JOURNAL, most_rows=settings.journal.entries)} | kept

    @cached_property
    def keeper(self) -> Keeper:
        return Keeper(self.redis, {} if self.settings.dry_run else self.books)

    @cached_property
    def library(self) -> Library:
        def redis() -> Redis | None:
            return None if self.find_redis and self.without_redis else self.redis  # A role always has one.

        return Library(self.books, redis, is_saved=not self.settings.dry_run)

    @cached_property
    def tenure(self) -> Tenure:
        return Tenure(self.kube, self.install)

    @cached_property
    def without_redis(self) -> str | None:
        """A command that can do without Redis asks this once, and is told why it has to."""
        try:
            self.redis.ping()
            self.verify_if_reachable()
        except (RedisError, connection.NoRedis) as error:
            return describe(error)
        return None

    @cached_property
    def snapshots(self) -> Snapshots:
        return Snapshots(self.redis)

    @cached_property
    def sync_queue(self) -> KeyedQueue:
        return KeyedQueue(SYNC, self._script)

    @cached_property
    def write_queue(self) -> KeyedQueue:
        return KeyedQueue(NODE_WRITES, self._script)

    @property
    def queues(self) -> tuple[KeyedQueue, KeyedQueue]:
        return self.sync_queue, self.write_queue

    @cached_property
    def mailboxes(self) -> Mailboxes:
        return Mailboxes(self._script)

    @cached_property
    def pause_switch(self) -> PauseSwitch:
        return PauseSwitch(self.kube, self.settings.namespace)

    @cached_property
    def answers(self) -> Answers:
        return Answers(RedisShelf(self.redis))

    @property
    def pauses_id(self) -> str:
        return f"{self.settings.namespace}/{CONFIG_MAP}"

    def view(self) -> View:
        """Give the cluster as the watcher last saw it."""
        return self.view_of(self.snapshots, Pauses(*self.snapshots.watched(CONFIG_MAPS, [self.pauses_id])))

    def view_of(self, cache: Cache, pauses: Pauses) -> View:
        return View(
            cache,
            self.kube,
            pauses=pauses,
            answers=self.answers,
            last_failure=self.sync_queue.last_failure,
            is_first=self.sync_queue.is_first,
            last_notes=lambda key: LastRuns(self.redis).get([key])[key].notes,
        )

    def verify(self) -> None:
        """Make sure that Redis and the cluster answer, and belong together."""
        connection.claim_database(self.redis, self._cluster_id, self.kube.host, dry_run=self.settings.dry_run)

    def verify_if_reachable(self) -> KubeError | None:
        """Give the cluster's error instead of raising it, for commands that can go on with only Redis."""
        try:
            self.verify()
        except KubeError as error:
            return error
        return None

    def close(self) -> None:
        self.resources.close()
        for name in ("kube", "redis", "rq_redis"):
            if opened := vars(self).get(name):
                opened.close()
        for remote in self.remotes.values():
            remote.close()

    def _connect_to(self, other: OtherCluster) -> "Kube":
        if self.is_outside:  # A kubeconfig can name a program to run, so none from the cluster is used here.
            raise UsageError("only the install's pods have its kubeconfig")
        return self._connect(other.kubeconfig or self.kubeconfig, other.context)

    @cached_property
    def _route(self) -> connection.Route:
        return (
            self.find_redis() if self.find_redis and not self.redis_url else connection.Route(self.redis_url)
        )

    def _connect(self, kubeconfig: Path | str | None, context: str | None) -> "Kube":
        from queueworker.kube.client import Kube

        timeout = min(self.patience, self.settings.request_timeout)
        files = str(kubeconfig) if kubeconfig else None
        return Kube(files, context, self.metrics, self.settings.rate_limit, timeout)

    @cached_property
    def _script(self) -> Script:
        return Script(self.redis, self.settings.worker.max_backoff)

    @cached_property
    def _cluster_id(self) -> str:
        # A cluster has no id of its own, but this namespace lasts as long as it does.
        namespace = self.kube.get(NAMESPACES, "kube-system")
        if namespace is None:
            raise QueueworkerError(f"{self.kube.host} has no kube-system namespace; check the kubeconfig")
        return uid_of(namespace)
