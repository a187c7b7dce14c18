"""The Nodes as the writer knows them: never older than any admission, whatever Redis holds.

It starts from a consistent list and takes in every write of ours. Redis adds what others have changed.
"""

import time
from collections.abc import Iterator
from functools import cached_property

from queueworker.formats.times import utcnow
from queueworker.kube.objects import NODES, Obj, Resource, is_newer, name_of
from queueworker.role.context import Context
from queueworker.syncs.base import trim_node
from queueworker.syncs.memory import MemoryCache
from queueworker.syncs.view import Reader, View

_RELIST_AFTER = 3600  # only to let go of nodes that were deleted


class Ledger:
    def __init__(self, context: Context) -> None:
        self.context = context
        self._nodes: MemoryCache | None = None
        self._listed_at = float("-inf")

    def reset(self) -> None:
        self._nodes, self._listed_at = None, float("-inf")

    def note(self, node: Obj) -> None:
        if nodes := self._nodes:
            nodes.put(NODES, trim_node(node))

    def nodes(self) -> MemoryCache:
        """Listed on first use, so that a fleet without budgets pays nothing."""
        if self._nodes is None or time.monotonic() - self._listed_at > _RELIST_AFTER:
            self._listed_at = float("-inf")
            self._nodes = MemoryCache(self.context.catalog.terms)
            for node in self.context.kube.items(NODES):
                self.note(node)
            self._listed_at = time.monotonic()
        return self._nodes


class LedgerView(View):
    """`doubtful` are Nodes as they will be if a request lands that may still. Both versions count."""

    def __init__(self, ledger: Ledger, reader: Reader, doubtful: list[Obj]) -> None:
        super().__init__(ledger.context.snapshots, reader, utcnow())
        self._ledger = ledger
        self._doubtful = [(node, ledger.context.catalog.terms(NODES, node)) for node in doubtful]

    @cached_property
    def _own(self) -> MemoryCache:
        return self._ledger.nodes()

    def find(self, resource: Resource, term: str) -> Iterator[Obj]:
        yield from (node for node, terms in self._doubtful if term in terms)
        names = sorted({*self._own.find(NODES, term), *self.ids(NODES, term)})
        for start in range(0, len(names), 100):
            chunk = names[start : start + 100]
            yield from filter(
                None, map(self._newest, self._own.get(NODES, chunk), self.get_all(NODES, chunk))
            )

    def terms(self, resource: Resource, prefix: str) -> list[str]:
        doubtful = {term for _, terms in self._doubtful for term in terms if term.startswith(prefix)}
        return sorted({*doubtful, *self._own.terms(NODES, prefix), *super().terms(NODES, prefix)})

    def _newest(self, own: Obj | None, cached: Obj | None) -> Obj | None:
        if own and not cached:  # deleted, or Redis has lost it: only the API server can tell
            if not (live := self.live(NODES, name_of(own))):
                self._own.drop(NODES, name_of(own))
            return live
        return own if own and cached and is_newer(own, cached) else cached
