"""Keeps the latest version of the node's own NodeAgent object."""

import random
import threading
import time

from queueworker.agent.node_agents import NO_CRD, NODE_AGENTS, find_or_create
from queueworker.errors import QueueworkerError
from queueworker.kube.client import Kube
from queueworker.kube.failures import NotFound
from queueworker.kube.objects import Obj, version_of

# With the client's margin and one backoff, a connection that dies in silence costs under a minute.
_LASTS = 48


class Watch:
    def __init__(self, kube: Kube, node: str) -> None:
        self.seen: Obj | None = None
        self.changed = threading.Event()
        self._kube, self._node, self._only_ours = kube, node, f"metadata.name={node}"
        self._version: str | None = None

    def once(self) -> None:
        """A watch that broke or was silent is not continued, since etcd may have been restored."""
        began, version, self._version = time.monotonic(), self._version, None
        try:
            self._version = self._follow(version or self._list())
        except BaseException:
            self.seen = None
            raise
        time.sleep(max(began + 1 - time.monotonic(), 0))  # In case the server ends every watch at once.

    def _list(self) -> str:
        try:
            page = next(self._kube.pages(NODE_AGENTS, fieldSelector=self._only_ours))
        except NotFound as error:
            raise QueueworkerError(NO_CRD) from error
        self._see(page["items"][0] if page["items"] else find_or_create(self._kube, self._node))
        return version_of(page)

    def _follow(self, version: str) -> str | None:
        heard, seconds = None, _LASTS * random.uniform(0.75, 1)
        for events in self._kube.watch(NODE_AGENTS, version, seconds, fieldSelector=self._only_ours):
            for event in events:
                if event["type"] == "DELETED":
                    self.seen = None
                    return None
                if event["type"] != "BOOKMARK":
                    self._see(event["object"])
                heard = version_of(event["object"])
        return heard

    def _see(self, agent: Obj) -> None:
        self.seen = agent
        self.changed.set()
