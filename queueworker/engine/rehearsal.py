"""Leases that were only claimed in pretence, for `plan` and a dry run."""

from collections.abc import Iterable, Iterator
from typing import Any

from queueworker.contract import Reader
from queueworker.kube.objects import LEASES, Obj, Resource, id_of


class RehearsalReader:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._leases: dict[tuple[Resource, str], Obj] = {}

    def claim(self, leases: Iterable[Obj]) -> None:
        self._leases |= {(LEASES, id_of(lease)): lease for lease in leases}

    def get(self, resource: Resource, id: str) -> Obj | None:
        return self._leases.get((resource, id)) or self._reader.get(resource, id)

    def items(self, resource: Resource, namespace: str = "", **query: Any) -> Iterator[Obj]:
        return self._reader.items(resource, namespace, **query)
