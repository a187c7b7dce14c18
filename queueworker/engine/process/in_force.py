"""A ConfigMap with the settings and files that are in force, without their secrets.

Commands go by it when they have no files, or when theirs do not load.
"""

from contextlib import suppress

import orjson

from queueworker.contract import Reader
from queueworker.engine.process.context import Context
from queueworker.formats import yamlfile
from queueworker.kube.failures import KubeError
from queueworker.kube.objects import CONFIG_MAPS, dig
from queueworker.kube.patches import merged

_NAME = "queueworker-in-force"


def read(reader: Reader, namespace: str, name: str) -> str | None:
    """`name` is a sync's, or `settings`."""
    with suppress(KubeError):
        return (
            str(dig(reader.get(CONFIG_MAPS, f"{namespace}/{_NAME}"), "data", f"{name}.v1.json") or "") or None
        )
    return None


def lend(context: Context, *, always: bool) -> None:
    for sync in context.catalog.all:
        sync.files.borrow(
            lambda name=sync.name: read(context.kube, context.settings.namespace, name),  # type: ignore[misc]
            always=always,
        )


class Publisher:
    def __init__(self, context: Context) -> None:
        self._context, path = context, context.settings_path
        given = (yamlfile.parse(yamlfile.read_bytes(path), str(path)).data if path else None) or {}
        given.pop("syncs", None)  # A plugin's block may hold a secret.
        self._settings = orjson.dumps(given, default=float).decode()
        self._published: object = None

    def publish(self, term: int) -> None:
        """The cluster is asked again in each term as leader, since another writer may have led between."""
        context = self._context
        copies = {name: sync.files.public_copy() for name, sync in context.catalog.syncs.items()}
        data = {
            f"{name}.v1.json": text for name, text in (copies | {"settings": self._settings}).items() if text
        }
        if (term, data) != self._published:
            metadata = {"namespace": context.settings.namespace, "name": _NAME}
            current = context.kube.get(CONFIG_MAPS, "/".join(metadata.values())) or {"metadata": metadata}
            # If our file has never loaded, the last good one stays.
            if (wanted := merged(current, {"data": data})) != current:
                context.kube.save(CONFIG_MAPS, wanted)
            self._published = (term, data)
