"""Keeps the latest version of the node's own NodeAgent object."""

import random
import threading
import time

from queueworker.agent.node_agents import NODE_AGENTS, find_or_create
from queueworker.kube.client import Kube
from queueworker.kube.objects import Obj

_LASTS = (
    48  # With the client's margin and one backoff, a connection that dies in silence costs under a minute.
)


class Watch:
    def __init__(self, kube: Kube, node: str) -> None:
        self.seen: Obj | None = None
        self.changed = threading.Event()
        self._kube, self._node = kube, node

    def once(self) -> None:
        """Each watch begins with the object as it is, so no version is trusted across a gap."""
        began, latest = time.monotonic(), None
        try:
            if not self.seen:
                self._see(find_or_create(self._kube, self._node))
            seconds, only_ours = _LASTS * random.uniform(0.75, 1), f"metadata.name={self._node}"
            for events in self._kube.watch(NODE_AGENTS, "", seconds, fieldSelector=only_ours):
                for event in events:
                    if event["type"] == "DELETED":
                        latest = None
                        return
                    if event["type"] != "BOOKMARK":
                        self._see(latest := event["object"])
        except BaseException:
            latest = None
            raise
        finally:
            self.seen = latest  # If the watch broke, or brought nothing, the object is read or made anew.
        time.sleep(
            max(began + 1 - time.monotonic(), 0)
        )  # A server that ends every watch at once gets a rest.

    def _see(self, agent: Obj) -> None:
        self.seen = agent
        self.changed.set()
