"""Advice on settings, and damage to the history. The watcher gathers both, so that `status` need not."""

import time
from collections.abc import Collection

from queueworker.contract import Source
from queueworker.engine.process.context import Context
from queueworker.kube.failures import KubeError
from watchers.reflector import Reflector

_FRESH_FOR = 10


class Hints:
    def __init__(self, context: Context) -> None:
        self.texts: list[str] = []
        self._context = context
        self._due = float("-inf")

    def refresh(self, reflectors: Collection[Reflector]) -> None:
        """What has not been listed would pass for empty, so there is no advice until each list has ended."""
        if not (reflectors and all(each.is_listed or each.backoff.error for each in reflectors)):
            self.texts, self._due = [], float("-inf")
        elif time.monotonic() >= self._due:
            context = self._context
            self.texts = [
                *context.catalog.hints(context.snapshots, self._has_objects),
                *context.library.damage(),
            ]
            self._due = time.monotonic() + _FRESH_FOR

    def _has_objects(self, source: Source) -> bool:
        resource = source.resource
        try:
            kube = self._context.kube_for(source)
            # Anyone may ask whether an API is served. A list would be audited as forbidden even if it is not.
            kube.request("GET", resource.collection().removesuffix(f"/{resource.plural}"))
            return any(kube.items(resource, source.namespace, limit=1, **source.query))
        except KubeError:
            return False
