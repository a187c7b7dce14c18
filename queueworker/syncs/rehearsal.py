"""Leases that were only claimed in pretence, for `plan` and a dry run."""

from collections.abc import Iterable, Iterator
from typing import Any

from queueworker.kube.objects import LEASES, Obj, Resource, id_of
from queueworker.syncs.intents import LeaseClaim
from queueworker.syncs.view import Reader


class RehearsalReader:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._leases: dict[str, Obj] = {}

    def claim(self, claims: Iterable[LeaseClaim]) -> None:
        self._leases |= {id_of(claim.lease): claim.lease for claim in claims}

    def get(self, resource: Resource, id: str) -> Obj | None:
        return (
            self._leases[id] if resource == LEASES and id in self._leases else self._reader.get(resource, id)
        )

    def items(self, resource: Resource, namespace: str = "", **query: Any) -> Iterator[Obj]:
        return self._reader.items(resource, namespace, **query)
